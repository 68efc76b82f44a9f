"""The answers do not depend on which graph the planner picks."""

import itertools
import math
import warnings

import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose

import cgpdg
from cgpdg import Categorical, Gaussian, Network
from cgpdg.network.compile import contest
from cgpdg.network.compile.planner import Planner
from cgpdg.network.compile.relevance import Relevance
from cgpdg.tables.coded import encode_case
from tests import models
from tests.oracle import Truth

KINDS = [models.network, models.degenerate_network, models.markov_network]


def never_whole(patch, apart):
    patch.setattr(Planner, "_whole_will_do", lambda *_: False)
    patch.setattr(Planner, "_whole_cost", lambda *_: math.inf)
    patch.setattr(Planner, "_rows_apart_are_cheaper", lambda *_: apart)
    patch.setattr(Planner, "needs_a_graph_for_each_row", lambda *_: apart)
    patch.setattr(Planner, "_is_small", property(lambda _: False))
    patch.setattr(Planner, "answers_all_at_once", lambda *_: apart)


@pytest.mark.parametrize("apart", [False, True])
@pytest.mark.parametrize("make", KINDS)
@given(rng=models.generators)
def test_tables(make, apart, rng):
    net = make(rng)
    cases = [models.evidence(rng, net) for _ in range(rng.integers(1, 4))]
    cases += net.sample(int(rng.integers(3)), seed=0).to_dict("records")
    rows = {name: [case.get(name) for case in cases] for name in net.variables}
    targets = [None, [], list(net.variables)[:1] * (len(net.variables) > 1)][rng.integers(3)]
    with warnings.catch_warnings(), pytest.MonkeyPatch.context() as patch:
        warnings.simplefilter("ignore", cgpdg.Notice)
        expected = net.compile().predict(rows, targets)
        never_whole(patch, apart)
        actual = net.predict(rows, targets)
        assert_allclose(actual.log_evidence, expected.log_evidence, atol=1e-9)
        for name, answer in expected.items():
            for field in {"probabilities", "mean", "variance"} & set(dir(answer)):
                assert_allclose(getattr(actual[name], field), getattr(answer, field), atol=1e-9)
            if hasattr(answer, "cdf"):
                assert_allclose(actual[name].cdf(0.123), answer.cdf(0.123), atol=1e-9)


@pytest.mark.parametrize("make", KINDS)
@given(rng=models.generators)
def test_one_case(make, rng):
    net = make(rng)
    truth = Truth(net, case := models.evidence(rng, net))
    with pytest.MonkeyPatch.context() as patch:
        never_whole(patch, apart=False)
        if truth.log_evidence == -np.inf:
            with pytest.raises(cgpdg.ImpossibleEvidenceError):
                net.query(case)
            return
        posterior = net.query(case)
        assert_allclose(posterior.log_evidence, truth.log_evidence, atol=1e-9)
        joint = posterior.joint(*list(net.variables)[:4])
        assert_allclose(joint.probabilities, truth.probabilities(*joint.discrete), atol=1e-9)
        if joint.continuous:
            assert_allclose(joint.covariance, truth.moments(*joint.continuous)[1], atol=1e-9)
        for name in joint.discrete:
            assert_allclose(posterior[name].probabilities, truth.probabilities(name), atol=1e-9)
        assert_allclose(truth.mode_probability(net.most_probable(case)), truth.mode_probability())
        assert np.isfinite(net.log_prob(net.sample(5, case, seed=0))).all()


@pytest.mark.parametrize("make", [lambda rng: models.network(rng, n_continuous=0), models.markov_network])
@given(rng=models.generators)
def test_rows_that_are_absorbed_side_by_side(make, rng):
    net = make(rng)
    rows = net.sample(20, seed=0)
    rows = rows.where(rng.random(rows.shape) < 0.4)
    targets = [None, [], list(net.variables)[:1] * (len(net.variables) > 1)][rng.integers(3)]
    expected = net.compile().predict(rows, targets)
    with pytest.MonkeyPatch.context() as patch:
        never_whole(patch, apart=True)
        patch.setattr(Planner, "_solver_for", None)
        actual = net.predict(rows, targets)
    assert_allclose(actual.log_evidence, expected.log_evidence, atol=1e-9)
    for name, answer in expected.items():
        assert_allclose(actual[name].probabilities, answer.probabilities, atol=1e-9)
        assert actual[name].probabilities.max() <= 1


@pytest.mark.parametrize("seed", range(8))
def test_wide_buckets_against_einsum(seed):
    """Inputs that share some axes and not others, with more states than a tile and more rows than are kept."""
    rng = np.random.default_rng(seed)
    sizes = dict(zip("abcdef", rng.permutation([2, 3, 5, 13, 18, 35]).tolist(), strict=True))
    parents = {name: ["abcdef"[i] for i in rng.permutation(6)[:3]] for name in "stuvw"}
    tables = {name: rng.dirichlet(np.ones(size)) for name, size in sizes.items()}
    tables |= {name: rng.dirichlet([1, 1], [sizes[parent] for parent in own]) for name, own in parents.items()}
    net = Network({name: Categorical(range(t.shape[-1]), t, parents.get(name, [])) for name, t in tables.items()})
    subscripts = ",".join([*sizes, *map("".join, parents.values())])
    factors = [table if name in sizes else table[..., 0] for name, table in tables.items()]
    with pytest.MonkeyPatch.context() as patch:
        never_whole(patch, apart=True)
        posterior = net.query(dict.fromkeys(parents, 0))
        for name in sizes:
            joint = np.einsum(f"{subscripts}->{name}", *factors, optimize=True)
            assert_allclose(posterior[name].probabilities, joint / joint.sum(), rtol=1e-10)
    assert posterior.log_evidence == pytest.approx(np.log(joint.sum()), rel=1e-12)


def tangle(n):
    """n coins, and a noisy test of equality for every pair: no whole graph fits."""
    coins = {f"c{i}": Categorical([0, 1], [0.5, 0.5]) for i in range(n)}
    equal = [[[0.1, 0.9], [0.8, 0.2]], [[0.8, 0.2], [0.1, 0.9]]]
    return Network(
        coins | {f"t{i},{j}": Categorical([0, 1], equal, [f"c{i}", f"c{j}"]) for i in range(n) for j in range(i)}
    )


def test_a_query_does_not_need_the_whole_graph():
    net = tangle(45)
    assert net.size_estimate().table_entries > 2**45
    posterior = net.query({"c0": 1, "t1,0": 1})
    assert posterior["c1"][1] == pytest.approx(0.9 / 1.1)
    assert posterior["t44,43"][1] == pytest.approx(0.55)
    assert np.isfinite(net.log_prob(net.sample(100, seed=0))).all()


def test_draws_given_evidence_need_only_its_ancestors():
    draws = tangle(45).sample(4000, {"c0": 1, "t1,0": 1}, seed=0).astype(int).mean()
    assert_allclose(draws[["c0", "t1,0", "c1", "c2", "t44,43"]], [1, 1, 0.9 / 1.1, 0.5, 0.55], atol=0.03)


@given(rng=models.generators)
def test_draws_from_a_part_of_the_graph_have_the_right_joint(rng):
    net, n = models.network(rng), 4000
    case = dict(list(models.evidence(rng, net).items())[:2])
    if (truth := Truth(net, case)).log_evidence == -np.inf:
        return
    with pytest.MonkeyPatch.context() as patch:
        never_whole(patch, apart=False)
        draws = net.sample(n, case, seed=0)
    names = [name for name in net.variables if name not in truth.continuous]
    expected = n * truth.probabilities(*names)
    counts = np.zeros_like(expected)
    np.add.at(counts, tuple([net.variables[name].index(s) for s in draws[name]] for name in names), 1)
    assert (np.abs(counts - expected) <= 5 * np.sqrt(expected) + 3 * (expected > 0)).all()
    for name in truth.continuous:
        mean, variance = (moment.item() for moment in truth.moments(name))
        assert abs(draws[name].mean() - mean) <= 5 * math.sqrt(abs(variance) / n) + 1e-9


def test_rows_that_share_no_graph_are_imputed_one_by_one():
    net = tangle(45)
    complete = net.sample(20, seed=0)
    holed = complete.mask(np.random.default_rng(0).random(complete.shape) < 0.15)
    best, drawn = net.impute(holed, joint=True), net.impute(holed, random=True, seed=0)
    assert best.iloc[3].to_dict() == net.most_probable(holed.iloc[3].dropna().to_dict())
    assert drawn.notna().all(axis=None)
    assert (drawn.iloc[:, :45] == complete.iloc[:, :45]).all(axis=None)  # dozens of tests settle each coin


def test_a_joint_mode_sums_over_a_vague_cell_whatever_the_other_rows_lack():
    net = Network({"a": Categorical([0, 1], [3 / 7, 4 / 7]), "b": Categorical([0, 1], [[0, 1], [0.5, 0.5]], ["a"])})
    filled = net.impute({"a": [None, None], "b": [cgpdg.OneOf(0, 1), None]}, joint=True)
    assert list(filled["a"]) == [1, 0]


def test_evidence_that_underflows_does_not_need_the_whole_graph():
    signs = {f"sign{i}": Categorical([0, 1], [[0.9, 0.1], [0.1, 0.9]], ["c0"]) for i in range(1001)}
    posterior = Network({**tangle(45).distributions, **signs}).query({name: i % 2 for i, name in enumerate(signs)})
    assert posterior["c0"][0] == pytest.approx(0.9)
    assert posterior.log_evidence == pytest.approx(500 * math.log(0.09) + math.log(0.5))


def test_a_variable_out_of_reach_does_not_stop_the_others():
    steps = {"x0": Gaussian(0, 1)}
    for t in range(1, 61):
        steps[f"m{t}"] = Categorical(["up", "down"], [0.75, 0.25])
        steps[f"x{t}"] = Gaussian([1, -1], 1, {f"x{t - 1}": 1}, [f"m{t}", f"x{t - 1}"])
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CGPDG_MEMORY_LIMIT", "10MB")
        posterior = Network(steps).query({"x0": 1})
        assert [posterior[f"x{t}"].mean for t in (1, 2, 3)] == pytest.approx([1.5, 2, 2.5])
        with pytest.raises(cgpdg.TooLargeError):
            posterior["x60"]


def test_too_large_is_refused_and_can_be_estimated():
    net = tangle(45)
    case = {f"t{i},{j}": cgpdg.Likelihood({0: 1, 1: 1.001}) for i in range(45) for j in range(i)}
    with pytest.raises(cgpdg.TooLargeError, match=r"needs about .* TB.*likelihood_weighting"):
        net.query(case)
    with pytest.raises(cgpdg.TooLargeError):
        net.compile()
    estimate = cgpdg.likelihood_weighting(net, case, n=2000, seed=0)
    assert estimate["c3"][1] == pytest.approx(0.5, abs=5 * estimate.standard_error("c3")[1])


def test_observed_values_cut_a_block():
    """Each step of this switching autoregression has its own mode, so the one block has 2⁶⁰ copies."""
    steps = {"x0": Gaussian(0, 1)}
    for t in range(1, 61):
        steps[f"m{t}"] = Categorical(["up", "down"], [0.5, 0.5])
        steps[f"x{t}"] = Gaussian([1, -1], 1, {f"x{t - 1}": 1}, [f"m{t}", f"x{t - 1}"])
    posterior = Network(steps).query({f"x{t}": 0.5 * t for t in range(61)})
    assert posterior["m30"]["up"] == pytest.approx(1 / (1 + math.exp(-1)))


@given(rng=models.generators)
def test_likelihood_weighting_is_within_its_standard_errors(rng):
    net = models.network(rng)
    case = dict(list(models.evidence(rng, net).items())[:2])
    if (truth := Truth(net, case)).log_evidence < -6:
        return
    estimate = cgpdg.likelihood_weighting(net, case, n=20_000, seed=0)
    assert estimate.log_evidence == pytest.approx(truth.log_evidence, abs=6 / estimate.effective_sample_size**0.5)
    for name in net.variables:
        error = 6 * estimate.standard_error(name) + 5 / estimate.effective_sample_size
        if name in truth.continuous:
            assert abs(estimate[name].mean - truth.moments(name)[0][0]) <= error
        else:
            assert (np.abs(estimate[name].probabilities - truth.probabilities(name)) <= error).all()


def test_a_seed_gives_the_same_draws_whatever_was_asked_before():
    net, case = tangle(17), {"t5,2": 1, "c3": 0}
    first = net.sample(20, case, seed=0)
    net.predict(net.sample(500, seed=0).iloc[:, 17:], ["c0"])
    net.inference.planner.whole()
    assert net.sample(20, case, seed=0).equals(first)


def test_a_hopeless_clique_is_refused_without_a_search(monkeypatch):
    mixed = {
        "mu": Gaussian(0, 1),
        "Z": Categorical([0, 1], [0.5, 0.5]),
        "Y": Gaussian([0, 2], 1, {"mu": 1}, ["Z", "mu"]),
    }
    net = Network(mixed).replicate(["Z", "Y"], 2000)
    case = {f"Y[{i}]": 1.0 for i in range(2000)}
    with monkeypatch.context() as patch:
        patch.setattr("cgpdg.network.compile.compiler.eliminate", None)
        with pytest.raises(cgpdg.TooLargeError, match="more memory than exists"):
            net.query(case)
    assert net.query(case | {"mu": 0})["Z[7]"][1] == pytest.approx(0.5)


@pytest.mark.parametrize("make", [models.network, models.markov_network])
@given(rng=models.generators)
def test_every_round_of_the_contest_gives_the_same_answers(make, rng):
    net = make(rng)
    planner = net.inference.planner
    coded = net.coded_table(net.sample(3, seed=0)[list(net.variables)[::2]]).coded()
    expected = planner.whole().answers(coded, net.inference.full_layout)
    with pytest.MonkeyPatch.context() as patch:
        falling = itertools.count(0, -1)
        patch.setattr(contest, "cost_of", lambda _: next(falling))  # each rival wins
        rounds = contest.Contest(planner.whole_plan, planner.whole().fused)
        for n in (3, 1):
            assert_allclose(rounds.after(n).answers(coded, net.inference.full_layout), expected, atol=1e-9)


@given(rng=models.generators)
def test_expected_counts_are_the_families_posteriors(rng):
    net = models.network(rng, n_continuous=0)
    truth = Truth(net, case := models.evidence(rng, net, vague=False))
    compiler = net.inference.planner.compiler
    plan = Relevance(compiler).plan(encode_case(net.variables, case), net.variables)
    if truth.log_evidence == -np.inf:
        assert plan is None or plan.expected_counts()[0] == -np.inf
        return
    log_total, counts = plan.expected_counts()
    assert_allclose(log_total, truth.log_evidence, atol=1e-9)
    names = list(compiler.ids)
    families = [truth.probabilities(*(names[v] for v in table.scope)).ravel() for table in compiler.factors.tables]
    assert_allclose(counts, np.concatenate(families), atol=1e-9)
