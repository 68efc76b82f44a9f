"""Every method of a learned model describes the same variable, and that is the one in the table."""

import math
import pickle
import warnings
from fractions import Fraction
from functools import cache, partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import cgpdg
from cgpdg import Between, Continuous, Gaussian, Network

N = 1500
DRAWS = 40_000
LEARNERS = {"mixture": partial(cgpdg.learn, members=2), "graph": cgpdg.learn_graph, "network": cgpdg.learn_network}
COLUMNS = {
    "refund": lambda rng, z: np.where(rng.random(N) < 0.9, 0, np.exp(3 + z).round(2)),
    "unrounded claim": lambda rng, z: np.where(rng.random(N) < 0.68, 0, np.exp(6 + z / 2)),
    "capped score": lambda rng, z: np.clip(60 + 30 * z, 0, 100).round(),
    "count": lambda rng, z: rng.poisson(np.exp(1 + 0.7 * z)),
    "heaped hours": lambda rng, z: np.where(rng.random(N) < 0.4, 40, np.maximum(38 + 11 * z, 1).round()),
    "skewed": lambda rng, z: np.exp(z),
    "losses": lambda rng, z: -np.exp(2 + z).round(1),
    "coarse": lambda rng, z: 5 * np.round(34 + 2.5 * z),
    "uniform": lambda rng, z: rng.integers(0, 15, N),
    "round prices": lambda rng, z: np.where(
        rng.random(N) < 0.5, np.exp(6 + z / 2).round(-2), np.exp(6 + z / 2).round()
    ),
    "thirds": lambda rng, z: np.round(9 + 5 * z) / 3,
    "two groups": lambda rng, z: np.where(rng.random(N) < 0.03, 5000 + 200 * z, 50 + 12 * z).round(2),
}


@cache
def learned(column, learner):
    rng = np.random.default_rng(len(column))
    z = rng.normal(size=N)
    kind = np.where(z + rng.normal(size=N) > 0, "a", "b")
    rows = pd.DataFrame({"x": COLUMNS[column](rng, z), "y": z + rng.normal(size=N), "kind": kind})
    return rows, LEARNERS[learner](rows)


def assert_describes(answer, draws):
    error = 4 * draws.std() / math.sqrt(len(draws)) + 1e-9
    assert answer.mean == pytest.approx(draws.mean(), abs=error)
    squares = np.square(draws - draws.mean())
    assert answer.variance == pytest.approx(squares.mean(), abs=4.5 * squares.std() / math.sqrt(len(draws)) + 1e-9)
    levels = np.array([0.01, 0.2, 0.5, 0.8, 0.95, 0.99])
    points = np.quantile(draws, levels, method="lower")
    for x in (points, points - 1e-9 * (1 + np.abs(points))):
        assert_allclose(answer.cdf(x), (draws[:, None] <= x).mean(axis=0), atol=0.01)
    quantiles = answer.quantile(levels)
    assert (answer.cdf(quantiles) >= levels - 1e-9).all()
    assert (answer.cdf(quantiles - 1e-6 * (1 + np.abs(quantiles))) <= levels + 1e-9).all()


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize("column", COLUMNS)
def test_samples_cdf_quantiles_and_moments_agree(column, learner):
    rows, model = learned(column, learner)
    low, high = np.quantile(rows["x"], [0.02, 0.97]).tolist()
    for given in ({}, {"y": 1.5, "kind": "a"}, {"x": Between(low, high)}):
        draws = model.sample(DRAWS, given, seed=0)
        posterior = model.query(given)
        assert_describes(posterior["x"], draws["x"].to_numpy())
    assert_describes(posterior["y"], draws["y"].to_numpy())
    assert posterior["kind"]["a"] == pytest.approx((draws["kind"] == "a").mean(), abs=0.01)
    assert posterior.joint("x", "y").covariance[0, 1] == pytest.approx(
        draws["x"].cov(draws["y"]), abs=0.03 * draws["x"].std() * draws["y"].std()
    )
    prior = model.query()["x"]
    inside = prior.cdf(high) - prior.cdf(low - 1e-9 * (1 + abs(low)))
    assert math.exp(posterior.log_evidence) == pytest.approx(inside, abs=1e-6)


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize("column", COLUMNS)
def test_log_prob_adds_up_to_the_cdf(column, learner):
    _, model = learned(column, learner)
    answer, variable = model.query()["x"], model.variables["x"]
    atoms = variable.coding.points
    for atom in atoms:
        jump = answer.cdf(atom) - answer.cdf(atom - 1e-9)
        assert answer.atoms[atom] == pytest.approx(jump, abs=1e-6)
        # A heap is scored at its centre.
        slack = 1e-4 if atom in variable.coding.atoms else 0.002
        assert np.exp(model.log_prob({"x": [atom]})) == pytest.approx(jump, abs=slack)
    low, high = answer.quantile([1e-4, 1 - 1e-4])
    if variable.step >= 1:
        x = np.arange(low, high + variable.step, variable.step)
        widths = np.full(len(x), variable.step)
        ends = x
    else:
        edges = np.unique(answer.quantile(np.linspace(1e-4, 1 - 1e-4, 300)))
        edges = np.linspace(edges[:-1], edges[1:], 8, endpoint=False).T.ravel()
        x, widths, ends = (edges[1:] + edges[:-1]) / 2, np.diff(edges), edges[1:]
    smooth = ~(np.abs(x[:, None] - np.array(atoms)) <= variable.step / 2).any(axis=1)
    densities = np.exp(model.log_prob({"x": x}))
    assert_allclose(densities[smooth], answer.pdf(x[smooth]), rtol=1e-6, atol=1e-200)
    total = np.cumsum(densities * widths * smooth) + sum(answer.atoms[atom] * (ends >= atom) for atom in atoms)
    assert_allclose(total, answer.cdf(ends), atol=0.02)


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize("column", COLUMNS)
def test_piles_and_bounds_are_those_of_the_table(column, learner):
    rows, model = learned(column, learner)
    draws = model.sample(DRAWS, seed=1)["x"]
    for value in {0, 40, 100} & set(model.variables["x"].coding.atoms):
        assert model.query()["x"].atoms[value] == pytest.approx((rows["x"] == value).mean(), abs=0.01)
    assert column not in ("refund", "unrounded claim", "capped score") or 0 in model.variables["x"].coding.atoms
    assert (draws.dtype.kind == "i") == (rows["x"] % 1 == 0).all()
    if rows["x"].min() >= 0:
        assert model.query()["x"].cdf(-1e-9) == 0
        assert model.query({"x": Between(0)})["x"].mean == pytest.approx(model.query()["x"].mean)


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize("column", ["refund", "count", "round prices", "two groups"])
def test_tables_saved_files_and_refits_see_the_same_variable(column, learner, tmp_path):
    rows, model = learned(column, learner)
    cgpdg.save(model, tmp_path / "model.json")
    cells = [None, Between(1, 6000), 3, None, Between(-5, -1)]
    table = pd.DataFrame({"x": pd.Series(cells, dtype=object), "y": [0.5, 1, 2, np.nan, 0]})
    for same in (model, cgpdg.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        with pytest.warns(cgpdg.Notice):
            batch = same.predict(table)
        singles = [model.query(row) for row in table[:4].to_dict("records")]
        assert_allclose(batch.log_evidence, [*(one.log_evidence for one in singles), -np.inf], atol=1e-9)
        assert_allclose(batch["x"].mean, [*(one["x"].mean for one in singles), np.nan])
        assert_allclose(batch["x"].quantile(0.93), [*(one["x"].quantile(0.93) for one in singles), np.nan])
    assert model.impute(table[:1].astype(float))["x"][0] == model.variables["x"].snap(singles[0]["x"].mean)
    if learner != "mixture":
        score = model.log_prob(rows).sum()
        assert model.report.scores["log_likelihood"] == pytest.approx(score)
        assert cgpdg.fit(model, rows).log_prob(rows).sum() == pytest.approx(score, abs=0.01 * N)


def test_a_gaussian_that_is_written_with_a_bound_is_clipped(tmp_path):
    clipped = Gaussian(50, 40, support=Continuous(0))
    at_zero = stats.norm.cdf(0, 50, 40)
    mean = 50 * (1 - at_zero) + 40**2 * stats.norm.pdf(0, 50, 40)
    alone = Network({"x": clipped})
    assert np.exp(alone.log_prob({"x": [0, 50]})) == pytest.approx([at_zero, stats.norm.pdf(0, 0, 40)])
    cgpdg.save(Network({"x": clipped, "y": Gaussian(0, 0, {"x": 1}, ["x"])}), tmp_path / "net.json")
    net = cgpdg.load(tmp_path / "net.json")
    draws = net.sample(DRAWS, seed=0)
    assert draws["x"].equals(draws["y"])
    assert draws["x"].mean() == pytest.approx(mean, abs=0.6)
    for answer in (alone.query()["x"], *net.query().values()):
        assert answer.mean == pytest.approx(mean, abs=0.05)
        assert answer.cdf([-1, 0]) == pytest.approx([0, at_zero], abs=1e-3)


def test_a_support_in_a_version_1_file_scores_its_rows_as_before(tmp_path):
    x = '{"type": "gaussian", "name": "x", "intercept": 50, "std": 40, "support": {"low": 0, "step": 1}}'
    y = '{"type": "gaussian", "name": "y", "parents": ["x"], "intercept": 0, "weights": {"x": 1}, "std": 2}'
    (tmp_path / "old.json").write_text(
        f'{{"format": "cgpdg", "version": 1, "model": "network", "variables": [{x}, {y}]}}'
    )
    net = cgpdg.load(tmp_path / "old.json")
    rows = pd.DataFrame({"x": [0, -3, 7.5], "y": [1, 2, 3]})
    assert net.log_prob(rows) == pytest.approx(
        stats.norm.logpdf(rows["x"], 50, 40) + stats.norm.logpdf(rows["y"], rows["x"], 2)
    )
    assert_describes(net.query()["x"], net.sample(DRAWS, seed=0)["x"].to_numpy())


def test_a_learned_network_with_atoms_in_other_tools(tmp_path):
    rows, net = learned("refund", "network")
    assert cgpdg.fit(net.dag, rows).log_prob(rows).mean() == pytest.approx(net.log_prob(rows).mean(), abs=0.02)
    assert net.compile().log_prob(rows) == pytest.approx(net.log_prob(rows))
    for value in (0, 25.5):
        assert (net.do({"x": value}, assume_causal=True).sample(20, seed=0)["x"] == value).all()
    estimate = cgpdg.likelihood_weighting(net, {"x": Between(10)}, seed=0)
    assert estimate["y"].mean == pytest.approx(net.query({"x": Between(10)})["y"].mean, abs=0.06)
    assert not cgpdg.independent(net, "x", "y")
    assert cgpdg.rank_unobserved(net, "y", candidates=["x"])[0].bits > 0.01
    assert cgpdg.anomalies(pd.DataFrame({"x": [0, 20, 9000], "y": 0}), net)["score"].is_monotonic_increasing
    with pytest.raises(cgpdg.FileError, match='"gaussian" in types'):
        cgpdg.save(net, tmp_path / "net.xdsl")
    cgpdg.save(cgpdg.learn_network(rows, types={"x": "gaussian"}), tmp_path / "net.xdsl")


@pytest.mark.parametrize("learner", LEARNERS)
def test_the_few_rows_off_an_atom_show_what_the_amount_depends_on(learner):
    _, model = learned("refund", learner)
    low, high = (model.query({"x": amount})["y"].mean for amount in (20 / math.e, 20 * math.e))
    assert high - low == pytest.approx(2, abs=0.8)


@pytest.mark.parametrize(("low", "high"), [(0.05, 0.72), (0.07, 0.68), (0.03, 0.75)])
def test_bounds_that_are_off_the_grid(low, high):
    answer = Network({"x": Gaussian(0.3, 0.2, support=Continuous(low, high, 0.1))}).query()["x"]
    cells = np.arange(-20, 30)
    masses = np.diff(stats.norm.cdf((np.r_[cells, 30] - 0.5) / 10, 0.3, 0.2))
    assert answer.mean == pytest.approx(masses @ np.clip(cells / 10, low, high), abs=1e-5)
    assert answer.atoms[low] == pytest.approx(masses[cells <= 0].sum())


def test_a_refit_of_a_learned_network_keeps_its_smoothing():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"a": rng.integers(4, size=60)})
    net = cgpdg.learn_network(rows := rows.assign(b=rows["a"] // 2))
    unseen = {"a": [0], "b": [1]}
    assert cgpdg.fit(cgpdg.fit(net, rows), rows).log_prob(unseen) == pytest.approx(net.log_prob(unseen))
    assert cgpdg.fit(net, rows, prior=0).log_prob(unseen) < -20


@pytest.mark.parametrize("typed", ["1e-5", "0.03", "0.1", "0.15", "0.3", "0.7", "1.1", "2.5", "1/3", "1/86400"])
def test_a_step_gives_the_numbers_as_they_are_typed(typed):
    step = float(Fraction(typed))
    grid = [float(k * Fraction(typed)) for k in range(-50, 1000)]
    assert Continuous(step=step).snap(np.add(grid, step / 3)).tolist() == grid
    parent = Gaussian(20 * step, 5 * step, support=Continuous(step=step))
    net = Network({"X": parent, "Y": Gaussian(0, 1, {"X": 1}, ["X"])})
    assert set(net.sample(200, seed=0)["X"]) <= set(grid)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("learner", LEARNERS)
def test_a_bound_that_takes_a_tail_is_listed_with_its_probability(learner, sign):
    rng = np.random.default_rng(0)
    z, noise = rng.normal(size=(2, 3000))
    scores = np.round(200 + 15 * z + 7 * noise)
    cap = np.sort(scores)[-24]  # too few rows for a flag
    model = LEARNERS[learner]({"x": sign * np.minimum(scores, cap), "z": z})
    share = (model.sample(DRAWS, {"z": 3}, seed=0)["x"] == sign * cap).mean()
    answer = model.query({"z": 3})["x"]
    assert share > 0.3
    assert answer.atoms[sign * cap] == pytest.approx(share, abs=0.01)
    assert answer.atoms[sign * cap] == pytest.approx(np.diff(answer.cdf(sign * cap + np.array([-0.5, 0]))).item())


@pytest.mark.parametrize(
    ("learner", "name"), [("mixture", "area"), ("mixture", "kind"), ("graph", "part"), ("network", "total")]
)
def test_fit_tells_of_a_rule_that_its_rows_break(learner, name):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.uniform(1, 9, (600, 5)).round(1), columns=[*"abcde"])
    rows = rows.assign(area=rows.a * rows.b, total=rows.c + rows.d, part=(rows.e * rng.random(600)).round(2))
    rows["kind"] = np.where(rows.a < 5, "short", "long")
    model = LEARNERS[learner](rows)
    with warnings.catch_warnings(action="error"):
        cgpdg.fit(model, rows.mask(rng.random(rows.shape) < 0.01))
    with pytest.warns(cgpdg.Notice, match=f"break the rule that was learned for .*'{name}'"):
        cgpdg.fit(model, rows.assign(**{name: rng.permutation(rows[name].to_numpy())}))
