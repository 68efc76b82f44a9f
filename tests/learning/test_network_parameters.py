import itertools

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings

from cgpdg import DAG, Categorical, Continuous, Discrete, Error, Gaussian, Network, NoisyMax, Notice, OneOf, fit
from cgpdg.core.errors import TooLargeError
from cgpdg.learning.data.source import open_source
from cgpdg.learning.estimation.priors import Prior
from cgpdg.learning.network.parameters import Problem
from tests import models, oracle


def punched(rows, share, seed=0):
    return rows.mask(np.random.default_rng(seed).random(rows.shape) < share)


def without_noisy_max(net):
    return Network({
        name: Categorical(d.states, d.probabilities, d.parents) if isinstance(d, NoisyMax) else d
        for name, d in net.distributions.items()
    })  # fmt: skip


def test_complete_rows_give_frequencies_and_least_squares():
    rows = models.delivery().sample(3000, seed=0)
    net = fit(models.delivery().dag, rows)
    frequencies = pd.crosstab([rows.Route, rows.Jam], rows.OnTime, normalize="index")
    np.testing.assert_allclose(net.distributions["OnTime"].probabilities.reshape(4, 2), frequencies, rtol=1e-12)
    cost = net.distributions["Cost"]
    for i, (_, group) in enumerate(rows.groupby("Route", observed=True)):
        (slope, intercept), squares, *_ = np.polyfit(group.Fuel, group.Cost, 1, full=True)
        found = cost.intercept[i], cost.weights["Fuel"][i], cost.std[i]
        np.testing.assert_allclose(found, [intercept, slope, (squares[0] / len(group)) ** 0.5], atol=1e-8)
    scores = net.report.scores
    assert scores["log_likelihood"] == pytest.approx(net.log_prob(rows).sum(), rel=1e-12)
    assert scores["bic"] == pytest.approx(scores["log_likelihood"] - 17 / 2 * np.log(3000))


def test_long_tables_are_counted_exactly_around_their_gaps():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({name: rng.integers(k, size=9001) for name, k in zip("ABCDE", [2, 3, 2, 90, 70], strict=True)})
    rows["C"] = rows.C.mask(rows.index.isin([3000, 3001]))
    weights, dag = rng.random(9001), DAG([("A", "B"), ("A", "C"), ("D", "E")])
    net = fit(dag, rows, weights=weights, types=dict.fromkeys("DE", "discrete"))
    for parent, child in dag.arcs:
        expected = pd.crosstab(rows[parent], rows[child], weights, aggfunc="sum", normalize="index")
        np.testing.assert_allclose(net.distributions[child].probabilities, expected, rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize("share", [0, 0.2])
def test_weights_are_repeats(share):
    rows = punched(models.delivery().sample(300, seed=1), share)
    repeats = np.random.default_rng(0).integers(0, 4, 300)
    expected = fit(models.delivery(), rows.loc[rows.index.repeat(repeats)]).log_prob(rows)
    for net in (
        fit(models.delivery(), rows, weights=repeats),
        fit(models.delivery(), rows.assign(w=repeats / 1000), weights="w"),
    ):
        np.testing.assert_allclose(net.log_prob(rows), expected, rtol=1e-3)


@given(models.generators)
@settings(max_examples=25)
def test_expected_statistics_match_enumeration(rng):
    net = without_noisy_max(models.network(rng, 4, 3))
    rows = net.sample(6, seed=0).astype(object)
    rows = rows.mask(rng.random(rows.shape) < rng.choice([0, 0.4], rows.shape[1]))
    problem = Problem(net.dag, net.variables, open_source(rows, net.variables), Prior())
    parameters = {f.child: net.distributions[f.child].arrays(f.shape) for f in problem.families}
    expected = problem.expectation(parameters)
    statistics = expected.statistics
    truths = [oracle.Truth(net, row.dropna().to_dict()) for _, row in rows.iterrows()]
    assert expected.log_likelihood == pytest.approx(sum(truth.log_evidence for truth in truths), abs=1e-8)
    for family in (family for region in problem.expectation.regions for family in region.families):
        if family.n_states:
            counts = sum(truth.probabilities(*family.names) for truth in truths)
            np.testing.assert_allclose(statistics[family.child].ravel(), counts.ravel(), atol=1e-9)
        else:
            means, covariances = map(np.array, zip(*(t.moments(*family.measured) for t in truths), strict=True))
            pooled, gaps = statistics[family.child].pooled(), means - means.mean(axis=0)
            np.testing.assert_allclose(pooled.mean[0], means.mean(axis=0), atol=1e-8)
            np.testing.assert_allclose(pooled.scatter[0], covariances.sum(axis=0) + gaps.T @ gaps, atol=1e-7)


@given(models.generators)
@settings(max_examples=20)
@pytest.mark.filterwarnings("ignore::cgpdg.Notice")
def test_em_never_lowers_its_objective(rng):
    net = models.network(rng, 4, 3, point_masses=rng.random() < 0.3)
    rows = punched(net.sample(60, seed=0), 0.3)
    rows = rows.drop(columns=rng.choice(rows.columns)) if rows.shape[1] > 1 and rng.random() < 0.5 else rows
    fitted = fit(net, rows, prior=float(rng.choice([0, 2])), max_iterations=8, restarts=1)
    assert (np.diff(fitted.report.history) > -1e-6).all()
    assert fitted.report.scores["log_likelihood"] == pytest.approx(fitted.log_prob(rows).sum(), abs=1e-4)


def test_em_recovers_standard_deviations():
    net = fit(models.delivery().dag, punched(models.delivery().sample(20_000, seed=2), 0.3))
    assert net.report.converged
    np.testing.assert_allclose(net.distributions["Fuel"].std, [1, 1.2], rtol=0.03)
    np.testing.assert_allclose(net.distributions["Cost"].std, 0.5, rtol=0.03)


def test_cells_missing_at_random_leave_no_bias():
    rng = np.random.default_rng(0)
    x = rng.normal(size=20_000)
    y = x + rng.normal(size=len(x))
    net = fit(DAG([("X", "Y")]), {"X": np.where(y > 0.5, np.nan, x), "Y": y})
    assert net.distributions["X"].intercept == pytest.approx(0, abs=0.03)
    assert net.distributions["Y"].weights["X"] == pytest.approx(1, abs=0.03)


def test_sets_of_states_are_evidence():
    rows = {"X": ["a", "b", "b", "c", *[OneOf("a", "b")] * 4]}
    net = fit(Network({"X": Categorical(["a", "b", "c"], [0.2, 0.3, 0.5])}), rows, tolerance=1e-14)
    np.testing.assert_allclose(net.distributions["X"].probabilities, [7 / 24, 14 / 24, 3 / 24], atol=1e-6)


def latent_class(table):
    return Network({"H": Categorical([0, 1], [0.3, 0.7])} | {n: Categorical([0, 1], table, ["H"]) for n in "ABCD"})


@pytest.mark.parametrize("structure", [latent_class([0.5, 0.5]), latent_class([0.5, 0.5]).dag])
def test_a_hidden_parent_leaves_the_symmetric_start(structure):
    truth = latent_class([[0.9, 0.1], [0.2, 0.8]])
    rows = truth.sample(4000, seed=0).drop(columns="H")
    net = fit(structure, rows, hidden={"H": [0, 1]})
    assert net.log_prob(rows).sum() >= truth.log_prob(rows).sum()
    np.testing.assert_allclose(sorted(net.query()["H"].probabilities), [0.3, 0.7], atol=0.03)


def test_a_network_keeps_the_meaning_of_its_hidden_states():
    rows = latent_class([[0.9, 0.1], [0.2, 0.8]]).sample(2000, seed=0).drop(columns="H")
    with pytest.warns(Notice, match="No row shows 'H'"):
        net = fit(latent_class([[0.4, 0.6], [0.6, 0.4]]), rows)
    np.testing.assert_allclose(net.distributions["A"].probabilities, [[0.2, 0.8], [0.9, 0.1]], atol=0.05)


def test_a_hidden_factor_explains_the_covariance():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(3000, 1)) * [1, 2, -1] + rng.normal(size=(3000, 3))
    net = fit(DAG([("F", n) for n in "ABC"]), pd.DataFrame(values, columns=list("ABC")), {"F": Continuous()})
    np.testing.assert_allclose(net.query().joint(*"ABC").covariance, np.cov(values.T, bias=True), atol=0.01)


def test_the_cap_is_not_convergence():
    with pytest.warns(Notice, match="not converged"):
        net = fit(models.sprinkler(), punched(models.sprinkler().sample(200, seed=0), 0.4), max_iterations=2)
    assert not net.report.converged
    assert len(net.report.history) == 3


def test_a_column_of_floats_with_gaps_has_whole_states():
    net = fit(DAG([("X", "Y")]), pd.DataFrame({"X": [0, 1, np.nan, 1], "Y": ["a", "b", "b", "b"]}))
    assert net.variables["X"] == Discrete([0, 1])
    assert net.distributions["X"].probabilities == pytest.approx([0.25, 0.75], abs=1e-3)


def test_thin_configurations_get_valid_distributions():
    rows = {"G": ["a"] * 3 + ["b"], "Y": ["u", "u", "v", "v"], "X": [1.01, 2.01, 3.01, 10.01]}
    net = fit(DAG([("G", "Y"), ("G", "X")]), rows, types={"G": ["a", "b", "c"]})
    np.testing.assert_allclose(net.distributions["Y"].probabilities, [[2 / 3, 1 / 3], [1e-12, 1], [0.5, 0.5]])
    np.testing.assert_allclose(net.distributions["X"].intercept, [2.01, 10.01, 4.01])
    np.testing.assert_allclose(net.distributions["X"].std, [np.std([1, 2, 3])] * 2 + [np.std([1, 2, 3, 10])])


def test_declared_categories_are_the_states():
    column = pd.Categorical(["low", "high", "low"], ["low", "middle", "high"])
    for rows in (pd.DataFrame({"G": column}), pl.DataFrame({"G": list(column)}, {"G": pl.Enum(column.categories)})):
        assert fit(DAG(nodes=["G"]), rows).query()["G"].probabilities == pytest.approx([2 / 3, 0, 1 / 3])


def test_one_repeated_value_keeps_a_width_tied_to_the_resolution():
    net = fit(DAG([("G", "X")]), {"G": ["a"] * 9 + ["b"] * 4, "X": [0.5] * 9 + [1.1, 2.7, 3.3, 4.9]})
    assert 0.01 < net.distributions["X"].std[0] < 0.1


@pytest.mark.parametrize("share", [0, 0.2])
def test_large_means_cost_no_digits(share):
    rng = np.random.default_rng(0)
    group, noise = rng.integers(2, size=2000), rng.normal(size=(2, 2000))
    x = 1e9 * (1 + group) + noise[0]
    rows = pd.DataFrame({"G": group, "X": x, "Y": 2 * x + noise[1]})
    rows[["X", "Y"]] = punched(rows[["X", "Y"]], share)
    net = fit(DAG([("G", "X"), ("G", "Y"), ("X", "Y")]), rows)
    np.testing.assert_allclose([net.distributions[name].std for name in "XY"], 1, atol=0.08)


def test_dirichlet_priors():
    rows, dag = {"A": ["x", "x", "x", "y"], "B": ["u", "u", "v", "v"]}, DAG([("A", "B")])
    centre = Network({"A": Categorical(["x", "y"], [0.5, 0.5]), "B": Categorical(["u", "v"], [0.9, 0.1], ["A"])})
    for prior, first in (
        (4, [3 / 5, 1 / 3]),
        (Prior(count=2), [4 / 7, 2 / 5]),
        (Prior(20, centre=centre), [11 / 13, 9 / 11]),
    ):
        np.testing.assert_allclose(fit(dag, rows, prior=prior).distributions["B"].probabilities[:, 0], first)


def test_normal_inverse_gamma_prior():
    x, centre = np.array([1.13, 2.57, 4.21]), Network({"X": Gaussian(10, 2)})
    fitted = fit(centre, {"X": x}, prior=Prior(5, centre=centre)).distributions["X"]
    squares = 5 * 2**2 + 3 * x.var() + 5 * 3 / 8 * (x.mean() - 10) ** 2
    assert (fitted.intercept, fitted.std) == pytest.approx(((50 + x.sum()) / 8, (squares / 8) ** 0.5))


def test_a_weak_prior_does_not_blur_distant_groups():
    rng = np.random.default_rng(0)
    group = rng.integers(2, size=1000)
    net = fit(DAG([("G", "X")]), {"G": group, "X": 1e4 * group + rng.normal(size=1000)}, prior=1)
    np.testing.assert_allclose(net.distributions["X"].std, 1, atol=0.1)


def noisy_or(strengths, leak):
    causes = {f"C{i}": Categorical([0, 1], [0.95, 0.05]) for i in range(len(strengths))}
    effects = {name: [[1, 0], [1 - p, p]] for name, p in zip(causes, strengths, strict=True)}
    return Network(causes | {"Y": NoisyMax([0, 1], effects, leak and [1 - leak, leak])})


def test_a_noisy_or_with_many_parents_reaches_its_maximum():
    strengths = np.linspace(0.2, 0.5, 45)
    rows = noisy_or(strengths, 0.05).sample(2000, seed=0)
    fitted = fit(noisy_or([0.5] * 45, 0.5), rows, tolerance=1e-6).distributions["Y"]
    effects = np.array(list(fitted.effects.values()))
    assert (effects[:, 0] == [1, 0]).all()
    # The gradient of the log likelihood in each -log(1 - strength), which is 0 inside the bounds.
    causes, rates = rows.drop(columns="Y").assign(leak=1).to_numpy(), -np.log([*effects[:, 1, 0], fitted.leak[0]])
    gradient = np.where(rows.Y, 1 / np.expm1(causes @ rates), -1) @ causes
    assert np.abs(gradient * rates).max() < 0.5


def test_noisy_max_with_the_absent_state_last():
    def network(a, b, leak):
        causes = {name: Categorical(["on", "off"], [0.5, 0.5]) for name in "AB"}
        effects = {"A": [a, [0, 0, 1]], "B": [b, [0, 0, 1]]}
        return Network(causes | {"Y": NoisyMax(["bad", "mild", "none"], effects, leak, absent_last=True)})

    truth, even = network([0.5, 0.3, 0.2], [0.1, 0.5, 0.4], [0.05, 0.1, 0.85]), [1 / 3] * 3
    net = fit(network(even, even, even), punched(truth.sample(8000, seed=0), 0.1))
    assert net.n_parameters == truth.n_parameters
    np.testing.assert_allclose(net.distributions["Y"].probabilities, truth.distributions["Y"].probabilities, atol=0.03)


def test_an_effect_with_no_cause_and_no_leak_is_named():
    with pytest.raises(Error, match="'C0=0', 'Y=1' is impossible.*leak"):
        fit(noisy_or([0.5], None), {"C0": [1, 0], "Y": [1, 1]})


def test_complete_columns_keep_the_treewidth_out_of_em():
    names = [f"X{i}" for i in range(40)]
    pairs = {f"{a}{b}": (a, b) for a, b in itertools.combinations(names, 2) if (int(a[1:]) + int(b[1:])) % 3}
    rows = pd.DataFrame(np.random.default_rng(0).integers(2, size=(40, 40 + len(pairs))), columns=[*names, *pairs])
    rows["X0"] = rows["X0"].mask(rows.index < 5)
    net = fit(DAG([(parent, child) for child, parents in pairs.items() for parent in parents]), rows)
    assert net.report.converged
    assert net.distributions["X1"].probabilities[1] == pytest.approx(rows.X1.mean())


def test_too_many_parents_are_refused_before_allocation():
    rows = {f"X{i}": [0, 1] for i in range(46)}
    with pytest.raises(TooLargeError, match="'X45'.*fewer discrete parents"):
        fit(DAG([(f"X{i}", "X45") for i in range(45)]), rows)


@pytest.mark.parametrize(
    ("structure", "options", "message"),
    [
        (DAG([("H", "G")]), {}, "'H' is not a column.*hidden"),
        (DAG([("G", "X")]), {"hidden": {"H": [0, 1]}}, "'H' is not a variable"),
        (DAG([("H", "X")]), {"hidden": ["H"]}, "Give a dict"),
        (DAG([("G", "X")]), {"prior": -1}, "size of a prior"),
        (DAG([("G", "X")]), {"max_iteration": 3}, "Did you mean 'max_iterations'"),
        (DAG([("G", "X")]), {"restarts": 0}, "restarts is 0"),
        (Network({"G": Categorical(["a"], [1])}), {}, "column 'G': 'b' is not a state"),
        ([("G", "X")], {}, "list cannot be fitted"),
    ],
)
def test_mistakes_are_named(structure, options, message):
    with pytest.raises(Error, match=message):
        fit(structure, {"G": ["a", "b", "a"], "X": [0.1, 0.7, 0.4]}, **options)


@pytest.mark.filterwarnings("ignore:No row shows")
def test_a_hidden_number_is_fitted_alike_in_any_unit():
    def factor(spread, noise):
        return Network({"h": Gaussian(0, spread)} | {name: Gaussian(0, noise, {"h": 1}, ["h"]) for name in "xyz"})

    rows = factor(1, 0.5).sample(300, seed=0)[list("xyz")]
    plain, tiny = (fit(factor(2 * unit, 2 * unit), rows * unit).query()["h"].std / unit for unit in (1, 1e-8))
    assert tiny == pytest.approx(plain, rel=1e-3)
