"""The explorer and the notebook, on networks that are not conditional Gaussian."""

import numpy as np
import pytest
from playwright.sync_api import expect

from cgpdg import Network, Poisson, write_report
from cgpdg.view.density_curves import Density
from cgpdg.view.explorer.cases import Case
from cgpdg.view.explorer.session import Session
from cgpdg.view.notebook import to_html
from tests.hybrids import crop

NET = Network({**crop().distributions, "N": Poisson(1, {"C": 0.1}, ["C"])})


def test_the_explorer_has_a_card_for_each_variable():
    beliefs = Session(NET, "").beliefs(Case(see={"B": ["0"], "C": ["4..6"]}))
    assert {card["name"] for card in beliefs["cards"]} == set(NET.variables)


def test_the_explorer_and_the_report_give_the_error(explore, tmp_path):
    page = explore(crop(), "#see.B=0")
    expect(page.locator("#accuracy")).to_contain_text("integrated, with an error of at most about")
    page.get_by_label("Value of P").fill("4")
    page.keyboard.press("Enter")
    expect(page.locator("#accuracy")).to_be_hidden()
    write_report(crop(), tmp_path / "report.html", given={"B": 0})
    assert "with an error of at most about" in (tmp_path / "report.html").read_text("utf-8")


def test_pictures_hold_all_of_the_probability():
    posterior = NET.query({"B": 0})
    price = Density(posterior["P"]).curve(-5, 25)
    assert np.trapezoid(price.y, price.x) == pytest.approx(1, abs=1e-3)
    masses = Density(posterior["N"]).curve(0, 10).masses
    assert sum(mass for _, mass in masses) == pytest.approx(1, abs=1e-3)
    assert masses[0] == (0, pytest.approx(posterior["N"].pdf(0), abs=1e-4))


def test_a_notebook_shows_the_weights_and_the_error():
    assert "weight of P for 1" in to_html(NET)
    assert "error" in to_html(NET.query({"B": 0}))
    assert "error" not in to_html(NET.query({"P": 4, "C": 5}))
