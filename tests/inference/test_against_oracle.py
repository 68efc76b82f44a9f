"""Every method, on every kind of random model, agrees with enumeration."""

import warnings

import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose

import cgpdg
from cgpdg import Discrete, ImpossibleEvidenceError
from cgpdg.engine import run
from tests import models
from tests.oracle import Truth, worlds

every_kind = pytest.mark.parametrize("make", models.KINDS)


def close(actual, expected):
    assert_allclose(actual, expected, rtol=1e-9, atol=1e-9)


def possible_case(rng, model):
    while (truth := Truth(model, case := models.evidence(rng, model))).log_evidence == -np.inf:
        pass
    return case, truth


@every_kind
@given(rng=models.generators)
def test_a_seen_state_has_exactly_1_and_no_state_has_more(make, rng):
    model = make(rng)
    complete = model.sample(40, seed=0)
    rows = complete.mask(rng.random(complete.shape) < 0.5)
    for name, answer in model.predict(rows).items():
        if isinstance(answer.variable, Discrete):
            assert (answer.probabilities <= 1).all()
            assert (answer.probabilities[rows[name].notna()].max(axis=1) == 1).all()


@every_kind
@given(rng=models.generators)
def test_predict(make, rng):
    model = make(rng)
    cases, known = [models.evidence(rng, model) for _ in range(19)], worlds(model)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", cgpdg.Notice)
        predictions = model.predict({name: [case.get(name) for case in cases] for name in model.variables})
    for i, case in enumerate(cases):
        truth = Truth(model, case, known)
        close(predictions.log_evidence[i], truth.log_evidence)
        for name, variable in model.variables.items():
            answer = predictions[name]
            if truth.log_evidence == -np.inf:
                assert np.isnan(answer.probabilities[i] if isinstance(variable, Discrete) else answer.mean[i]).all()
            elif isinstance(variable, Discrete):
                close(answer.probabilities[i], truth.probabilities(name))
            else:
                close([answer.mean[i], answer.variance[i]], [moment.item() for moment in truth.moments(name)])


@every_kind
@given(rng=models.generators)
def test_query_and_joint(make, rng):
    model = make(rng)
    truth = Truth(model, case := models.evidence(rng, model))
    if truth.log_evidence == -np.inf:
        with pytest.raises(ImpossibleEvidenceError):
            model.query(case)
        return
    posterior = model.query(case)
    close(posterior.log_evidence, truth.log_evidence)
    joint = posterior.joint(*rng.permutation(list(model.variables)).tolist()[:6])
    close(joint.probabilities, truth.probabilities(*joint.discrete))
    if joint.continuous:
        close(joint.mean, truth.moments(*joint.continuous)[0])
        close(joint.covariance, truth.moments(*joint.continuous)[1])


@pytest.mark.parametrize("make", [models.network, models.graph, models.mixture])
@given(rng=models.generators)
def test_density_distribution_and_quantile(make, rng):
    model = make(rng)
    case, truth = possible_case(rng, model)
    for name in sorted(set(truth.continuous) - set(case))[:2]:
        answer, law, x = model.query(case)[name], truth.law(name), rng.normal()
        close(answer.pdf(x), truth.weights @ law.pdf(x))
        close(answer.cdf(x), truth.weights @ law.cdf(x))
        close([truth.weights @ law.cdf(x) for x in answer.quantile([0.01, 0.6])], [0.01, 0.6])


@every_kind
@given(rng=models.generators)
def test_most_probable(make, rng):
    model = make(rng)
    case, truth = possible_case(rng, model)
    best = model.most_probable(case)
    close(truth.mode_probability(best), truth.mode_probability())
    if truth.continuous:
        under = Truth(model, case | {name: best[name] for name in best if name not in truth.continuous})
        close([best[name] for name in truth.continuous], under.moments(*truth.continuous)[0])


@every_kind
@given(rng=models.generators)
def test_samples_match_the_marginals(make, rng):
    model, n = make(rng), 4000
    case, truth = possible_case(rng, model)
    draws = model.sample(n, case, seed=1)
    for name, variable in model.variables.items():
        if isinstance(variable, Discrete):
            expected = truth.probabilities(name)
            counts = draws[name].value_counts().reindex(variable.states).to_numpy()
            assert (
                np.abs(counts - n * expected) <= 5 * np.sqrt(np.abs(n * expected * (1 - expected))) + 3 * (expected > 0)
            ).all()
    if truth.continuous:
        direction = rng.normal(size=len(truth.continuous))
        mean, covariance = truth.moments(*truth.continuous)
        gaps, variance = (
            (draws[truth.continuous].to_numpy() - mean) @ direction,
            direction @ covariance @ direction,
        )
        assert abs(gaps.mean()) <= 5 * np.sqrt(abs(variance) / n) + 1e-9
        assert abs((gaps**2).mean() - variance) <= 6 * (gaps**2).std() / np.sqrt(n) + 0.02 * variance + 1e-9


@every_kind
@given(rng=models.generators)
def test_imputed_rows_are_possible_and_keep_their_cells(make, rng):
    model = make(rng)
    complete = model.sample(20, seed=0)
    holed = complete.mask(rng.random(complete.shape) < 0.5)
    for filled in (model.impute(holed), model.impute(holed, random=True, seed=0)):
        assert filled.notna().all(axis=None)
        assert filled.mask(holed.isna()).equals(holed)
        assert np.isfinite(model.log_prob(filled)).all()


@pytest.mark.filterwarnings("ignore::cgpdg.Notice")
@pytest.mark.parametrize("make", [models.network, models.degenerate_network, models.markov_network])
@given(rng=models.generators)
def test_a_long_table_of_complete_rows_is_scored_from_the_factors(make, rng):
    model = make(rng)
    rows = model.sample(12, seed=0)
    rows[8:] = rows[8:].apply(rng.permutation)  # some of which are impossible
    known = worlds(model)
    expected = [Truth(model, row, known).log_evidence for row in rows.to_dict("records")]
    order = rng.integers(len(rows), size=20_000)
    long = rows.iloc[order].reset_index(drop=True)
    close(model.log_prob(long), np.take(expected, order))
    long.iloc[::1000] = None
    close(model.log_prob(long), np.where(long.index % 1000, np.take(expected, order), 0.0))


@pytest.mark.parametrize("make", [models.network, models.markov_network])
@given(rng=models.generators)
def test_compiled_graph_is_the_same_distribution(make, rng):
    net = make(rng)
    case, truth = possible_case(rng, net)
    close(Truth(net.compile(), case).log_evidence, truth.log_evidence)
    assert net.compile().reduce().n_nodes == net.compile().n_nodes


@given(rng=models.generators)
def test_reduction_keeps_the_distribution(rng):
    graph = models.graph(rng)
    case, truth = possible_case(rng, graph)
    close(Truth(graph.reduce(), case).log_evidence, truth.log_evidence)
    assert graph.reduce().n_nodes <= graph.n_nodes


@every_kind
@given(rng=models.generators)
def test_wide_arithmetic_gives_the_same_answers(make, rng):
    model = make(rng)
    case, truth = possible_case(rng, model)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(run, "_unsure", lambda out: np.arange(out.shape[1]))
        posterior, best = model.query(case), model.most_probable(case)
    close(posterior.log_evidence, truth.log_evidence)
    close(truth.mode_probability(best), truth.mode_probability())
    for name in model.variables:
        if name in truth.continuous:
            close([posterior[name].mean, posterior[name].variance], [moment.item() for moment in truth.moments(name)])
        else:
            close(posterior[name].probabilities, truth.probabilities(name))
