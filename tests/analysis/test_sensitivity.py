"""Derivatives against differences of enumerated answers, and against published values."""

import math

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy import special, stats

import cgpdg
from cgpdg import Between, Categorical, DataError, Discrete, Gaussian, Network, NoisyMax, parameter_changes, sensitivity
from cgpdg.core.coding import Coding, Range
from tests import models
from tests.cli import running

YES_NO = ["yes", "no"]


def binary(*chances, parents=()):
    return Categorical(
        YES_NO, np.stack([chances, np.subtract(1, chances)], -1).reshape([2] * (len(parents) + 1)), parents
    )


FIRE = Network({
    "tampering": binary(0.02),
    "fire": binary(0.01),
    "smoke": binary(0.9, 0.01, parents=["fire"]),
    "alarm": binary(0.5, 0.99, 0.85, 0.0001, parents=["fire", "tampering"]),
    "leaving": binary(0.88, 0.001, parents=["alarm"]),
    "report": binary(0.75, 0.01, parents=["leaving"]),
})  # fmt: skip
REPORTED = {"report": "yes", "smoke": "no"}


def moved(net, name, row, column, value):
    """The network with one number of a table changed by hand."""
    table = net.table(name)
    numbers = table.to_numpy().copy()
    if isinstance(net.all_variables[name], Discrete):
        numbers[row, column] = 0
        numbers[row] = numbers[row] if numbers[row].any() else np.arange(numbers.shape[1]) != column
        numbers[row] *= (1 - value) / numbers[row].sum()
    numbers[row, column] = value
    table[:] = numbers
    return net.replace({name: table})


def check(net, target, case, answer, rng, n_parameters=6):
    frame = sensitivity(net, target, case, share=0.2)
    assert frame.attrs["answer"] == pytest.approx(answer(net), abs=1e-12)
    places = [(name, *place) for name in net.all_variables for place in np.ndindex(net.table(name).shape)]
    assert len(frame) == len(places)
    for i in rng.permutation(len(places))[:n_parameters]:
        name = places[i][0]
        value, derivative, low, high = frame.loc[i, ["value", "derivative", "low", "high"]]
        is_probability = isinstance(net.all_variables[name], Discrete)
        if is_probability and net.table(name).shape[1] == 1:
            assert derivative == 0
            continue

        def at(new, place=places[i]):
            try:
                return answer(moved(net, *place, new))
            except cgpdg.ImpossibleEvidenceError:
                return math.nan

        step = 1e-7 if value < 0.5 else -1e-7
        difference = (4 * at(value + step) - at(value + 2 * step) - 3 * at(value)) / (2 * step)
        assert derivative == pytest.approx(difference, rel=1e-4, abs=1e-6)
        ends = [at(0.8 * value), at(min(1.2 * value, 1) if is_probability else 1.2 * value)]
        assert [low, high] == pytest.approx([np.nanmin(ends), np.nanmax(ends)], abs=1e-9)


@pytest.mark.parametrize("only_tables", [False, True])
@settings(max_examples=25)
@given(seed=st.integers(0, 10**6))
def test_random_networks(only_tables, seed):
    rng = np.random.default_rng(seed)
    net = models.network(rng, 4, 0 if only_tables else 2)
    if only_tables:
        net = Network(
            {name: Categorical(d.states, d.probabilities, d.parents) for name, d in net.distributions.items()}
        )
    name = rng.choice([name for name, v in net.variables.items() if isinstance(v, Discrete)]).item()
    state = net.variables[name].states[0]
    case = {other: cell for other, cell in models.evidence(rng, net, vague=not only_tables).items() if other != name}
    try:
        net.query(case)
    except cgpdg.ImpossibleEvidenceError:
        assume(False)
    check(net, {name: state}, case, lambda own: own.query(case)[name][state], rng)


def test_a_target_that_only_a_zero_forbids():
    net = Network({"A": binary(0.0), "B": binary(0.7, 0.0, parents=["A"])})
    assert sensitivity(net, {"B": "yes"})["derivative"].tolist() == pytest.approx([0.7, -0.7, 0, 0, 1, -1])


def test_evidence_that_a_zero_would_explain_far_better():
    net = Network({"A": binary(0.0), "B": binary(0.3), "X": Gaussian([[25, 25], [0, 0.1]], 1, parents=["A", "B"])})
    frame = sensitivity(net, {"B": "yes"}, {"X": 25}).set_index(["variable", "parameter"])
    p = net.query({"X": 25})["B"]["yes"]
    assert frame["derivative"].sort_index()["B", "probability of yes"].item() == pytest.approx(p * (1 - p) / 0.21)


def test_evidence_that_is_too_unlikely_for_the_buckets():
    readings = {f"R{i}": binary(0.001, 0.0010001, parents=["A"]) for i in range(200)}
    net = Network({"A": binary(0.3), **readings})
    case = dict.fromkeys(readings, "yes")
    p = net.query(case)["A"]["yes"]
    assert sensitivity(net, {"A": "yes"}, case)["derivative"][0] == pytest.approx(p * (1 - p) / 0.21)


def test_a_logistic_and_a_threshold():
    net = Network({
        "X": Gaussian(1, 2),
        "B": cgpdg.Logistic(YES_NO, [0.5, 0], {"X": [-1, 0]}, ["X"]),
        "T": cgpdg.Threshold([0, 1], [0.3], {"X": 1}, 0.7, ["X"]),
    })  # fmt: skip
    frame = sensitivity(net, {"B": "yes", "T": 1}, {"X": 1}).set_index("parameter")["derivative"]
    logistic = special.expit(-0.5)
    assert frame["intercept for yes"] == pytest.approx(logistic * (1 - logistic) * stats.norm.cdf(1))
    assert frame["cut for 1"] == pytest.approx(-logistic * stats.norm.pdf(1) / 0.7)


def test_a_noisy_max():
    effects = {"A": [[0.2, 0.5, 0.3], [1, 0, 0]], "B": [[0.4, 0.6, 0], [1, 0, 0]]}
    net = Network({"A": binary(0.3), "B": binary(0.6), "C": NoisyMax([0, 1, 2], effects, [0.9, 0.1, 0])})
    check(net, {"A": "yes"}, {"C": 1}, lambda own: own.query({"C": 1})["A"]["yes"], np.random.default_rng(0), 99)


@pytest.mark.parametrize(
    ("target", "case", "answer"),
    [
        ("Cost", {"OnTime": "no"}, lambda post: post["Cost"].mean),
        ({"Cost": Between(12)}, {"Jam": "no"}, lambda post: 1 - post["Cost"].cdf(12)),
        ({"Route": "A"}, {"Cost": Between(8, 12)}, lambda post: post["Route"]["A"]),
    ],
)
def test_means_and_intervals(target, case, answer):
    check(models.delivery(), target, case, lambda net: answer(net.query(case)), np.random.default_rng(0), 99)


def test_the_changes_that_reach_a_value():
    frame = parameter_changes(FIRE, {"tampering": "yes"}, REPORTED, to=0.65)
    new = frame[frame["parameter"] == "probability of yes"].set_index(["variable", "given"])["new_value"]
    assert new["tampering", ""] == pytest.approx(0.036405, abs=1e-6)
    assert new["report", "leaving=no"] == pytest.approx(0.004705, abs=1e-6)
    assert frame["change"].abs().is_monotonic_increasing
    assert frame["new_value"].between(0, 1).all()


def test_a_gaussian_change_that_reaches_a_value():
    net = models.delivery()
    frame = parameter_changes(net, {"Route": "A"}, {"Fuel": 8}, to=0.5)
    fuel = frame[frame["variable"] == "Fuel"]
    assert len(fuel) >= 3
    for _, row in fuel.iterrows():
        table = net.table("Fuel")
        table.loc[row["given"].removeprefix("Route="), row["parameter"]] = row["new_value"]
        assert net.replace({"Fuel": table}).query({"Fuel": 8})["Route"]["A"] == pytest.approx(0.5)


def test_hailfinder(data):
    net = cgpdg.load(data / "networks/discrete/hailfinder.bif.gz")
    frame = sensitivity(net, {"AMCINInScen": "Average"}, {"VISCloudCov": "Clear"})
    assert frame.attrs["answer"] == pytest.approx(0.432153, abs=1e-6)
    assert frame.loc[frame["variable"] == "Scenario", "derivative"].iloc[0] == pytest.approx(-0.031966, abs=1e-6)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: sensitivity(FIRE, "fire"), "Name its state too"),
        (lambda: sensitivity(FIRE), "Give a dict of names and states"),
        (lambda: sensitivity(FIRE, {"fire": "yes"}, {"fire": "no"}), "also in the evidence"),
        (lambda: sensitivity(FIRE, {"fire": "maybe"}), "'maybe' is not a state"),
        (lambda: sensitivity(FIRE, {"fire": "yes"}, share=10), "not a percentage"),
        (lambda: sensitivity(FIRE.compile(), {"fire": "yes"}), "Give a Network"),
        (lambda: sensitivity(models.delivery(), {"Fuel": 3}), "Give it a Between"),
        (lambda: cgpdg.plot(FIRE.table("fire")), "only the one from sensitivity"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(DataError, match=message):
        mistake()


def test_the_command(tmp_path):
    path = tmp_path / "fire.json"
    cgpdg.save(FIRE, path)
    words = "sensitivity", path, "report=yes", "smoke=no", "-t", "tampering=yes"
    assert running.cgpdg(*words).out.startswith("P(tampering=yes) is 0.500797.")
    assert "0.0364049" in running.cgpdg(*words, "--to", 0.65).out
    assert running.cgpdg(*words, "-o", tmp_path / "all.csv").status == 0
    assert len(cgpdg.read_table(tmp_path / "all.csv")) == 24
    assert running.cgpdg(*words, "-o", tmp_path / "tornado.svg").status == 0
    assert "tampering: probability of" in (tmp_path / "tornado.svg").read_text()


def test_evidence_on_a_point_mass_outweighs_a_density():
    net = Network({"A": binary(0.4), "X": Gaussian([0, 0], [0, 1], parents=["A"])})
    for state, answer in (("yes", 1), ("no", 0)):
        frame = sensitivity(net, {"A": state}, {"X": 0})
        assert frame.attrs["answer"] == pytest.approx(answer)
        np.testing.assert_allclose(frame.query("variable == 'A'")["derivative"], 0, atol=1e-12)


def test_the_flag_of_a_column_with_atoms_moves_its_answers():
    support = cgpdg.Continuous(coding=Coding((Range(),), (0.0,)))
    nodes = {"X (part)": Categorical(["other", "at 0"], [0.7, 0.3]), "X": Gaussian(5, 1, support=support)}
    frame = sensitivity(Network(nodes, hidden=["X (part)"]), "X")
    np.testing.assert_allclose(frame["derivative"], [5, -5, 0.7, 0], atol=1e-6)


def test_a_mean_far_from_0_does_not_lengthen_the_step_past_the_std():
    frame = sensitivity(Network({"X": Gaussian(1e6, 1)}), {"X": Between(1e6, 1e6 + 1)})
    assert frame["derivative"][0] == pytest.approx(stats.norm.pdf(0) - stats.norm.pdf(1), rel=1e-5)


def test_a_nonlinear_formula_is_answered_by_default():
    net = Network({"C": Gaussian(5, 1), "F": cgpdg.Formula("Exp(C / 5) + Normal(0, 1)")})
    np.testing.assert_allclose(sensitivity(net, "F")["derivative"], math.exp(1.02) / np.array([5, 25]), rtol=1e-3)


def test_a_simulated_answer_has_the_derivatives_of_the_true_one():
    """The mean of `a` moves the answer by the mean of its score where the formula is above the cut."""
    normals = {"a": Gaussian(0, 1), "b": Gaussian(1, 1), "c": Gaussian(0, 1), "d": Gaussian(1, 1)}
    net = Network(normals | {"F": cgpdg.Formula("a * b + c * d + a * c * d + b * d * Sin(a * c)")})
    scores = np.random.default_rng(0).normal(size=(4, 10**6))
    a, b, c, d = scores + np.c_[[0, 1, 0, 1]]
    is_above = a * b + c * d + a * c * d + b * d * np.sin(a * c) > 0.3
    frame = sensitivity(net, {"F": Between(0.3)}, tolerance=3e-3)
    np.testing.assert_allclose(frame["derivative"][::2], (scores * is_above).mean(axis=1), atol=0.015)


def test_the_command_ranks_parameters_however_small_the_answer(tmp_path):
    net = Network({f"fair{i}": binary(0.5) for i in range(50)} | {"bent": binary(0.2)})
    cgpdg.save(net, tmp_path / "net.json")
    targets = [f"--target={name}=yes" for name in net.variables]
    assert "bent" in running.cgpdg("sensitivity", tmp_path / "net.json", *targets, "--top", 1).out.splitlines()[-1]
