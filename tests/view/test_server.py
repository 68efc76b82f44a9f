import itertools

import httpx
import numpy as np
import pytest

import cgpdg
from cgpdg import DataError
from cgpdg.inference.report import Report
from cgpdg.tables.evidence_syntax import read_evidence
from cgpdg.view.explorer.cases import Case
from cgpdg.view.explorer.server import serving
from cgpdg.view.explorer.session import Session
from tests import models


@pytest.fixture(scope="module")
def client():
    with (
        serving(models.delivery(), "delivery", 0) as address,
        httpx.Client(base_url=address, trust_env=False) as client,
    ):
        yield client


def cards(model, **case):
    return {card["name"]: card for card in Session(model, "").beliefs(Case(**case))["cards"]}


def test_it_listens_on_loopback_and_checks_the_host(client):
    assert client.base_url.host == "127.0.0.1"
    assert client.get("/", headers={"Host": f"localhost:{client.base_url.port}"}).status_code == 200
    for host in ["example.test", "localhost.example.test"]:
        assert client.get("/", headers={"Host": host}).status_code == 400
        assert client.post("/api/model", json={}, headers={"Host": host}).status_code == 400


def test_the_page_may_load_only_its_own_files(client):
    assert client.get("/").headers["content-security-policy"].startswith("default-src 'self'")
    assert client.get("/server.py").status_code == 404
    assert client.post("/api/beliefs", content="{}", headers={"Content-Type": "text/plain"}).status_code == 415


def test_a_port_that_is_taken_is_named(client):
    with (
        pytest.raises(DataError, match=f"port {client.base_url.port}"),
        serving(models.delivery(), "", client.base_url.port),
    ):
        pass


def test_what_is_not_a_model_is_refused():
    with pytest.raises(DataError, match="of type DAG"), serving(cgpdg.DAG([("a", "b")]), "", 0):
        pass


@pytest.mark.parametrize(
    ("see", "label", "value"),
    [
        ({"OnTime": ["no"]}, "Probability", "10.3%"),
        ({"Route": ["A", "A-B"]}, "Probability", "100%"),
        ({"Cost": [" 9.5 "]}, "Likelihood", "0.001491"),
        ({"Route": ["A"], "Fuel": [">=5"]}, "Probability", "35.0%"),
        ({"Route": ["A"], "Fuel": ["4..6"]}, "Probability", "47.8%"),
        ({"Route": ["A"], "Fuel": ["<0"]}, "Probability", "2.01 × 10⁻⁷"),
        ({"Route": ["A"], "Fuel": ["500"]}, "Likelihood", "8.78 × 10⁻⁵³²⁰⁸"),
    ],
)
def test_the_probability_of_the_evidence(client, see, label, value):
    evidence = client.post("/api/beliefs", json={"see": see}).json()["evidence"]
    assert (evidence["label"].split()[0], evidence["value"]) == (label, value)


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ({"see": {"Rout": ["A"]}}, "Did you mean 'Route'"),
        ({"see": {"Route": ["AB"]}}, "Did you mean 'A-B'"),
        *(({"see": {"Fuel": [word]}}, "not a number or an interval") for word in ["9,5", "nan", ">"]),
        ({"see": {"Fuel": ["6..4"]}}, "Fuel: '6..4' is not an interval. Give two numbers, the lower first."),
        ({"see": {"Fuel": ["0...5"]}}, "three dots"),
        ({"see": {"Fuel": ["4", "6"]}}, "at once"),
        ({"see": {"Jam": ["no"]}, "do": {"Jam": ["no"]}}, "both seen and set"),
        ({"pinned": {"see": {"Jam": ["maybe"]}}}, "In the pinned case"),
        ({"do": {"Fuel": ["4..6"]}}, "cannot be set to the range"),
        ({"see": []}, "Expected `object`"),
    ],
)
def test_mistakes_are_named(client, case, message):
    response = client.post("/api/beliefs", json=case)
    assert response.status_code == 400
    assert message in response.json()["error"]


@pytest.mark.parametrize(
    ("variable", "text", "meaning"),
    [
        (cgpdg.Continuous(), "−2.5e−1", -0.25),
        (cgpdg.Continuous(), "–3..−1", cgpdg.Between(-3, -1)),
        (cgpdg.Continuous(), "≥ −3", cgpdg.Between(low=-3)),
        (cgpdg.Discrete([-1, 1]), "−1", -1),
        (cgpdg.Discrete(["a–b", "a-b"]), "a–b", "a–b"),
    ],
)
def test_a_typeset_minus_is_a_minus(variable, text, meaning):
    assert read_evidence(variable, text) == meaning


def test_an_intervention_is_not_an_observation():
    assert cards(models.sprinkler(), do={"S": ["1"]})["C"]["probabilities"] == pytest.approx([0.5, 0.5])
    assert cards(models.sprinkler(), see={"S": ["1"]})["C"]["probabilities"] == pytest.approx([5 / 6, 1 / 6])
    assert cards(models.delivery(), do={"Fuel": ["20"]})["Cost"]["text"].startswith("22.9 ±")


def test_learned_arcs_are_not_causes_until_the_user_says_so():
    learned = models.sprinkler().with_report(Report(learned_structure=True))
    with pytest.raises(DataError, match="need not be causes"):
        cards(learned, do={"S": ["1"]})
    assert cards(learned, do={"S": ["1"]}, see={"R": ["1"]}, causal=True)["W"]["texts"] == ["1.0%", "99.0%"]


def test_a_conflict_names_only_the_findings_that_clash():
    case = Case(see={"C": ["1"], "R": ["0"], "W": ["1"]}, do={"S": ["0"]})
    assert Session(models.sprinkler(), "").beliefs(case) == {"conflict": [("see", "R"), ("see", "W"), ("do", "S")]}


@pytest.mark.parametrize("kind", models.KINDS)
def test_every_kind_of_model_gets_a_card_for_each_variable(kind):
    model = kind(np.random.default_rng(3))
    assert cards(model).keys() == model.variables.keys()
    assert {card["name"] for card in Session(model, "").layout(Case())["cards"]} == model.all_variables.keys()


@pytest.mark.parametrize("name", ["alarm", "hepar2"])
def test_cards_never_overlap(data, name):
    layout = Session(cgpdg.load(data / f"networks/discrete/{name}.bif.gz"), "").layout(Case())
    for a, b in itertools.combinations(layout["cards"], 2):
        sides = [("x", "width"), ("y", "height")]
        assert any(a[at] + a[size] < b[at] or b[at] + b[size] < a[at] for at, size in sides)
