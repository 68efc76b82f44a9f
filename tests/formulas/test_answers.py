"""Networks of formulas whose posteriors are known in closed form."""

import math

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import cgpdg
from cgpdg import Between, Categorical, Formula, Gaussian, Logistic, ModelError, Network, Poisson, Threshold

NORMAL = stats.norm
COIN = Categorical(["a", "b"], [0.3, 0.7])
GAMMAS = {"x": "Gamma(2, 1)", "z": "Gamma(3, 1)", "y": "x + z"}
RACE = {"x": "Exponential(1)", "z": "Exponential(2)"}
LOGS = {"x": "Lognormal(0, 1)", "z": "Lognormal(0, 1)"}


def network(nodes):
    return Network({name: Formula(node) if isinstance(node, str) else node for name, node in nodes.items()})


def two_roots(x):
    return np.where(x >= 1.5, 1, NORMAL.pdf(2.5) / (NORMAL.pdf(2.5) + NORMAL.pdf(0.5)))


def compound(x):
    counts = np.arange(1, 40)[:, None]
    return math.exp(-3) + (stats.poisson.pmf(counts, 3) * stats.gamma.cdf(x, counts)).sum(axis=0)


# The network, the evidence, the distribution function of x, and the log of the evidence.
KNOWN = {
    "coin": ({"x": "Uniform(0, 1)", "k": "Binomial(10, x)"}, {"k": 5}, stats.beta(6, 6).cdf, -math.log(11)),
    "rare heads": ({"x": "Beta(0.5, 0.5)", "k": "Binomial(1e6, x)"}, {"k": 3}, stats.beta(3.5, 1e6 - 2.5).cdf, None),
    "counts": ({"l": "Gamma(2, 300)", "x": "Poisson(l)"}, {}, stats.nbinom(2, 1 / 301).cdf, 0),
    "far count": (
        {"x": "Gamma(2, 3)", "k": "Poisson(x)"},
        {"k": 400},
        stats.gamma(402, scale=0.75).cdf,
        stats.nbinom(2, 0.25).logpmf(400),
    ),
    "atom": ({"g": Gaussian(1, 1), "x": "Max(0, g)"}, {}, NORMAL(1).cdf, 0),
    "seen atom": (
        {"x": Gaussian(1, 1), "y": "Max(0, x)"},
        {"y": 0},
        lambda x: NORMAL.cdf(x - 1) / NORMAL.cdf(-1),
        NORMAL.logcdf(-1),
    ),
    "roots": ({"x": Gaussian(1, 1), "y": "x^2"}, {"y": 2.25}, two_roots, math.log(NORMAL.pdf([0.5, 2.5]).sum() / 3)),
    "square": ({"x": "Normal(0, 1)^2"}, {}, stats.chi2(1).cdf, 0),
    "seen sum": (GAMMAS, {"y": 30}, stats.beta(2, 3, scale=30).cdf, stats.gamma(5).logpdf(30)),
    "interval": (
        {"x": "Gamma(2, 1) + Gamma(3, 1)"},
        {"x": Between(9)},
        lambda x: 1 - stats.gamma.sf(x, 5) / stats.gamma.sf(9, 5),
        stats.gamma.logsf(9, 5),
    ),
    "product": ({"x": "Lognormal(0, 1) * Lognormal(1, 0.5)"}, {}, stats.lognorm(1.25**0.5, scale=math.e).cdf, 0),
    "uniforms": ({"x": "Sum(Uniform(0, 1), Uniform(0, 1), Uniform(0, 1))"}, {}, stats.irwinhall(3).cdf, 0),
    "seen minimum": (
        RACE | {"y": "Min(x, z)"},
        {"y": 1},
        lambda x: 1 / 3 + 2 / 3 * stats.expon.cdf(x - 1),
        math.log(3) - 3,
    ),
    "comparison": (RACE | {"y": "x > z ? 1 : 0"}, {"y": 0}, stats.expon(scale=1 / 3).cdf, -math.log(3)),
    "conflict": (
        {"x": "Lognormal(0, 1)", "y": "Normal(Ln(x), 1)"},
        {"y": 24},
        stats.lognorm(0.5**0.5, scale=math.exp(12)).cdf,
        NORMAL.logpdf(24, scale=2**0.5),
    ),
    "thin ridge": (
        LOGS | {"y": "Ln(x * z) + Normal(0, 0.0001)"},
        {"y": 2},
        stats.lognorm(0.5**0.5, scale=math.e).cdf,
        NORMAL.logpdf(2, scale=2**0.5),
    ),
    "random std": ({"v": "Gamma(2, 0.5)", "x": "Normal(0, 1 / Sqrt(v))"}, {}, stats.t(4).cdf, 0),
    "floor": ({"x": "Floor(Exponential(0.5))"}, {}, lambda x: stats.expon.cdf(x + 1, scale=2), 0),
    "spike": (
        {"A": COIN, "w": "Choose(A, Normal(100, 0.001), Gamma(2, 1))", "x": "Abs(w)"},
        {},
        lambda x: 0.3 * NORMAL.cdf(x, 100, 0.001) + 0.7 * stats.gamma.cdf(x, 2),
        0,
    ),
    "compound": ({"n": "Poisson(3)", "x": "If(n = 0, 0, Gamma(n, 1))"}, {}, compound, 0),
    "random end": (
        {"x": "Exponential(1)", "y": "Uniform(0, x)"},
        {"y": 0.5},
        lambda x: 1 - special.exp1(x) / special.exp1(0.5),
        math.log(special.exp1(0.5)),
    ),
    "logistic": (
        {"x": "Uniform(-3, 3)", "b": Logistic([0, 1], [0, 0], {"x": [0, 2]}, ["x"])},
        {"b": 1},
        lambda x: (np.logaddexp(0, 2 * x) - np.logaddexp(0, -6)) / 6,
        math.log(0.5),
    ),
    "threshold": (
        RACE | {"b": Threshold([0, 1], [0], {"x": 1, "z": -1}, 0, ["x", "z"])},
        {"b": 0},
        stats.expon(scale=1 / 3).cdf,
        -math.log(3),
    ),
    "log link": (
        {"x": "Gamma(2, 1)", "l": "Ln(x)", "k": Poisson(3, {"l": 1}, ["l"])},
        {"k": 7},
        stats.gamma(9, scale=0.25).cdf,
        stats.nbinom(2, 0.25).logpmf(7),
    ),
    "tangle": (
        dict.fromkeys("abcde", "Lognormal(0, 0.3)") | {"s": "a*b + c*d + e*a + b*d + c*e", "x": "s * a*b*c*d*e / s"},
        {},
        stats.lognorm(0.3 * 5**0.5).cdf,
        0,
    ),
}


@pytest.mark.parametrize("name", KNOWN)
def test_the_error_is_no_more_than_is_said(name):
    nodes, given, cdf, log_evidence = KNOWN[name]
    posterior = network(nodes).query(given)
    points = posterior["x"].quantile(np.linspace(0.003, 0.997, 41))
    assert np.abs(posterior["x"].cdf(points) - cdf(points)).max() <= posterior.error + 1e-9 <= 1e-3
    assert log_evidence is None or posterior.log_evidence == pytest.approx(log_evidence, abs=2e-3)


def test_the_biased_coin_is_far_nearer_than_agenarisks():
    answer = network(KNOWN["coin"][0]).query({"k": 5})["x"]
    assert answer.mean == pytest.approx(0.5, abs=(0.5 - 0.498806) / 100)
    assert answer.variance == pytest.approx(1 / 52, abs=(0.020434 - 1 / 52) / 100)
    assert answer.pdf(0.3) == pytest.approx(stats.beta.pdf(0.3, 6, 6), rel=1e-3)


def test_a_smaller_tolerance_is_met_or_refused():
    nodes, given, cdf, _ = KNOWN["coin"]
    assert network(nodes).query(given, tolerance=1e-7)["x"].cdf(0.4) == pytest.approx(cdf(0.4), abs=1e-7)
    with pytest.raises(cgpdg.TooLargeError, match=r"Integrating over 'x' stopped at an error of .* larger tolerance"):
        network(nodes).query(given, tolerance=1e-14)


def test_atoms_stay_atoms():
    net = network({"mu": Gaussian(1, 0.3), "paid": "Min(4, Max(0, Lognormal(mu, 0.4) - 2))"})
    loss = stats.lognorm(0.5, scale=math.e)
    answer = net.query()["paid"]
    assert answer.atoms == pytest.approx({0: loss.cdf(2), 4: loss.sf(6)}, abs=1e-4)
    assert answer.quantile([0.1, 0.99]).tolist() == [0, 4]
    assert answer.pdf(0) == math.inf
    assert (net.sample(20_000, seed=0)["paid"] == 0).mean() == pytest.approx(loss.cdf(2), abs=0.01)
    with pytest.raises(cgpdg.ImpossibleEvidenceError):
        net.query({"paid": 5})


@pytest.mark.parametrize(
    "text",
    [
        "Max(0, Lognormal(m, Choose(A, 0.5, 1)) - 2)",
        "If(A = 'a', 0, Gamma(2, Exp(m)))",
        "Bernoulli(0.3 + 0.2 * A) * Weibull(m + 2, 2)",
        "Trim(3 - 2 * Beta(2, 1 + m^2), 1.5 + A / 2, 2.5)",
        "Choose(A, Poisson(3), Triangular(0, 1, 5)) / 2 + m",
        "Exp(Normal(m^2, 0.2 * A))",
    ],
)
def test_a_formula_of_seen_numbers_is_exact(text):
    """Integration over a parent that is all but certain is the check."""
    exact = network({"A": COIN, "m": Gaussian(0.5, 1), "y": text})
    cut = network({"A": COIN, "m": "0.5 * Binomial(1, 1)^2", "y": text})
    posterior = exact.query({"m": 0.5})
    rough = cut.query(tolerance=1e-6)["y"]
    points = np.linspace(-0.1, 6, 30)
    assert posterior.error == 0
    np.testing.assert_allclose(posterior["y"].cdf(points), rough.cdf(points), atol=1e-6)
    np.testing.assert_allclose(posterior["y"].quantile([0.1, 0.5, 0.9]), rough.quantile([0.1, 0.5, 0.9]), atol=1e-4)
    assert (posterior["y"].mean, posterior["y"].std) == pytest.approx((rough.mean, rough.std), rel=1e-4)
    cells = [*cut.sample(6, seed=0)["y"], Between(0, 2.1)]
    answers = exact.predict({"m": [0.5] * len(cells), "y": cells}, ["A"])
    others = cut.predict({"y": cells}, ["A"], tolerance=1e-6)
    assert answers.error == 0
    np.testing.assert_allclose(answers["A"].probabilities, others["A"].probabilities, atol=1e-6)
    np.testing.assert_allclose(answers.log_evidence - NORMAL.logpdf(0), others.log_evidence, atol=1e-5)


def test_a_point_mass_outweighs_a_density_only_where_it_is_possible():
    net = network({"A": COIN, "B": Categorical([0, 1], np.eye(2), ["A"]), "y": "If(A = 'a', 1, Exponential(2))"})
    assert net.query({"y": 1})["A"]["a"] == 1
    assert net.query({"y": 1, "B": 1}).log_evidence == pytest.approx(math.log(0.7 * 2) - 2)


def test_each_row_takes_its_own_way():
    net = network({"x": "Gamma(2, 1)", "g": Gaussian(0, 1, {"x": 1}, ["x"]), "k": "Poisson(x)"})
    rows = pd.DataFrame({"x": [2, None, 3, None], "k": [1, 4, None, -1]})
    with pytest.warns(cgpdg.Notice, match="impossible"):
        answers = net.predict(rows, ["g"])
    np.testing.assert_allclose(answers["g"].mean, [2, 3, 3, np.nan], atol=1e-3)
    np.testing.assert_allclose(answers["g"].cdf([2, 100, 3, 0]), [0.5, 1, 0.5, np.nan], atol=1e-9)
    np.testing.assert_allclose(net.impute(rows[:3]), [[2, 1], [3, 4], [3, 3]], atol=1e-3)
    filled = net.impute(rows[:3], random=True, seed=0)
    assert np.isfinite(net.log_prob(filled)).all()


def test_joints_and_modes():
    net = network(GAMMAS | {"A": COIN, "b": Threshold([0, 1], [[3], [6]], {"y": 1}, 0, ["A", "y"])})
    np.testing.assert_allclose(net.query().joint("x", "y").covariance, [[2, 2], [2, 5]], atol=5e-3)
    above = stats.gamma.sf([3, 6], 5)
    expected = np.array([0.3, 0.7])[:, None] * np.column_stack([1 - above, above])
    np.testing.assert_allclose(net.query().joint("A", "b").probabilities, expected, atol=1e-3)
    mode = net.most_probable({"b": 1})
    assert (mode["A"], mode["y"]) == ("a", pytest.approx(5 * stats.gamma.sf(3, 6) / above[0], abs=5e-3))


@pytest.mark.parametrize("name", ["coin", "seen atom", "roots", "seen sum", "interval", "seen minimum", "conflict"])
def test_draws_follow_the_posterior_and_keep_the_formulas(name):
    nodes, given, cdf, _ = KNOWN[name]
    net = network(nodes)
    rows = net.sample(10_000, given, seed=0)
    points = rows["x"].quantile(np.linspace(0.05, 0.95, 10), "lower").to_numpy()
    np.testing.assert_allclose((rows["x"].to_numpy() <= points[:, None]).mean(axis=1), cdf(points), atol=0.02)
    for child, formula in net.distributions.items():
        if isinstance(formula, Formula) and not formula.draws:
            np.testing.assert_allclose(formula.evaluate(rows), rows[child], rtol=1e-8)


def test_interventions_and_likelihood_weighting():
    net = network(GAMMAS | {"k": "Poisson(y)"})
    assert net.do({"x": Formula("Gamma(5, 1)")}).query()["y"].mean == pytest.approx(8, abs=1e-2)
    assert net.do({"y": 2}).query({"k": 1})["x"].mean == pytest.approx(2, abs=1e-3)
    assert cgpdg.likelihood_weighting(net, {"k": 3}, seed=0)["y"].mean == pytest.approx(4, abs=0.03)
    with pytest.raises(cgpdg.DataError, match="cannot hit one value of 'y'"):
        cgpdg.likelihood_weighting(net.do({"y": Formula("x * z")}), {"y": 3})


def test_negative_halves_are_rounded_away_from_zero():
    counts = np.arange(200)
    halves = (30 - counts) / 2
    truth = stats.poisson.pmf(counts, 30) @ (np.sign(halves) * np.ceil(np.abs(halves)))
    net = network({"K": "Poisson(30)", "Y": "Round((30 - K) / 2)"})
    assert net.query()["Y"].mean == pytest.approx(truth)


@pytest.mark.parametrize(("law", "reading", "mean"), [("Poisson(3)", 32, 31.960746), ("Exponential(1)", 50, 49.91)])
def test_a_second_explanation_far_out_in_a_tail(law, reading, mean):
    net = Network({
        "X": Formula(law),
        "Broken": Categorical([0, 1], [1, 1e-30]),
        "Reading": Gaussian(0, [0.3, 30], {"X": [1, 0]}, ["Broken", "X"]),
    })  # fmt: skip
    assert net.query({"Reading": reading})["X"].mean == pytest.approx(mean, abs=0.01)


def test_many_observations_of_a_curve():
    x = np.linspace(0, 1, 40)
    y = 1 + 2 * x + np.random.default_rng(0).normal(0, 0.3, len(x))
    curve = {f"y{i}": f"Normal(Ln(a) + Ln(b) * {value}, 0.3)" for i, value in enumerate(x)}
    posterior = network({"a": "Lognormal(0, 3)", "b": "Lognormal(0, 3)"} | curve).query(
        dict(zip(curve, y, strict=True))
    )
    design = np.column_stack([np.ones(len(x)), x])
    covariance = np.linalg.inv(design.T @ design / 0.09 + np.eye(2) / 9)
    slope = (covariance @ design.T @ y / 0.09)[1]
    assert posterior["b"].cdf(math.exp(slope + covariance[1, 1] ** 0.5)) == pytest.approx(NORMAL.cdf(1), abs=1e-3)


def test_a_long_sum_of_discrete_parents_is_exact():
    flips = {f"f{i}": Categorical([False, True], [0.7, 0.3]) for i in range(70)}
    net = network(flips | {"total": f"Sum({', '.join(flips)})"})
    posterior = net.query({"total": 14})
    assert posterior.error == 0
    assert (posterior["f3"][True], posterior.log_evidence) == pytest.approx((0.2, stats.binom.logpmf(14, 70, 0.3)))
    assert net.sample(2000, seed=0)["total"].mean() == pytest.approx(21, abs=0.3)


@pytest.mark.parametrize("ask", [Network.query, lambda net: net.sample(100), lambda net: net.query({"s": -1, "y": 0})])
def test_a_parameter_that_can_be_out_of_range_is_an_error(ask):
    with pytest.raises(ModelError, match=r"Variable 'y'.*character 5, with s = -.*Normal\(0, -.*\) needs a std"):
        ask(network({"s": Gaussian(1, 1), "y": "1 + Normal(0, s)"}))


def test_a_guarded_parameter_is_not():
    answer = network({"s": Gaussian(0, 1), "y": "2 * If(s > 0, Exponential(1 / s), 0)"}).query()["y"]
    assert (answer.atoms[0], answer.mean) == pytest.approx((0.5, 2 * NORMAL.pdf(0)), abs=1e-3)


def test_intervals_and_vague_states_in_a_table():
    net = network({"A": COIN, "x": "Gamma(2 + A, 1)", "y": "Exponential(x)"})
    vague = [cgpdg.Likelihood({"a": 1, "b": weight}) for weight in (0, 1, 1)]
    logs = net.log_prob({"A": vague, "y": [Between(1), Between(1), None]})
    np.testing.assert_allclose(np.exp(logs), [0.3 / 4, 0.3 / 4 + 0.7 / 8, 1], rtol=1e-3)


def test_information_is_integrated_over_a_few_cases():
    net = network({"x": "Lognormal(0, 1)", "y": "Normal(Ln(x), 1)"})
    assert cgpdg.rank_unobserved(net, "x")[0].bits == pytest.approx(0.5, abs=1e-2)


def test_the_far_tail_of_twenty_losses():
    losses = {f"loss{i}": "Gamma(0.7, 1)" for i in range(20)}
    answer = network(losses | {"paid": f"Min(50, Max(0, Sum({', '.join(losses)}) - 10))"}).query()["paid"]
    assert answer.quantile(0.995) == pytest.approx(stats.gamma.ppf(0.995, 14) - 10, rel=1e-3)
    assert answer.atoms[0] == pytest.approx(stats.gamma.cdf(10, 14), abs=1e-3)


@pytest.mark.parametrize(("text", "given"), [("Ln(a)", {}), ("Sqrt(a) + 1", {}), ("Ln(a)", {"a": -1, "k": 1})])
def test_a_function_that_can_lack_a_value_is_an_error(text, given):
    with pytest.raises(ModelError, match=r"Variable 'x'.*with a = -.*is not a finite number"):
        network({"a": "Normal(0, 1)", "x": text, "u": "Uniform(0, 1)", "k": "Bernoulli(u)"}).query(given)


@pytest.mark.parametrize("window", ["Abs(x - 1.2345) < 0.003", "(x - 1.2345)^2 < 0.000009"])
def test_a_window_that_is_far_narrower_than_a_cell_is_found(window):
    posterior = network({"x": "Normal(0, 1)", "y": f"Bernoulli(If({window}, 0.9, 0.001))"}).query({"y": 1})
    evidence = 0.001 + 0.899 * (NORMAL.cdf(1.2375) - NORMAL.cdf(1.2315))
    assert posterior["x"].cdf(1) == pytest.approx(0.001 * NORMAL.cdf(1) / evidence, abs=1e-3)


def test_two_functions_of_the_same_numbers_when_one_is_seen():
    net = network(GAMMAS | {"ratio": "x / z"})
    ratio = net.query({"y": 4})["ratio"]
    assert ratio.cdf([0.3, 2]) == pytest.approx(stats.betaprime.cdf([0.3, 2], 2, 3), abs=1e-3)
    assert ratio.mean == pytest.approx(1, abs=1e-3)
    assert net.query({"ratio": 2})["y"].cdf(4) == pytest.approx(stats.gamma.cdf(4, 5), abs=1e-3)


def test_a_seen_ratio_whose_divisor_may_be_zero():
    posterior = network({"x": "Normal(1, 1)", "z": "Normal(1, 1)", "y": "100 * z / x"}).query({"y": 200})
    x = np.linspace(-8, 8, 16001)
    density = NORMAL.pdf(x, 1) * NORMAL.pdf(2 * x, 1) * np.abs(x) / 100
    assert posterior["x"].cdf(0) == pytest.approx(density[x < 0].sum() / density.sum(), abs=1e-3)
    assert posterior.log_evidence == pytest.approx(math.log(np.trapezoid(density, x)), abs=2e-3)


@pytest.mark.parametrize(
    ("given", "expected"),
    [({"k": "b"}, [0, 1, 0]), ({"k": cgpdg.OneOf("a", "c")}, [2 / 7, 0, 5 / 7]), ({}, [0.2, 0.3, 0.5])],
)
def test_a_simulation_answers_for_each_state_even_one_that_it_never_drew(given, expected, monkeypatch):
    monkeypatch.setattr("cgpdg.network.formulas.refinement.Refinement.rounds", lambda _: iter(()))
    net = network(
        {"k": Categorical(list("abc"), [0.2, 0.3, 0.5]), "x": "Uniform(0, 1)", "y": "Normal(x * x, 1 + 0 * k)"}
    )
    posterior = net.query(given | {"y": 0.4}, tolerance=1e-3)
    assert posterior["k"].probabilities == pytest.approx(expected, abs=1e-3)
