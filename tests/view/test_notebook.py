import sys
from html.parser import HTMLParser

import numpy as np
import pytest

import cgpdg
from tests import models
from tests.view.awkward import ESCAPES, MARKUP, STATES, awkward


class Shown(HTMLParser):
    def __init__(self, thing):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(thing._repr_html_())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, data):
        self.text += data


def test_a_model_lists_its_variables_with_or_without_the_extras(monkeypatch):
    assert "img" in Shown(models.delivery()).tags
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    shown = Shown(models.delivery())
    assert "Bayesian network · 3 discrete, 2 continuous" in shown.text
    assert "OnTimeno, yesRoute, Jam" in shown.text
    assert "img" not in shown.tags


def test_a_posterior_shows_its_evidence_and_answers():
    text = Shown(models.delivery().query({"OnTime": "no"})).text
    for part in ["given OnTime = no", "A-B62.8%", "10.84 ± 4.32"]:
        assert part in text


def test_predictions_show_their_first_rows_and_impossible_ones():
    with pytest.warns(cgpdg.Notice):
        predictions = models.sprinkler().predict({"S": [0] * 500, "R": [0] * 500, "W": [1] + [0] * 499}, ["C"])
    shown = Shown(predictions)
    assert "0–-inf" in shown.text
    assert f"{0.5 * 0.8 / (0.5 * 0.8 + 0.9 * 0.2):.1%}" in shown.text
    assert shown.text.endswith("and 490 more")


def test_dags_hmms_and_decodings():
    casino = cgpdg.example("casino")
    assert "DAG · 5 nodes · 6 arcs" in Shown(models.delivery().dag).text
    assert "loaded0.50.050.956 (0.5)" in Shown(casino).text
    assert Shown(casino.decode({"roll": [6] * 9})).text.endswith("09loaded")


@pytest.mark.parametrize("kind", models.KINDS)
def test_every_kind_of_model_and_its_answers_are_shown(kind):
    model = kind(np.random.default_rng(3))
    rows = model.sample(2, seed=0)
    for thing in [model, model.query(), model.predict(rows)]:
        assert next(iter(model.variables)) in Shown(thing).text


def test_names_stay_text():
    model = awkward()
    for thing in [model, model.query({MARKUP: STATES[0]}), model.predict({MARKUP: STATES})]:
        shown = Shown(thing)
        assert all(name in shown.text for name in [MARKUP, ESCAPES, STATES[0]])
        assert "i" not in shown.tags
