"""`cgpdg separated` and `cgpdg explain`."""

import json

import pytest

import cgpdg
from cgpdg import cli


@pytest.fixture
def run(capsys):
    def run(*words):
        with pytest.raises(SystemExit) as stop:
            cli.build()(list(map(str, words)))
        out, err = capsys.readouterr()
        return f"{stop.value.code} {err}" if stop.value.code else out

    return run


def test_separated_gives_a_witness_and_a_remedy(run):
    assert run("separated", "asia", "tub", "smoke") == "Yes: the graph separates tub from smoke given nothing.\n"
    assert run("separated", "asia", "TUB", "smoke", "--given", "xray").splitlines() == [
        "No: the graph does not separate tub from smoke given xray.",
        "An active trail: tub -> either <- lung <- smoke",
        "They are separated given nothing.",
    ]
    result = json.loads(run("separated", "asia", "asia, tub", "dysp", "-g", "either", "-g", "bronc", "--json"))
    assert (result["xs"], result["separated"], result["active_trail"]) == (["asia", "tub"], True, None)


def test_separated_takes_a_model_string_or_a_markov_network(run, tmp_path):
    assert "No set of variables" in run("separated", "[a,b][C|a,b]", "a,b", "C")
    table = [[2, 1], [1, 2]]
    net = cgpdg.MarkovNetwork(dict.fromkeys("ABC", (0, 1)), {("A", "B"): table, ("B", "C"): table})
    cgpdg.save(net, path := tmp_path / "chain.json")
    assert run("separated", path, "A", "C").startswith("No")
    assert run("separated", path, "A", "C", "-g", "B").startswith("Yes")


def test_explain(run):
    words = "explain", "asia", "lung", "smoke=yes", "xray=yes"
    result = json.loads(run(*words, "--json"))
    # P(lung) is 0.1 for a smoker. Tuberculosis, at 0.0104, is the other cause of a bad X-ray.
    posterior = 0.098 / (0.098 + 0.9 * (0.0104 * 0.98 + 0.9896 * 0.05))
    assert [each["name"] for each in result["evidence"]] == ["xray", "smoke"]
    assert result["evidence"][0]["effect"] == pytest.approx(posterior - 0.1)
    assert result["unobserved"][0]["name"] == "either"
    lines = run(*words, "-c", "Bronc").splitlines()
    assert lines[3].split()[:2] == ["xray=yes", f"{posterior - 0.1:.4f}"]
    assert lines[-1].split() == ["bronc", "0.0000"]
    assert json.loads(run("explain", "delivery", "Route", "Cost=12..", "--json"))["evidence"][0]["effect"] > 0.69


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("separated asia tub smok", "Did you mean 'smoke'"),
        ("separated asia tub smoke -g tub", "one set only"),
        ("separated asia , smoke", "nothing in the first set"),
        ("separated casino a b", "needs a Bayesian or Markov network"),
        ("explain asia smoke=yes", "Name the target first"),
        ("explain asia lung lung=yes", "also in the evidence"),
    ],
)
def test_mistakes_are_named(run, words, message):
    assert message in run(*words.split())
