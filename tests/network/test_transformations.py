"""Interventions, plates and conversions, against enumeration and closed forms."""

import math
import pickle

import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose
from scipy import stats

from cgpdg import (
    Between,
    Categorical,
    Continuous,
    DataError,
    Discrete,
    Gaussian,
    Likelihood,
    ModelError,
    Network,
    NoisyMax,
    TooLargeError,
)
from cgpdg.inference.report import Report
from tests import models
from tests.models import delivery, generators, sprinkler
from tests.oracle import Truth


def assert_same_posterior(model, truth, case=None):
    posterior = model.query(case)
    assert_allclose(posterior.log_evidence, truth.log_evidence, atol=1e-9)
    if discrete := [name for name in truth.variables if name not in truth.continuous]:
        assert_allclose(posterior.joint(*discrete).probabilities, truth.probabilities(*discrete), atol=1e-10)
    if truth.continuous:
        joint, (mean, covariance) = posterior.joint(*truth.continuous), truth.moments(*truth.continuous)
        assert_allclose(joint.mean, mean, atol=1e-8)
        assert_allclose(joint.covariance, covariance, atol=1e-8)


def test_doing_differs_from_seeing():
    net = sprinkler()
    done = net.do({"S": 1})
    assert done.query({"R": 1})["W"][1] == pytest.approx(0.99)
    assert done.query()["C"][1] == pytest.approx(0.5)
    assert done.query()["W"][1] == pytest.approx(0.5 * 0.9 + 0.5 * 0.99)
    assert net.query({"S": 1})["C"][1] == pytest.approx(1 / 6)
    assert done.dag.parents("S") == ()
    assert net.query()["W"][1] == pytest.approx(0.6471)


def test_a_graph_that_an_intervention_splits():
    posterior = sprinkler().do({"S": 0, "R": 1}).query({"W": 0})
    assert (posterior["C"][1], posterior.log_evidence) == pytest.approx((0.5, math.log(0.1)))


@given(generators)
def test_an_intervention_is_the_adjustment_formula(rng):
    """P(y | do(x)) = Σ P(y | x, parents) P(parents), where the treatment has no zeros."""
    net = models.network(rng, n_continuous=0)
    name = str(rng.choice(list(net.variables)))
    states, parents = net.variables[name].states, net.dag.parents(name)
    shape = [len(net.variables[parent].states) for parent in parents]
    treatment = Categorical(states, rng.dirichlet(np.ones(len(states)), shape or None), parents)
    net = Network({**net.distributions, name: treatment})
    truth, done = Truth(net), net.do({name: states[-1]}).query()
    for outcome in sorted(net.variables.keys() - {name, *parents}):
        joint = truth.probabilities(*parents, name, outcome).reshape(math.prod(shape), len(states), -1)
        joint = joint[joint.any(axis=(1, 2))]
        expected = joint.sum(axis=(1, 2)) @ (joint[:, -1] / joint[:, -1].sum(axis=1, keepdims=True))
        assert_allclose(done[outcome].probabilities, expected, atol=1e-12)


def test_interventions_on_a_continuous_variable():
    hard = delivery().do({"Fuel": 20})
    assert (hard.query()["Cost"].mean, hard.query()["Fuel"].std) == pytest.approx((22.9, 0))
    assert hard.query({"Fuel": 20})["Route"]["A"] == pytest.approx(0.7)
    soft = delivery().do({"Fuel": Gaussian([1, 2], 4, parents=["Jam"])}).query({"Route": "A", "Jam": "yes"})
    assert (soft["Cost"].mean, soft["Cost"].variance) == pytest.approx((2.2, 1.21 * 16 + 0.25))
    bounded = Network({"X": Gaussian(1, 1, support=Continuous(0, 5, 1))})
    assert bounded.do({"X": 7.5}).sample(2, seed=0)["X"].tolist() == [7.5, 7.5]


@pytest.mark.parametrize(
    ("intervention", "share"),
    [
        ({"A-B": 0.9, "A": 0.1}, 0.9),
        (Categorical(["A-B", "A"], [0.9, 0.1]), 0.9),
        (Categorical(["A-B"], [1]), 1),
        ("a-b", 1),
    ],
)
def test_states_are_matched_by_value(intervention, share):
    assert delivery().do({"Route": intervention}).query()["Fuel"].mean == pytest.approx(5 + 5 * share)


def test_arcs_that_need_not_be_causal_are_refused():
    learned = sprinkler().with_report(Report(scores={"bic": 1}, learned_structure=True))
    for net in (learned, learned.replicate("W", 2), Network.from_graph(sprinkler().compile())):
        with pytest.raises(ModelError, match="assume_causal=True"):
            net.do({"S": 1})
    done = learned.do({"S": 1}, assume_causal=True)
    assert done.query({"R": 1})["W"][1] == pytest.approx(0.99)
    assert not done.report.scores
    assert sprinkler().with_report(Report(n_rows=5)).do({"S": 1}).query()["S"][1] == 1


@pytest.mark.parametrize("n", [1, 7, 3000])
def test_the_lectures_gaussian_model_gives_the_conjugate_posterior(n):
    prior_mean, tau, sigma = 1.5, 2.0, 3.0
    net = Network({"mu": Gaussian(prior_mean, tau), "Y": Gaussian(0, sigma, {"mu": 1}, ["mu"])}).replicate("Y", n + 1)
    ys = np.random.default_rng(n).normal(4, sigma, n)
    posterior = net.query({f"Y[{i}]": y for i, y in enumerate(ys)})
    variance = 1 / (1 / tau**2 + n / sigma**2)
    mean = variance * (prior_mean / tau**2 + ys.sum() / sigma**2)
    assert_allclose([posterior["mu"].mean, posterior["mu"].variance], [mean, variance], rtol=1e-10)
    assert_allclose(posterior[f"Y[{n}]"].variance, variance + sigma**2, rtol=1e-10)
    # Bayes' rule at mu = 0.
    joint = stats.norm.logpdf(ys, 0, sigma).sum() + stats.norm.logpdf(0, prior_mean, tau)
    assert_allclose(posterior.log_evidence, joint - stats.norm.logpdf(0, mean, variance**0.5), rtol=1e-10)


def test_every_copy_counts():
    def tests(n, rows):
        net = Network({"Ill": Categorical([0, 1], [0.5, 0.5]), "T": Categorical([0, 1], rows, ["Ill"])})
        return net.replicate(["T"], n).query({f"T[{i}]": 1 for i in range(n)})

    assert tests(2, [[0.8, 0.2], [0.1, 0.9]])["Ill"][1] == pytest.approx(0.81 / 0.85)
    many = tests(200, [[0.999, 0.001], [0.998, 0.002]])
    assert math.log2(many["Ill"][0] / many["Ill"][1]) == pytest.approx(-200)
    assert many.log_evidence == pytest.approx(math.log(0.5) + 200 * math.log(0.002))


@given(generators)
def test_each_copy_with_the_outside_has_the_original_distribution(rng):
    net = models.network(rng, 4, 3)
    top = str(rng.choice(list(net.variables)))
    inside = [name for name in net.variables if name == top or name in net.dag.descendants(top)]
    plated = net.replicate(inside, 3)
    assert plated.plates == ((tuple(inside), 3),) == Network(plated.distributions).plates
    assert plated.dag == Network(plated.distributions).dag == pickle.loads(pickle.dumps(plated)).dag
    case = net.sample(1, seed=0).iloc[0].to_dict()
    renamed = {f"{name}[1]" if name in inside else name: cell for name, cell in case.items()}
    assert plated.query(renamed).log_evidence == pytest.approx(Truth(net, case).log_evidence)
    outside = net.variables.keys() - inside
    assert plated.dag.d_separated([f"{name}[0]" for name in inside], [f"{name}[2]" for name in inside], outside)


def test_nested_plates_and_hidden_copies():
    school, pupil = Gaussian(0, 2, {"mu": 1}, ["mu"]), Gaussian(0, 3, {"school": 1}, ["school"])
    net = Network({"mu": Gaussian(0, 1), "school": school, "Y": pupil}, hidden=["school"])
    nested = net.replicate("Y", 2).replicate(["school", "Y"], 3)
    assert nested.hidden == {"school[0]", "school[1]", "school[2]"}
    assert nested.plates == ((("school", "Y[0]", "Y[1]"), 3),)
    assert_allclose(nested.query().joint("Y[0][0]", "Y[1][0]", "Y[0][2]").covariance[0], [14, 5, 1])


def test_brackets_alone_make_no_plate():
    def plates(*arcs):
        parents = {name: [a for a, b in arcs if b == name] for arc in arcs for name in arc}
        return Network({name: Gaussian(0, 1, dict.fromkeys(ps, 1), ps) for name, ps in parents.items()}).plates

    assert plates(("m", "x[0]"), ("m", "x[1]")) == ((("x",), 2),)
    assert plates(("m", "x[1]"), ("m", "x[2]")) == ()
    assert plates(("m", "x[0]"), ("k", "x[1]")) == ()
    assert plates(("x[0]", "total"), ("x[1]", "total")) == ()
    assert plates(("x[0]", "x[1]"), ("x[0]", "y[0]"), ("x[1]", "y[1]")) == ()


@given(generators)
def test_a_graph_and_its_network_have_one_distribution(rng):
    graph = models.graph(rng) if rng.random() < 0.6 else models.network(rng).compile()
    net, case = Network.from_graph(graph), models.evidence(rng, graph)
    assert list(net.variables.items()) == list(graph.variables.items())
    assert all(sum(isinstance(net.all_variables[p], Discrete) for p in net.dag.parents(n)) <= 2 for n in net.dag.nodes)
    truth = Truth(graph, case)
    assert_same_posterior(net, *((truth, case) if truth.log_evidence > -math.inf else (Truth(graph),)))


def test_parity_needs_only_small_hidden_variables():
    names, coin = [f"B{i}" for i in range(10)], Categorical([0, 1], [0.5, 0.5])
    odd = np.eye(2)[np.indices([2] * 10).sum(axis=0) % 2]
    net = Network.from_graph(Network(dict.fromkeys(names, coin) | {"Odd": Categorical([0, 1], odd, names)}).compile())
    assert net.hidden
    assert max(distribution.probabilities.size for distribution in net.distributions.values()) == 8
    assert net.query(dict.fromkeys(names[1:], 1) | {"Odd": 0})["B0"][1] == 1


@given(generators)
def test_a_covariance_of_any_rank_and_scale_comes_back(rng):
    n = rng.integers(1, 7)
    scales, names = 10.0 ** rng.integers(-6, 7, n), [f"X{i}" for i in range(n)]
    loadings = rng.integers(-2, 3, (n, rng.integers(1, 9))) * scales[:, None]
    mean, covariance = rng.normal(size=n) * scales, loadings @ loadings.T
    joint = Network.from_gaussian(names, mean, covariance).query().joint(*names)
    assert_allclose(joint.mean / scales, mean / scales, atol=1e-9)
    assert_allclose(joint.covariance / np.outer(scales, scales), covariance / np.outer(scales, scales), atol=1e-9)


def test_a_gaussian_keeps_its_density_and_its_independencies():
    names, covariance = ["A", "B", "C", "D"], 0.7 ** np.abs(np.subtract.outer(range(4), range(4)))
    net, rows = Network.from_gaussian(names, range(4), covariance), np.random.default_rng(0).normal(size=(5, 4))
    assert net.dag.arcs == (("A", "B"), ("B", "C"), ("C", "D"))
    expected = stats.multivariate_normal(range(4), covariance).logpdf(rows)
    assert_allclose(net.log_prob(dict(zip(names, rows.T, strict=True))), expected)


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda net: net.do({"route": "A"}), DataError, "Did you mean 'Route'"),
        (lambda net: net.do({"Route": "AB"}), DataError, "intervention on 'Route': 'AB' is not a state"),
        (lambda net: net.do({"Route": None}), DataError, "None is not a state"),
        (lambda net: net.do(["Route"]), DataError, "Give a dict"),
        (lambda net: net.do({"Fuel": math.nan}), DataError, "finite number"),
        (lambda net: net.do({"Fuel": Between(1, 2)}), DataError, "which is evidence"),
        (lambda net: net.do({"Jam": Likelihood({"no": 1, "yes": 2})}), DataError, "which is evidence"),
        (lambda net: net.do({"Fuel": {"A": 1}}), ModelError, "variable is continuous"),
        (lambda net: net.do({"Route": Gaussian(0, 1)}), ModelError, "variable is discrete"),
        (lambda net: net.do({"Route": {"A": 0.5}}), ModelError, "sum to 0.5"),
        (lambda net: net.do({"Route": {"A": 0.5, "a": 0.5}}), ModelError, "Name each once"),
        (lambda net: net.do({"Jam": NoisyMax(["yes", "no"], {})}), ModelError, "in that order"),
        (lambda net: net.do({"Fuel": Gaussian(0, 1, {"Cost": 1}, ["Cost"])}), ModelError, "cycle"),
        (lambda net: net.replicate("Fuel", 2), ModelError, "Replicate 'Cost' too"),
        (lambda net: net.replicate("cost", 2), DataError, "Did you mean 'Cost'"),
        (lambda net: net.replicate([], 2), DataError, "empty"),
        (lambda net: net.replicate("Cost", 0), DataError, "1 or more"),
        (lambda net: net.replicate("Cost", 2.5), DataError, "whole number"),
        (lambda net: net.replicate("Cost", 10**12), TooLargeError, "plate of"),
        (lambda _: Network(dict.fromkeys(["Y", "Y[1]"], Gaussian(0, 1))).replicate("Y", 2), ModelError, "is taken"),
        (Network.from_graph, ModelError, "not a decision graph"),
        (lambda _: Network.from_gaussian(["A", "B"], [0, 0], [[1, 2], [2, 1]]), ModelError, "semidefinite at 'B'"),
        (lambda _: Network.from_gaussian(["A", "B"], [0, 0], [[0, 1], [1, 1]]), ModelError, "semidefinite at 'A'"),
        (lambda _: Network.from_gaussian(["A", "B"], [0, 0], [[1, 0], [0.5, 1]]), ModelError, "symmetric"),
        (lambda _: Network.from_gaussian(["A", "A"], [0, 0], np.eye(2)), ModelError, "different names"),
    ],
)
def test_mistakes_are_named(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake(delivery())
