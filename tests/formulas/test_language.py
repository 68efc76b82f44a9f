"""The parser, the functions and the laws of formulas."""

import math
import pickle

import numpy as np
import pytest
from scipy import stats

import cgpdg
from cgpdg import Categorical, Gaussian, ModelError, Network
from cgpdg.distributions import Formula
from cgpdg.distributions.expressions.laws import LAWS

PARENTS = {
    "x": Gaussian(0, 1),
    "body mass": Gaussian(0, 1),
    "A": Categorical(["a", "b", "c"], [0.2, 0.3, 0.5]),
    "N": Categorical([1, 2, 5], [0.2, 0.3, 0.5]),
}


def checked(text):
    return Network(PARENTS | {"Y": Formula(text)}).distributions["Y"]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("2*2+x/3-2+1", 4),
        ("2*(2+x)/(3-2)+1", 11),
        ("x - -1 - 2 - 3", -1),
        ("12/x/2", 2),
        ("2*x^2 + 2^-1 + x**2", 27.5),
        ("-(x^2) + (-x)^2", 0),
        ("(x>2) + (x<2) + (x>=3) + (x<=3) + (x<>3) + (x=3) + (x==3) + (x!=3)", 5),
        ("x<2 ? 1 : x<4 ? 2 : 3", 2),
        ("1 + 1 = 2 ? 5 : 3", 5),
        ('If(A="b", 1, 2) + 10 * ("c"<>A)', 11),
        ("Choose(A, 5, x, 7)", 3),
        ("Switch(A, 'a', 5, 'c', 6, 7) + Switch(x, 1, 10, 3, 20)", 27),
        ("N * 10 + (N = 5) + (N = '5')", 52),
        ("max(1, x, 2) + MIN(x, -1) + Sum(1, 2, x) + SumSq(1, 2) + Trim(x, 0, 2)", 15),
        ("Round(2.5) + Round(-0.5) + Truncate(-1.7) + Floor(-1.2) + Ceil(1.2) + Mod(7, x)", 2),
        ("Round(1e15 + x) - 1e15", 3),
        ("Ln(Exp(x)) + Log(8, 2) + Log10(100) + Log2(4) + Sqrt(Abs(-4)) + Cos(Pi())", 11),
        ("And(1, 2, x) + Or(0, 0) + Xor(0, 1, 2, -3) + Not(0) + Fact(x) + Combin(5, 2)", 19),
        ("If(x < 0, Ln(-x), 1e1) + `body mass`", 10.5),
    ],
)
def test_values(text, value):
    assert checked(text).evaluate({"x": 3.0, "A": 1, "N": 2, "body mass": 0.5}) == pytest.approx(value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 + Lognorml(0, 1)", "character 5: 'Lognorml' is not a function. Did you mean 'Lognormal'"),
        ("2 * X", "Variable 'Y', formula '2 . X', character 5: 'X' is not a variable. Did you mean 'x'"),
        ("__import__('os')", "character 1: '__import__' is not a function"),
        ("x.real", "character 2: there is '.' where an operator"),
        ("Max(x, 1", "character 9: the formula ends where ',' or '.' should be"),
        ("", "character 1: the formula ends"),
        ("Normal(x)", r"Normal\(mean, std\) has 1 arguments. Give it 2"),
        ("Exp(-x^2)", r"character 5.*-\(x\^2\)"),
        ("2^x^2", "two ways"),
        ("0 < x < 1", "Write And"),
        ('A = "d"', "character 5: Parent 'A': 'd' is not a state"),
        ('x = "a"', "'x' is continuous"),
        ('"a" + 1', "not a number"),
        ("Choose(A, 1, x^2)", "with A = 'c': Choose has no value for 2"),
        ("Gamma(Choose(A, 1, 0, 1), 2)", r"character 1, with A = 'b': Gamma\(0, 2\) needs both above 0"),
        ("Normal(x, 2 - N)", r"with N = 5: Normal\(0, -3\) needs a std"),
        ("Bernoulli(N / 4) * x", r"with N = 5: Bernoulli\(1.25\)"),
        ("Ln(A) + x", r"with A = 'a': Ln\(0\) is not a finite number"),
        ("1e999", "too large"),
        ("(" * 200 + "1" + ")" * 200, "nest more than 100"),
        ("x" + "*x" * 200, "nest more than 100"),
    ],
)
def test_errors_name_their_place(text, message):
    with pytest.raises(ModelError, match=message):
        checked(text)


def test_a_branch_that_is_not_chosen_may_be_out_of_range():
    drawn = checked("If(A = 0, 0, Gamma(A, 1))").draw_given({"A": np.arange(3)}, 3, np.random.default_rng(0))
    assert drawn[0] == 0
    assert (drawn[1:] > 0).all()


def test_a_continuous_parent_out_of_range_is_named():
    with pytest.raises(ModelError, match=r"with x = -2: Exponential\(-2\) needs a rate above 0"):
        checked("Exponential(x)").draw_given({"x": np.array([1.0, -2.0])}, 2, np.random.default_rng(0))


@pytest.mark.parametrize(
    ("law", "parameters", "truth"),
    [
        ("Normal", (1, 2), stats.norm(1, 2)),
        ("Lognormal", (1, 0.5), stats.lognorm(0.5, scale=math.e)),
        ("TruncNormal", (1, 2, 0, 4), stats.truncnorm(-0.5, 1.5, 1, 2)),
        ("Uniform", (1, 4), stats.uniform(1, 3)),
        ("Triangular", (1, 2, 5), stats.triang(0.25, 1, 4)),
        ("Triangular", (1, 1, 5), stats.triang(0, 1, 4)),
        ("Beta", (2, 5), stats.beta(2, 5)),
        ("Gamma", (2, 3), stats.gamma(2, scale=3)),
        ("Weibull", (2, 3), stats.weibull_min(3, scale=2)),
        ("Exponential", (2,), stats.expon(scale=0.5)),
        ("Bernoulli", (0.2,), stats.bernoulli(0.2)),
        ("Binomial", (10, 0.3), stats.binom(10, 0.3)),
        ("Poisson", (4.5,), stats.poisson(4.5)),
    ],
)
def test_laws_agree_with_scipy(law, parameters, truth):
    kind = LAWS[law]
    parameters = np.array(parameters, float)
    x = np.array([-1, 0.3, 1, 1.5, 2, 3, 12])
    z = np.linspace(-4.1, 4, 9)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(kind.below(x, *parameters), truth.cdf(x), atol=1e-14)
        np.testing.assert_allclose(kind.above(x, *parameters), truth.sf(x), atol=1e-14)
        logs = truth.logpmf(x) if kind.counts else truth.logpdf(x)
        np.testing.assert_allclose(kind.log_density(x, *parameters), logs, atol=1e-12)
        np.testing.assert_allclose(kind.at_score(z, *parameters), truth.ppf(stats.norm.cdf(z)), rtol=1e-9)
    drawn = checked(f"{law}({', '.join(map(str, parameters))})").draw_given({}, 20_000, np.random.default_rng(0))
    assert drawn.mean() == pytest.approx(truth.mean(), abs=4 * truth.std() / math.sqrt(len(drawn)))


def test_a_linear_formula_is_a_gaussian():
    gaussian = checked('Choose(A, 1, x/2, -(x-3)) + Normal(0, 3) + 2*Normal(1, Switch(A, "a", 2, 0))').gaussian
    assert gaussian.intercept.tolist() == [3, 2, 5]
    assert gaussian.weights["x"].tolist() == [0, 0.5, -1]
    assert gaussian.std.tolist() == [5, 3, 3]
    assert all(checked(text).gaussian is None for text in ("x*x", "Normal(0, Abs(x))", "x > 0", "1 / Normal(0, 1)"))


def test_formulas_are_saved_pickled_and_replicated(tmp_path):
    net = Network({"m": Gaussian(0, 1), "Exp": Formula("Normal(m, 1)"), "Y": Formula("Exp(0) * Exp + Normal(0, 1)")})
    plate = net.replicate(["Exp", "Y"], 2)
    assert plate.distributions["Y[1]"].expression == "Exp(0) * Exp[1] + Normal(0, 1)"
    cgpdg.save(plate, tmp_path / "net.json")
    for twin in (cgpdg.load(tmp_path / "net.json"), pickle.loads(pickle.dumps(plate))):
        assert twin.query({"Y[0]": 1, "Y[1]": 3})["m"].mean == pytest.approx(1)
