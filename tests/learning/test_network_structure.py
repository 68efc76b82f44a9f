import itertools
import math
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from scipy import stats
from scipy.special import gammaln, multigammaln

from cgpdg import DAG, Categorical, Discrete, Error, Gaussian, Network, Notice, example, fit, learn_network, load
from cgpdg.learning.network import contingency, structural_em
from cgpdg.learning.network.constraints import Constraints
from cgpdg.learning.network.learner import arc_strengths
from cgpdg.learning.network.pc_stable import LikelihoodRatio, OnSeenRows, pc_stable
from cgpdg.learning.network.scores import FamilyScores, SearchRows
from tests import models

COLLIDER = Network({
    "A": Categorical(["no", "yes"], [0.5, 0.5]),
    "B": Categorical(["no", "yes"], [0.4, 0.6]),
    "C": Categorical(["no", "yes"], [[[0.9, 0.1], [0.5, 0.5]], [[0.4, 0.6], [0.1, 0.9]]], ["A", "B"]),
    "X": Gaussian([0, 1], 1, parents=["C"]),
    "Y": Gaussian(0, 1),
    "Z": Gaussian(0, 1, {"X": 1, "Y": -1}, ["X", "Y"]),
})  # fmt: skip


@pytest.fixture(scope="module")
def rows():
    return COLLIDER.sample(3000, seed=0)


def random_sample(rng, n=300):
    sizes = rng.choice([1, 2, 3, 11], 4)
    codes = np.array([rng.choice(k, n, p=rng.dirichlet(np.ones(k))) for k in sizes], np.int32)
    values = rng.normal(size=(3, 3)) @ rng.normal(size=(3, n)) + codes[0]
    return SearchRows(codes, sizes, values, np.ones(3), np.zeros(3))


def plain_score(sample, child, parents, bayesian):
    """BIC, or BDeu with 3 imaginary rows and BGe, as the textbooks write them."""
    switches, regressors = [v for v in parents if v < 4], [v - 4 for v in parents if v >= 4]
    q, total = math.prod(sample.sizes[switches]), 0.0
    cells = np.unique(np.vstack([sample.codes[switches], 0 * sample.codes[0]]), axis=1, return_inverse=True)[1]
    for own in (cells == cell for cell in range(cells.max() + 1)):
        n = own.sum()
        if child < 4:
            counts = np.bincount(sample.codes[child, own], minlength=sample.sizes[child])
            alpha = 3 / q / len(counts)
            bdeu = gammaln(3 / q) - gammaln(3 / q + n) + (gammaln(counts + alpha) - gammaln(alpha)).sum()
            total += bdeu if bayesian else -n * stats.entropy(counts)
        elif bayesian:
            total += bge(sample.values[[*regressors, child - 4]][:, own]) - bge(sample.values[regressors][:, own])
        else:
            y, design = sample.values[child - 4, own], np.vstack([np.ones(n), sample.values[regressors][:, own]]).T
            errors = y - design @ np.linalg.lstsq(design, y)[0]
            total += (stats.norm.logpdf(errors, 0, errors.std()) if n > design.shape[1] else stats.norm.logpdf(y)).sum()
    each = sample.sizes[child] - 1 if child < 4 else len(regressors) + 2
    return total if bayesian else total - q * each * math.log(sample.n_rows) / 2


def bge(x):
    (d, n), mean = x.shape, x.mean(axis=1, keepdims=True)
    if not d:
        return 0.0
    posterior = np.eye(d) / 2 + (x - mean) @ (x - mean).T + n / (n + 1) * mean @ mean.T
    gammas = multigammaln((n + d + 2) / 2, d) - multigammaln((d + 2) / 2, d)
    determinants = (d + 2) * d * math.log(0.5) - (n + d + 2) * np.linalg.slogdet(posterior)[1]
    return gammas + (determinants - d * math.log(n + 1) - n * d * math.log(math.pi)) / 2


@given(models.generators)
@settings(max_examples=20)
def test_scores_match_the_textbook(rng):
    sample, child, bayesian = random_sample(rng), int(rng.integers(7)), bool(rng.integers(2))
    others = [v for v in range(4 if child < 4 else 7) if v != child]
    parents = set(rng.choice(others, rng.integers(3), replace=False).tolist())
    scores = FamilyScores(sample, imaginary=3.0) if bayesian else FamilyScores.for_search(sample)
    around = scores.around(child, sum(1 << v for v in parents))
    expected = [
        plain_score(sample, child, sorted(parents ^ toggled), bayesian) for toggled in [set(), *({v} for v in others)]
    ]
    found = around[[-1, *others]]
    scored = [
        toggled is None or sample.n_parameters(child, sum(1 << v for v in parents | {toggled})) <= 1000
        for toggled in [None, *others]
    ]
    np.testing.assert_allclose(found[scored], np.array(expected)[scored], rtol=1e-7, atol=1e-8)


@pytest.mark.parametrize("imaginary", [0.0, 2.0])
def test_sorting_agrees_with_counting(imaginary, monkeypatch):
    rng = np.random.default_rng(0)
    sizes = np.array([2, 40, 3, 2, 5])
    codes = np.array([rng.integers(k, size=5000) for k in sizes], np.int32)
    counted = contingency.Contingency(codes, sizes, 0.5, imaginary).terms(0b01101)
    monkeypatch.setattr(contingency, "_LARGEST_TABLE", 0)
    np.testing.assert_allclose(contingency.Contingency(codes, sizes, 0.5, imaginary).terms(0b01101), counted)


@pytest.mark.parametrize("options", [{}, {"score": "bdeu"}, {"method": "pc"}])
@pytest.mark.parametrize("share", [0, 0.15])
def test_a_mixed_structure_is_recovered(rows, options, share):
    net = learn_network(rows.mask(np.random.default_rng(0).random(rows.shape) < share), **options)
    assert set(net.dag.arcs) == set(COLLIDER.dag.arcs)
    assert net.report.learned_structure
    assert net.report.n_rows == 3000


def every_dag(names):
    pairs = list(itertools.combinations(names, 2))
    for choices in itertools.product(range(3), repeat=len(pairs)):
        try:
            yield DAG([pair[:: 3 - 2 * choice] for pair, choice in zip(pairs, choices, strict=True) if choice], names)
        except Error:
            continue


def test_the_search_reaches_the_best_of_all_dags():
    rows = models.sprinkler().sample(400, seed=3)
    sample = SearchRows(rows.to_numpy(np.int32).T.copy(), np.full(4, 2), np.empty((0, 400)), np.empty(0), np.empty(0))
    scores, names = FamilyScores.for_search(sample), list(rows)
    best = max(
        sum(scores.around(v, sum(1 << names.index(p) for p in dag.parents(name)))[-1] for v, name in enumerate(names))
        for dag in every_dag(names)
    )
    assert learn_network(rows, prior=None).report.scores["bic"] == pytest.approx(best)


def test_parents_that_only_matter_together_are_found():
    rng = np.random.default_rng(0)
    a, b, c = rng.integers(2, size=(3, 1000))
    net = learn_network({"A": a, "B": b, "C": c, "Y": a ^ b ^ (rng.random(1000) < 0.1)}, tiers=[["A", "B", "C"], ["Y"]])
    assert set(net.dag.arcs) == {("A", "Y"), ("B", "Y")}


def test_alarm_reaches_the_true_score(data):
    truth = load(data / "networks/discrete/alarm.bif.gz")
    rows = truth.sample(20_000, seed=5)
    net = learn_network(rows, prior=None)
    assert net.report.scores["bic"] >= fit(truth, rows).report.scores["bic"]
    assert net.dag.cpdag().distance(truth.dag.cpdag()) <= 5


@pytest.mark.parametrize("method", ["search", "pc"])
@given(models.generators)
@settings(max_examples=10)
def test_constraints_hold(rows, method, rng):
    order = [*rng.permutation(["A", "B", "C"]).tolist(), *rng.permutation(["X", "Y", "Z"]).tolist()]
    required = [(order[i], order[i + 1 + rng.integers(2)]) for i in (0, 3)]
    forbidden = [arc for arc in itertools.permutations(order, 2) if arc not in required and rng.random() < 0.3]
    tiers, limit = [order[:1], order[2:4], order[5:]], int(rng.integers(1, 3))
    dag = learn_network(rows, method=method, required=required, forbidden=forbidden, tiers=tiers, max_parents=limit).dag
    tier = {name: rank for rank, names in enumerate(tiers) for name in names}
    assert set(required) <= set(dag.arcs)
    assert not set(forbidden) & set(dag.arcs)
    assert all(tier.get(parent, 0) <= tier.get(child, 2) for parent, child in dag.arcs)
    assert max(len(dag.parents(name)) for name in order) <= limit


@given(models.generators)
def test_pc_with_true_answers_finds_the_true_class(rng):
    names = rng.permutation(list("ABCDEFG")).tolist()
    dag = DAG([pair for pair in itertools.combinations(sorted(names), 2) if rng.random() < 0.35], names)
    constraints = Constraints.of(dict.fromkeys(names, Discrete([0, 1])))

    def test(x, ys, given):
        return np.array([dag.d_separated([names[x]], [names[y]], [names[v] for v in given]) for y in ys], float)

    parents = [sum(1 << v for v in own) for own in pc_stable(test, constraints, 0.5, 5)]
    assert constraints.dag(parents, names).i_equivalent(dag)


def test_the_independence_test_is_g_squared():
    codes = np.random.default_rng(0).integers([[2], [3]], size=(2, 200), dtype=np.int32)
    test = LikelihoodRatio(SearchRows(codes, np.array([2, 3]), np.empty((0, 200)), np.empty(0), np.empty(0)))
    expected = stats.chi2_contingency(stats.contingency.crosstab(*codes).count, lambda_="log-likelihood")
    assert test(0, np.array([1]), ()) == pytest.approx([expected.pvalue])


def test_tests_at_once_are_each_on_the_rows_that_show_its_variables():
    rng = np.random.default_rng(0)
    codes = rng.integers([[2], [3], [2]], size=(3, 300), dtype=np.int32)
    values = rng.normal(size=(3, 300)) + 0.2 * codes
    codes[1, :40] = -1
    values[2, 20:90] = np.nan
    sample = SearchRows(codes, np.array([2, 3, 2]), values, np.ones(3), np.full(3, 1e-9))
    test = OnSeenRows(sample)
    for x, z in itertools.permutations(range(6), 2):
        ys = np.array([y for y in range(6) if y not in (x, z)])
        for y, found in zip(ys, test(x, ys, [z]), strict=True):
            three = sorted([x, y, z])
            alone = LikelihoodRatio(sample.select(three).take(np.flatnonzero(test.seen[three].all(axis=0))))
            assert [found] == pytest.approx(alone(three.index(x), np.array([three.index(y)]), [three.index(z)]))
    correlation = np.corrcoef(values[:2])[0, 1]
    assert test(3, np.array([4]), ()) == pytest.approx([stats.chi2.sf(-300 * math.log1p(-(correlation**2)), 1)])


def test_bootstrap_tells_real_arcs_and_their_directions(rows):
    strengths = arc_strengths(rows[["A", "B", "C", "X", "Y"]], 10)
    strong = strengths[strengths.strength > 0.8]
    assert set(zip(strong.parent, strong.child, strict=True)) == {("A", "C"), ("B", "C"), ("C", "X")}
    assert (strong.direction == 1).all()
    assert arc_strengths(rows[["A", "C"]], 3).to_numpy().tolist() == [["A", "C", 1.0, 0.5]]


def test_ties_do_not_depend_on_column_order_hashing_or_threads():
    rows = example("asia").sample(500, seed=0)
    expected = sorted(learn_network(rows).dag.arcs)
    assert sorted(learn_network(rows[rows.columns[::-1]]).dag.arcs) == expected
    code = "import cgpdg; print(sorted(cgpdg.learn_network(cgpdg.example('asia').sample(500, seed=0)).dag.arcs))"
    environment = os.environ | {"PYTHONHASHSEED": "7", "NUMBA_NUM_THREADS": "2"}
    assert subprocess.check_output([sys.executable, "-c", code], env=environment, text=True).strip() == str(expected)


@pytest.mark.parametrize("method", ["search", "pc"])
def test_a_search_that_is_held_back_says_so(rows, method, monkeypatch):
    monkeypatch.setattr(structural_em, "_AFFORDABLE", 0)
    monkeypatch.setattr(structural_em, "_SMALL", 0)
    with pytest.warns(Notice, match="held to 1"):
        net = learn_network(rows.mask(np.random.default_rng(0).random(rows.shape) < 0.1), method=method)
    assert max(len(net.dag.parents(name)) for name in net.variables) == 1


@pytest.mark.parametrize("method", ["search", "pc"])
@pytest.mark.filterwarnings("ignore::cgpdg.Notice")
def test_awkward_tables_give_usable_models(method):
    rng = np.random.default_rng(0)
    x = rng.normal(size=200)
    tables = [
        {"X": x},
        {"X": x, "Twice": 2 * x, "Sum": 3 * x + 1, "Spike": np.maximum(x, 0).round(1), "Same": [1] * 200},
        {f"X{i}": rng.normal(size=4) for i in range(12)},
        {"A": ["a", "b", None, None], "B": [None, None, 0.5, 1.7]},
    ]
    for table in map(pd.DataFrame, tables):
        assert np.isfinite(learn_network(table, method=method).log_prob(table)).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"required": [("A", "B"), ("B", "C"), ("C", "A")]}, "cycle.*->.*->.*->"),
        ({"required": [("A", "B")], "forbidden": [("A", "B")]}, "also forbidden"),
        ({"required": [("A", "B")], "tiers": [["B"], ["A"]]}, "later tier"),
        ({"required": [("A", "C"), ("B", "C")], "max_parents": 1}, "max_parents is 1"),
        ({"required": ("A", "B")}, "not an arc"),
        ({"forbidden": [("A", "Q")]}, "'Q' is not a variable"),
        ({"tiers": [["A"], ["A"]]}, "two tiers"),
        ({"score": "aic"}, "'bic', 'bdeu'"),
        ({"significance": 5}, "below 1"),
        ({"max_parent": 2}, "Did you mean 'max_parents'"),
    ],
)
def test_mistakes_are_named(rows, options, message):
    with pytest.raises(Error, match=message):
        learn_network(rows, **options)


@pytest.mark.parametrize("score", ["bic", "bdeu"])
def test_among_more_columns_than_rows_only_the_real_arc_is_found(score):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(20, 100))).add_prefix("x")
    rows["x1"] = rows["x0"] + 0.1 * rng.normal(size=20)
    assert [set(arc) for arc in learn_network(rows, score=score).dag.arcs] == [{"x0", "x1"}]
