"""`query`, `sample` and `info`, against the delivery example's published values."""

import json

import numpy as np
import pytest

from cgpdg import Between, Categorical, Gaussian, Likelihood, Network, OneOf, example, save
from cgpdg.cli.words import parse_evidence
from cgpdg.core.errors import DataError
from cgpdg.inference.report import Report
from cgpdg.network.factored import Factored
from tests.cli.running import cgpdg
from tests.hybrids import crop


def as_json(*words):
    result = cgpdg(*words, "--json")
    assert result.status == 0, result.err
    return json.loads(result.out)


def test_query_prints_bars():
    result = cgpdg("query", "delivery", "ontime=NO")
    assert (result.status, result.err) == (0, "")
    assert f"A-B  0.6283  {'█' * 19}\n" in result.out
    assert "Cost    mean 10.841, std 4.3205\n" in result.out


def test_query_as_json():
    answer = as_json("query", "delivery", "Cost=9.5", "-t", "route", "-t", "Fuel")
    assert answer["log_evidence"] == pytest.approx(-6.5086030)
    assert list(answer["variables"]) == ["Route", "Fuel"]
    assert answer["variables"]["Route"]["probabilities"][1] == pytest.approx(0.3531758)
    assert answer["variables"]["Fuel"]["variance"] == pytest.approx(0.7530376)


def test_an_interval():
    answer = as_json("query", "delivery", "OnTime=no", "Cost=12..")
    assert np.exp(answer["log_evidence"]) == pytest.approx(0.10265 * 0.5791774)


ODD = Network({"a=b": Categorical(["<=5", "(1, 20]", "9:30", "x"], [0.25] * 4), "y": Gaussian(1e9, 1)})


@pytest.mark.parametrize(
    ("word", "value"),
    [
        ("a=b=<=5", "<=5"),
        ("A=B=(1, 20]", "(1, 20]"),
        ("a=b=9:30", "9:30"),
        ("a=b=x,9:30", OneOf("x", "9:30")),
        ("a=b=x:0.5,9:30:2", Likelihood({"x": 0.5, "9:30": 2})),
        ("y=-1e3", -1000),
        ("y=-1.5..2", Between(-1.5, 2)),
        ("y=..2", Between(high=2)),
        ("y=>=2", Between(low=2)),
        ("y=<2", Between(high=2)),
    ],
)
def test_evidence_syntax(word, value):
    assert list(parse_evidence(ODD, [word]).values()) == [value]


def test_an_interval_of_numbered_states_is_a_set():
    counts = Network({"n": Categorical([0, 1, 2, 8], [0.25] * 4)})
    assert parse_evidence(counts, ["n=1..5"]) == {"n": OneOf(1, 2)}
    assert parse_evidence(counts, ["n=2.."]) == {"n": OneOf(2, 8)}
    with pytest.raises(DataError, match="The states are 0, 1, 2, 8"):
        parse_evidence(counts, ["n=3..5"])


def test_evidence_is_shown_as_it_is_typed():
    words = ["Route=A,A-B", "Jam=no:0.2,yes:1", "Cost=..12.5"]
    assert cgpdg("query", "delivery", *words).out.startswith(f"Given {', '.join(words)}\n")
    assert "\nCost=..12.5 " in cgpdg("explain", "delivery", "Fuel", *words).out
    answer = as_json("query", "delivery", *words, "-t", "fuel,route")
    assert answer["given"] == dict(word.split("=") for word in words)
    assert list(answer["variables"]) == ["Fuel", "Route"]


@pytest.mark.parametrize("words", [[], ["hmm"]])
def test_the_list_of_commands_has_whole_sentences(words):
    assert "..." not in cgpdg(*words, "--help").out.partition("Commands:")[2]


def test_a_large_mean_keeps_its_digits(tmp_path):
    save(Network({"y\x1b[2J": Gaussian(1e9 + 0.25, 1)}), tmp_path / "model.json")
    lines = cgpdg("query", tmp_path / "model.json").out.splitlines()
    assert lines[0] == "y\\x1b[2J  mean 1000000000.25, std 1"
    assert "5% 999999998.6" in lines[1]


def test_percentiles_and_the_error_of_an_integral(tmp_path):
    save(crop(), path := tmp_path / "crop.json")
    assert "Integrated, with an error" in cgpdg("query", path, "B=1").out
    assert "error" not in cgpdg("query", path, "P=4").out
    answer = json.loads(cgpdg("query", path, "B=1", "--tolerance", "1e-8", "--json").out)
    assert 0 < answer["error"] <= 1e-8
    assert answer["variables"]["P"]["mean"] == pytest.approx(4.274598634, abs=1e-8)
    frame = crop().query({"B": 1}).to_frame().set_index("variable")
    assert answer["variables"]["P"]["percentiles"]["95"] == pytest.approx(frame.loc["P", "95%"], abs=1e-3)
    assert crop().query({"B": 1})["P"].cdf(frame.loc["P", "95%"]) == pytest.approx(0.95, abs=1e-4)
    assert frame.loc["B", ["state", "probability"]].to_numpy().tolist() == [[0, 0], [1, 1]]


def test_an_intervention_leaves_its_causes_alone(tmp_path):
    answer = as_json("query", "delivery", "--do", "Fuel=10")["variables"]
    assert answer["Route"]["probabilities"] == pytest.approx([0.7, 0.3])
    assert answer["Cost"]["mean"] == pytest.approx(11.9)
    soft = as_json("query", "delivery", "--do", "Route=A:0.5,A-B:0.5")
    assert soft["variables"]["Fuel"]["mean"] == pytest.approx(7.5)
    save(example("delivery").with_report(Report(learned_structure=True)), path := tmp_path / "learned.json")
    assert "--assume-causal" in cgpdg("query", path, "--do", "Fuel=10").err
    assert as_json("query", path, "--do", "Fuel=10", "--assume-causal")["variables"] == answer


def test_most_probable():
    answer = as_json("query", "delivery", "OnTime=no", "--most-probable")["most_probable"]
    assert answer == {"Route": "A-B", "Jam": "no", "OnTime": "no", "Fuel": pytest.approx(10), "Cost": pytest.approx(14)}
    assert "Route   A-B\n" in cgpdg("query", "delivery", "OnTime=no", "--most-probable").out


def test_an_estimate_says_so_and_is_within_its_errors():
    words = ("query", "delivery", "OnTime=no", "--estimate", 20_000, "--seed", 1)
    route = as_json(*words)["variables"]["Route"]
    assert 0 < abs(route["probabilities"][1] - 0.6283488) < 4 * route["standard_error"][1] < 0.03
    assert "Estimated" in cgpdg(*words).out
    assert "too few to trust" in cgpdg("query", "delivery", "--estimate", 5).err


def test_sample(tmp_path):
    words = ("sample", "delivery", "OnTime=no", "-n", 4000, "--seed", 0, "--memory-limit", "100kB")  # in several parts
    rows = cgpdg(*words).table()
    assert len(rows) == rows["Fuel"].nunique() == 4000
    assert set(rows["OnTime"]) == {"no"}
    assert (rows["Route"] == "A-B").mean() == pytest.approx(0.628, abs=0.03)
    assert rows.equals(cgpdg(*words).table())
    assert cgpdg("sample", "asia", "-n", 0).table().shape == (0, 8)
    assert len(cgpdg("sample", "casino", "-n", 7).table()) == 7


def test_info_never_compiles(monkeypatch):
    monkeypatch.delattr(Factored, "_graph")
    facts = as_json("info", "delivery")
    assert (facts["kind"], facts["discrete_variables"], facts["arcs"]) == ("Network", 3, 6)
    assert facts["variables"]["Jam"] == {"kind": "discrete", "states": ["no", "yes"], "parents": ["Route"]}
    assert "past the limit of 100 B" in cgpdg("--memory-limit", "100", "info", "delivery").out


@pytest.mark.parametrize(("name", "fact"), [("parity", "Edges"), ("casino", "Hidden states")])
def test_info_on_other_kinds(name, fact):
    assert fact in cgpdg("info", name).out


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("query delivry", "Did you mean 'delivery'"),
        ("query absent.bif", "absent.bif"),
        ("query penguins", "is a table, not a model"),
        ("query casino", "model of sequences"),
        ("query delivery OnTime", "Write NAME=VALUE"),
        ("query delivery OnTme=no", "Did you mean 'OnTime'"),
        ("query delivery Route=AB", "Variable 'Route': 'AB' is not a state. Did you mean 'A-B'"),
        ("query delivery Route=A Route=A-B", "given twice"),
        ("query delivery Route=A:1", "no weight for 'A-B'"),
        ("query delivery Fuel=lots", "not a number"),
        ("query delivery Fuel=5..1", "not an interval"),
        ("query delivery Fuel=0...5", "three dots"),
        ("query delivery --do Fuel=1..2", "cannot set 'Fuel'"),
        ("query delivery --most-probable --estimate 9", "only one"),
        ("query asia lung=yes either=no", "impossible"),
        ("sample delivery 100", "write -n 100"),
        ("sample delivery -o absent/rows.csv", "cannot be written"),
        ("predict delivery absent.csv", "absent.csv cannot be read"),
        ("predict delivery penguins", "No column is a variable"),
        ("impute penguins -o out.ods", "cannot be written as"),
        ("query delivery Route=A,Jam=yes", "Put a space between"),
        ("predict rows.csv delivery", "'rows.csv' is a table, not a model"),
        ("predict delivery asia", "'asia' is a model, not a table"),
        ("impute model.json", "'model.json' is a model, not a table"),
        ("learn penguins -o m.json --ignore sex,iland", "'iland' is not a column. Did you mean 'island'"),
        ("learn penguins -o m.json --discrete year --ignore YEAR", "in both --discrete and --ignore"),
        ("fit delivery penguins -o m.json --discrete year", "already gives each variable's kind"),
        # The output is refused before the table is even opened.
        ("impute absent.csv -o absent/out.csv", "no folder 'absent'"),
        ("anomalies absent.csv -o absent/out.csv", "no folder 'absent'"),
        ("learn absent.csv --network -o m.csv", "not a format that cgpdg writes"),
        ("fit delivery absent.csv -o absent/m.json", "no folder 'absent'"),
        ("fit parity absent.csv -o m.bif", "End the name with .json"),
        ("hmm learn absent.csv -o m.bif", "End the name with .json"),
    ],
)
def test_a_mistake_is_one_message(words, message):
    result = cgpdg(*words.split())
    assert (result.status, result.out) == (1, "")
    assert result.err.startswith("Error: ")
    assert result.err.count("\n") == 1
    assert message in result.err
