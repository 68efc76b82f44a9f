"""Networks with Logistic, Threshold and Poisson nodes, against published values and a dense quadrature."""

import math
import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

import cgpdg
from cgpdg import (
    HMM,
    Between,
    Categorical,
    DataError,
    FileError,
    Gaussian,
    ImpossibleEvidenceError,
    Logistic,
    ModelError,
    Network,
    Notice,
    Poisson,
    Threshold,
    TooLargeError,
)
from tests import hybrids
from tests.hybrids import Grid, crop

CROP = [
    ("logistic", 1, [0.3500369894, 1.05672829e-4, 4.274598634, 1.480558590, 5.363229047]),
    ("logistic", 0, [0.6499630106, 0.4615078177, 10.006311524, 23.089674012, 4.804383326]),
    ("probit", 1, [0.3500000012, 3.3274e-9, 4.078682282, 1.151173690, 5.460658876]),
    ("probit", 0, [0.6499999988, 0.4615384606, 10.111478782, 22.026630880, 4.751952912]),
]
BANDS = Network({"BMI": Gaussian(24, 4), "band": Threshold(["low", "mid", "high"], [18, 25], {"BMI": 1}, 0, ["BMI"])})
CLAIMS = Network({
    "risk": Categorical(["low", "high"], [0.8, 0.2]),
    "claims": Poisson([1, 4], parents=["risk"]),
    "cost": Gaussian(0, 2, {"claims": 3}, ["claims"]),
    "renews": Logistic(["no", "yes"], [0, 2], {"claims": [0, -0.5]}, ["claims"]),
})  # fmt: skip


def problem(seed):
    rng = np.random.default_rng(seed)
    net = hybrids.network(rng, int(rng.integers(1, 4)), 3)
    return net, hybrids.evidence(rng, net, unlikely=seed % 2)


@pytest.mark.parametrize(("link", "buy", "expected"), CROP)
def test_the_crop_table(link, buy, expected):
    posterior = crop(link).query({"B": buy}, tolerance=1e-6)
    price = posterior["P"]
    found = [math.exp(posterior.log_evidence), posterior["S"][1], price.mean, price.variance, posterior["C"].mean]
    assert_allclose(found, expected, rtol=0, atol=1e-6)
    assert posterior["S"][1] == pytest.approx(expected[1], rel=1e-4)
    assert posterior.error == 0 if link == "probit" else 0 < posterior.error <= 1e-6


@pytest.mark.parametrize("seed", range(16))
def test_random_networks(seed):
    net, case = problem(seed)
    posterior = net.query(case, tolerance=1e-4)
    grid = Grid(net, case, order=4 + 3 * (seed % 2))
    assert hybrids.largest_error(posterior, grid) <= 1e-4
    assert posterior.error <= 1e-4
    assert posterior.log_evidence == pytest.approx(grid.log_evidence, abs=3e-4)
    continuous = [name for name in net.variables if name not in grid.discrete]
    joint = posterior.joint(*continuous, *grid.discrete[-2:])
    means, covariance = grid.moments(*continuous)
    assert_allclose(joint.probabilities, grid.probabilities(*grid.discrete[-2:]), atol=1e-4)
    assert_allclose(joint.mean, means, atol=1e-3)
    assert_allclose(joint.covariance, covariance, atol=1e-3)
    best = net.most_probable(case)
    assert {name: best[name] for name in grid.discrete} == grid.configurations[grid.weights.argmax()]
    draws = net.sample(3000, case, seed=seed)
    for name in grid.discrete:
        assert_allclose([(draws[name] == s).mean() for s in posterior[name]], grid.probabilities(name), atol=0.035)
    assert (np.abs(draws[continuous].mean() - means) <= 0.08 * np.sqrt(np.abs(covariance.diagonal())) + 1e-9).all()


@pytest.mark.parametrize("seed", range(4))
def test_each_row_of_a_table_gets_the_answer_to_its_own_query(seed):
    rng = np.random.default_rng(seed)
    net = hybrids.network(rng, 2, 4)
    cases = [hybrids.evidence(rng, net, unlikely=i % 2) for i in range(4)] + [
        {},
        net.sample(1, seed=0).iloc[0].to_dict(),
    ]
    rows = pd.DataFrame(cases)
    predictions = net.predict(rows, tolerance=1e-4)
    assert_allclose(net.log_prob(rows), predictions.log_evidence, atol=2e-3)
    for name, answer in predictions.items():
        own = [net.query(case, tolerance=1e-4)[name] for case in cases]
        if isinstance(answer, cgpdg.DiscreteAnswer):
            assert_allclose(answer.probabilities, [one.probabilities for one in own], atol=2e-4)
        else:
            assert_allclose(answer.mean, [one.mean for one in own], atol=1e-3)
            assert_allclose(answer.cdf(0.5), [one.cdf(0.5) for one in own], atol=2e-4)


def test_seen_parents_are_exact():
    rows = pd.DataFrame({"P": [3.0, 6.0, 14.0], "B": [1, None, 0]})
    predictions = crop().predict(rows)
    chance = special.expit(5 - rows["P"])
    density = stats.norm([5, 15], math.sqrt(2)).pdf(rows[["P"]]) @ [0.7, 0.3]
    assert predictions.error == 0
    assert_allclose(predictions["B"][1], [1, chance[1], 0], rtol=1e-13)
    assert_allclose(np.exp(predictions.log_evidence), density * [chance[0], 1, 1 - chance[2]], rtol=1e-12)


def test_a_threshold_is_exact_and_closed_on_the_left():
    prior = BANDS.query()
    assert_allclose(prior["band"].probabilities, np.diff(stats.norm(24, 4).cdf([-np.inf, 18, 25, np.inf])), rtol=1e-12)
    posterior = BANDS.query({"band": "mid", "BMI": Between(20)})
    assert posterior["BMI"].cdf(22) == pytest.approx(stats.truncnorm(-1, 0.25, 24, 4).cdf(22), rel=1e-12)
    assert prior.error == posterior.error == 0
    assert BANDS.query({"BMI": 25})["band"]["high"] == BANDS.do({"BMI": 25}).query()["band"]["high"] == 1
    for case in ({"BMI": 25, "band": "mid"}, {"BMI": Between(26), "band": "mid"}):
        with pytest.raises(ImpossibleEvidenceError):
            BANDS.query(case)
    with pytest.warns(Notice, match="impossible"):
        predictions = BANDS.predict({"BMI": [30, None], "band": ["low", "low"]})
    assert_allclose(predictions["BMI"].quantile(1), [np.nan, 18])


@pytest.mark.parametrize(("weight", "intercept"), [(50, 0), (1e4, -3e4), (3, -60), (1e-9, 2)])
def test_steep_far_and_flat_logistics(weight, intercept):
    net = Network({"X": Gaussian(0, 1), "D": Logistic([0, 1], [0, intercept], {"X": [0, weight]}, ["X"])})
    x = np.linspace(-10, 12, 1_000_001)
    density = stats.norm.pdf(x) * special.expit(intercept + weight * x)
    posterior = net.query({"D": 1}, tolerance=1e-4)
    assert posterior.log_evidence == pytest.approx(math.log(np.trapezoid(density, x)), abs=1e-4)
    assert posterior["X"].mean == pytest.approx(x @ density / density.sum(), abs=1e-4)
    assert net.query()["D"][1] == pytest.approx(np.trapezoid(density, x), abs=1e-3)


def test_a_density_and_its_quantiles_agree_with_the_cdf():
    posterior = crop().query({"B": 0}, tolerance=1e-6)
    for answer in (posterior["P"], posterior["C"]):
        low, high = answer.quantile([0.1, 0.5])
        assert_allclose(answer.cdf([low, high]), [0.1, 0.5], atol=1e-6)
        assert integrate.fixed_quad(answer.pdf, low, high, n=30)[0] == pytest.approx(0.4, abs=1e-6)
        assert answer.quantile([0, 1]).tolist() == [-np.inf, np.inf]
        assert answer.cdf([-np.inf, np.inf]).tolist() == [0, 1]


def test_many_items_that_measure_one_ability():
    difficulty = np.linspace(-2, 2, 60)
    items = {f"q{i}": Logistic([0, 1], [0, -d], {"a": [0, 1.5]}, ["a"]) for i, d in enumerate(difficulty)}
    net = Network({"a": Gaussian(0, 1)} | items)
    rng = np.random.default_rng(0)
    rows = net.sample(5, seed=0).drop(columns="a").astype(float).mask(rng.random((5, 60)) < 0.4)
    a = np.linspace(-8, 8, 801)
    right = special.expit(1.5 * a - difficulty[:, None])
    weights = stats.norm.pdf(a) * np.exp((rows == 1).values @ np.log(right) + (rows == 0).values @ np.log1p(-right))
    weights /= weights.sum(axis=1, keepdims=True)
    predictions = net.predict(rows)
    assert_allclose(predictions["a"].mean, weights @ a, atol=1e-3)
    assert_allclose(predictions["q7"][1], rows["q7"].fillna(pd.Series(weights @ right[7])), atol=1e-3)


def test_a_count_whose_parent_is_not_seen():
    net = Network({"X": Gaussian(1, 0.5), "N": Poisson(200, {"X": 1}, ["X"])})
    count = net.query(tolerance=1e-5)["N"]
    mean = stats.lognorm(0.5, scale=200 * math.e)
    assert (count.mean, count.variance) == pytest.approx((mean.mean(), mean.mean() + mean.var()))
    x = np.linspace(-3, 5, 8001)
    weights = stats.norm(1, 0.5).pdf(x) * 0.001
    assert count.pdf([500, 500.5]).tolist() == pytest.approx(
        [weights @ stats.poisson.pmf(500, 200 * np.exp(x)), 0], rel=1e-3
    )
    high = count.quantile(0.95)
    assert weights @ special.pdtr(high - 1, 200 * np.exp(x)) < 0.95 <= weights @ special.pdtr(high, 200 * np.exp(x))
    assert net.query({"N": 1_000_000})["X"].mean == pytest.approx(math.log(5000), abs=1e-3)
    for wrong in (-1, 2.5):
        with pytest.raises(ImpossibleEvidenceError):
            net.query({"N": wrong})


@pytest.mark.parametrize("case", [{}, {"cost": 7}, {"cost": 90, "renews": "yes"}, {"claims": Between(2.5), "cost": 5}])
def test_a_count_with_children_is_summed_over(case):
    n = np.arange(80)
    joint = np.array([[0.8], [0.2]]) * stats.poisson([[1], [4]]).pmf(n)
    joint *= stats.norm(3 * n, 2).pdf(case["cost"]) if "cost" in case else 1
    joint *= special.expit(2 - 0.5 * n) if "renews" in case else 1
    joint *= n >= 3 * ("claims" in case)
    posterior = CLAIMS.query(case, tolerance=1e-7)
    assert posterior.log_evidence == pytest.approx(math.log(joint.sum()), abs=1e-7)
    joint /= joint.sum()
    counts = joint.sum(axis=0)
    assert_allclose(posterior["risk"].probabilities, joint.sum(axis=1), atol=1e-7)
    assert_allclose(posterior["claims"].cdf(n[:40]), counts.cumsum()[:40], atol=1e-7)
    assert_allclose(posterior["claims"].pdf(n[:40]), counts[:40], atol=1e-7)
    assert posterior["claims"].quantile(0.6) == counts.cumsum().searchsorted(0.6)
    variance = counts @ n**2 - (counts @ n) ** 2
    assert posterior.joint("claims", "cost").covariance[0] == pytest.approx(
        [variance, 3 * variance * (not case)], abs=1e-6
    )
    assert CLAIMS.sample(4000, case, seed=0)["claims"].mean() == pytest.approx(counts @ n, abs=0.1)
    if not case:
        assert posterior["cost"].cdf(4) == pytest.approx(counts @ stats.norm(3 * n, 2).cdf(4), abs=1e-7)


def test_a_count_beside_a_rounded_column_is_still_a_count():
    net = Network({"age": Gaussian(40, 10, support=cgpdg.Continuous(18, 90, 1)), "n": Poisson(0.3)})
    assert net.query({"age": 30})["n"].mean == 0.3
    assert net.query({"n": 0}).log_evidence == pytest.approx(-0.3)
    assert net.sample(5000, seed=0)["n"].mean() == pytest.approx(0.3, abs=0.03)


def test_an_unrolled_chain_of_counts():
    hmm = HMM([0, 1], [0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]], {"n": Poisson([1, 6])})
    counts = [0, 2, None, 7, 5] * 8
    net = hmm.unroll(40)
    given = {f"n[{t}]": count for t, count in enumerate(counts)}
    posterior = net.query(given)
    assert posterior.error == 0
    assert_allclose([posterior[f"state[{t}]"][1] for t in range(40)], hmm.smooth({"n": counts})[1], rtol=1e-10)
    best = net.most_probable(given)
    assert [best[f"state[{t}]"] for t in range(40)] == hmm.decode({"n": counts}).path.tolist()


def test_imputing():
    rows = pd.DataFrame({"S": [0, None, 0], "C": [5.0, None, 4.0], "P": [None, None, 3.0], "B": [1, 0, None]})
    filled = crop().impute(rows)
    assert filled.iloc[1].tolist() == pytest.approx([0, 4.804383326, 10.006311524, 0], abs=1e-3)
    assert filled["B"].tolist() == [1, 0, 1]
    assert crop().impute(rows, joint=True)["P"][1] == pytest.approx(crop().query({"S": 0, "B": 0})["P"].mean, abs=1e-3)
    drawn = crop().impute(pd.concat([rows] * 2000), random=True, seed=0)
    assert drawn.loc[1, "P"].mean() == pytest.approx(10.006, abs=0.35)
    assert drawn.loc[2, "B"].mean() == pytest.approx(special.expit(2), abs=0.03)
    assert drawn.loc[0, "B"].eq(1).all()
    assert CLAIMS.impute({"claims": [None, 1], "cost": [12.0, None]})["claims"] == [4, 1]
    assert BANDS.impute({"BMI": [None], "band": ["high"]})["BMI"][0] > 25


def test_dask_takes_the_tolerance():
    rows = pd.DataFrame({"C": np.linspace(3, 7, 6), "B": [0, 1] * 3})
    lazy = crop().predict(dd.from_pandas(rows, 2), ["P"], tolerance=1e-9).compute(scheduler="synchronous")
    assert_allclose(lazy["P"], crop().predict(rows, ["P"], tolerance=1e-9)["P"].mean, atol=1e-8)


def test_likelihood_weighting_and_explanations():
    estimate = cgpdg.likelihood_weighting(crop(), {"B": 0}, seed=0)
    assert abs(estimate["S"][1] - 0.4615078177) < 4 * estimate.standard_error("S")[1]
    assert estimate.log_evidence == pytest.approx(math.log(0.6499630106), abs=0.01)
    chance = crop().query()["B"].probabilities
    given = [crop().query({"S": s})["B"].probabilities for s in (0, 1)]
    bits = stats.entropy(chance, base=2) - np.dot([0.7, 0.3], stats.entropy(given, base=2, axis=1))
    ranked = cgpdg.rank_unobserved(crop(), "B")
    assert [name for name, _ in ranked] == ["P", "S", "C"]
    assert ranked[1][1] == pytest.approx(bits, abs=1e-3)
    assert len(cgpdg.rank_evidence(crop(), "P", {"B": 1, "C": 4})) == 2


def test_saving_pickling_and_interventions(tmp_path):
    net = Network({**crop().distributions, **BANDS.distributions, "N": Poisson([1, 2], {"C": 0.1}, ["S", "C"])})
    case = {"B": 1, "N": 3, "band": "low"}
    expected = net.query(case)["C"].mean
    cgpdg.save(net, tmp_path / "net.json")
    for twin in (cgpdg.load(tmp_path / "net.json"), pickle.loads(pickle.dumps(net))):
        assert twin.query(case)["C"].mean == expected
    assert net.do({"P": 4}).query()["B"][1] == pytest.approx(special.expit(1))
    assert net.do({"B": 1}).query()["P"].mean == pytest.approx(8)
    for suffix in (".bif", ".net", ".xdsl"):
        with pytest.raises(FileError, match="cannot hold.*json"):
            cgpdg.save(net, tmp_path / f"net{suffix}")
    with pytest.raises(ModelError, match="'B' has a Logistic"):
        net.compile()


@pytest.mark.parametrize("tolerance", [0, -1, 1, math.nan, "0.1", None])
def test_what_is_not_a_tolerance(tolerance):
    with pytest.raises(DataError, match="tolerance"):
        crop().query(tolerance=tolerance)


def test_what_is_out_of_reach_is_refused():
    with pytest.raises(TooLargeError, match="over 'P'|over 'C'.*larger tolerance"):
        crop().query({"B": 1}, tolerance=1e-17)
    links = {f"d{i}": Logistic([0, 1], [[0, 1], [0, -1]], {"x": [0, 1]}, [f"d{i - 1}", "x"]) for i in range(1, 14)}
    net = Network({"x": Gaussian(0, 1), "d0": Categorical([0, 1], [0.5, 0.5])} | links)
    with pytest.raises(TooLargeError, match="configurations.*likelihood_weighting"):
        net.query({"d13": 1})
    assert net.query({"x": 0.5, "d13": 1}).error == 0
    prior = net.query()
    assert prior["d1"][1] == pytest.approx(0.5, abs=1e-3)
    with pytest.raises(TooLargeError):
        prior["d13"]
    with pytest.raises(DataError, match="count 'n' passes"):
        Network({"x": Gaussian(0, 30), "n": Poisson(1, {"x": 1}, ["x"])}).query()


def test_a_dozen_dimensions():
    net = Network({
        "mu": Gaussian(0, 1),
        "u": Gaussian(0, 1, {"mu": 1}, ["mu"]),
        "d": Logistic([0, 1], [0, 0], {"u": [0, 1]}, ["u"]),
    }).replicate(["u", "d"], 12)  # fmt: skip
    posterior = net.query({f"d[{i}]": i < 9 for i in range(12)})
    x, weights = special.roots_hermitenorm(80)
    weights /= weights.sum()
    chance = special.expit(x[:, None] + x) @ weights
    masses = weights * chance**9 * (1 - chance) ** 3
    assert abs(posterior.log_evidence - math.log(masses.sum())) <= posterior.error <= 1e-3
    assert posterior["mu"].mean == pytest.approx(x @ masses / masses.sum(), abs=1e-3)


def test_a_sum_over_a_count_reaches_a_rare_regime_far_from_the_rest():
    net = Network(
        {
            "Season": Categorical(["calm", "outbreak"], [0.998, 0.002]),
            "Cases": Poisson([2, 300], parents=["Season"]),
            "Alarm": Logistic(["no", "yes"], [0, -5], {"Cases": [0, 0.05]}, ["Cases"]),
        }
    )
    counts = np.arange(900)
    alarms = stats.poisson.pmf(counts, [[2], [300]]) @ special.expit(0.05 * counts - 5) * [0.998, 0.002]
    assert net.query()["Alarm"]["yes"] == pytest.approx(alarms.sum(), abs=1e-6)
    assert net.query({"Alarm": "yes"})["Season"]["outbreak"] == pytest.approx(alarms[1] / alarms.sum(), abs=1e-6)


def test_a_sum_over_a_count_finds_a_second_explanation_of_rare_evidence():
    net = Network(
        {
            "Count": Poisson(3),
            "Broken": Categorical(["no", "yes"], [1 - 1e-12, 1e-12]),
            "Reading": Gaussian(0, [0.3, 10], {"Count": [1, 0]}, ["Broken", "Count"]),
        }
    )
    counts = np.arange(100)
    weights = stats.poisson.pmf(counts, 3) * (stats.norm.pdf(24, counts, 0.3) + 1e-12 * stats.norm.pdf(24, 0, 10))
    assert net.query({"Reading": 24})["Count"].mean == pytest.approx(counts @ weights / weights.sum())


def _total_or_noise(names, chance):
    total = Gaussian(0, [0.3, 10], {name: [name == "A", 0] for name in names}, ["Broken", *names])
    return Network(
        dict.fromkeys(names, Poisson(3)) | {"Broken": Categorical([0, 1], [1 - chance, chance]), "Reading": total}
    )


@pytest.mark.parametrize("names", ["ABC", "CBA"])
def test_several_unseen_counts_find_a_second_explanation(names):
    counts = np.arange(100)
    weights = stats.poisson.pmf(counts, 3) * (stats.norm.pdf(24, counts, 0.3) + 1e-12 * stats.norm.pdf(24, 0, 10))
    posterior = _total_or_noise(names, 1e-12).query({"Reading": 24})
    assert posterior["A"].mean == pytest.approx(counts @ weights / weights.sum())


def test_counts_too_many_to_seek_a_second_explanation_are_refused():
    with pytest.raises(TooLargeError, match="Observe some of them"):
        _total_or_noise("ABCD", 1e-12).query({"Reading": 24})


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_a_second_explanation_in_the_long_tail_of_an_uncertain_rate(unit):
    net = Network({
        "X": Gaussian(0, 1),
        "Count": Poisson(3, {"X": 1}, ["X"]),
        "Scale": Categorical(["ones", "hundreds"], [0.999, 0.001]),
        "Reading": Gaussian(0, unit, {"Count": [unit, 100 * unit]}, ["Scale", "Count"]),
    })  # fmt: skip
    x = np.linspace(-8, 8, 2001)
    counts = np.arange(200)
    prior = stats.poisson.pmf(counts[:, None], 3 * np.exp(x)) @ stats.norm.pdf(x)
    weights = [0.999, 0.001] * (prior @ stats.norm.pdf(100, np.outer(counts, [1, 100])))
    assert_allclose(net.query({"Reading": 100 * unit})["Scale"].probabilities, weights / weights.sum(), atol=1e-3)


def test_an_exact_reading_far_from_a_large_rate_is_possible():
    net = Network({"Count": Poisson(10_000), "Reading": Gaussian(0, 0, {"Count": 1}, ["Count"])})
    assert net.query({"Reading": 11_000}).log_evidence == pytest.approx(stats.poisson.logpmf(11_000, 10_000))


def test_rows_that_each_lack_another_count():
    counts = dict.fromkeys("ABCDEF", Poisson(3))
    net = Network(counts | {"Total": Gaussian(0, 0, dict.fromkeys(counts, 1), list(counts))})
    rows = pd.DataFrame(np.where(np.eye(6), np.nan, 2.0), columns=list(counts)).assign(Total=15)
    assert_allclose(net.impute(rows)[list(counts)], 2 + 3 * np.eye(6))


def test_evidence_may_press_hard_against_a_sharp_threshold():
    net = Network(
        {
            "X": Gaussian(0, 2),
            "Sign": Threshold(["below", "above"], [0], {"X": 1}, 0.02, ["X"]),
            "Count": Poisson(1, {"X": 1}, ["X"]),
        }
    )
    x = np.linspace(-0.5, 1, 3001)
    logs = stats.norm.logpdf(x, 0, 2) + special.log_ndtr(-x / 0.02) + stats.poisson.logpmf(700, np.exp(x))
    posterior = net.query({"Sign": "below", "Count": 700})
    assert posterior["X"].mean == pytest.approx(x @ special.softmax(logs), abs=1e-4)


def test_four_unseen_counts_fit_in_one_sum():
    counts = dict.fromkeys("ABCD", Poisson(3))
    net = Network(counts | {"Total": Gaussian(0, 1, dict.fromkeys(counts, 1), list(counts))})
    totals = np.arange(60)
    weights = stats.poisson.pmf(totals, 12) * stats.norm.pdf(9, totals)
    assert net.query({"Total": 9})["A"].mean == pytest.approx(totals @ weights / weights.sum() / 4)
