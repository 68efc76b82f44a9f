"""A variable of dates is typed and shown as dates, and never as its numbers of days."""

import json
import re

import pytest
from playwright.sync_api import expect

import cgpdg
from cgpdg import Between, Continuous, Gaussian, Network
from cgpdg.core.coding import Coding
from cgpdg.view.notebook import to_html
from tests.cli.running import cgpdg as run
from tests.view.chromium import card

DATES = Continuous(step=1, dates="%d/%m/%Y", coding=Coding())  # as a learner gives it
NET = Network(
    {"Sold": Gaussian(19875, 30, support=DATES), "Sent": Gaussian(5, 2, {"Sold": 1}, ["Sold"], support=DATES)}
)
DAYS = re.compile(r"\b(19[789]|200)\d\d\b")


def test_the_explorer(explore):
    page = explore(NET)
    page.get_by_label("Value of Sold").fill("01/02/2024")
    page.keyboard.press("Enter")
    expect(card(page, "Sent")).to_contain_text("2024-02-06 ± 2")
    expect(page.locator("#changes")).to_contain_text("2024-06-06 → 2024-02-06")
    assert not DAYS.search(page.locator("body").inner_text() + card(page, "Sent").locator("svg").text_content())

    tick = card(page, "Sold").locator("svg text").last
    label = tick.text_content()
    tick.click()
    expect(page.locator("#findings")).to_contain_text(f"Sold = {label[:6]}")
    page.get_by_label("Value of Sold").fill("2024-03-01..2024-02-01")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("the earlier first")


def test_reports_and_notebooks(tmp_path):
    given = {"Sold": Between(19875, 19889)}
    cgpdg.write_report(NET, tmp_path / "report.html", given=given, rows=NET.sample(30, seed=0))
    for html in ((tmp_path / "report.html").read_text("utf-8"), to_html(NET.query(given))):
        assert "Sold from 2024-06-01 to 2024-06-15" in html
        assert not DAYS.search(re.sub("<.*?>", " ", html))


def test_the_command_line(tmp_path):
    cgpdg.save(NET, path := str(tmp_path / "net.json"))
    assert "Given Sold=2024-06-01..2024-06-15" in run("query", path, "Sold=01/06/2024..15/06/2024").out
    assert "Do Sold=2024-06-01\n" in run("query", path, "--do", "Sold=01/06/2024").out
    assert "Sold=2024-06-01" in run("explain", path, "Sent", "Sold=20240601").out
    answer = json.loads(run("query", path, "Sold=01/06/2024", "--most-probable", "--json").out)
    assert answer["most_probable"] == {"Sold": "2024-06-01", "Sent": "2024-06-06"}


def test_a_date_is_set_as_it_is_written():
    assert NET.do({"Sold": "01/02/2024"}).query()["Sent"].mean == pytest.approx(19754 + 5)
