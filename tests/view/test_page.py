"""The explorer as a user meets it."""

import contextlib
import re

import pytest
from playwright.sync_api import expect

import cgpdg
from cgpdg import Categorical, Network
from cgpdg.view.explorer.server import serving
from tests import models
from tests.view.awkward import ESCAPES, MARKUP, STATES, awkward
from tests.view.chromium import CHROMIUM, launched, visit

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="chromium is not on PATH")
expect.set_options(timeout=60_000)  # a first answer may wait for kernels to compile


@pytest.fixture(scope="module")
def browser():
    with launched() as browser:
        yield browser


@pytest.fixture
def explore(browser):
    """Opens a model. The test fails if the page's script does, or if it asks another server for anything."""
    faults = []
    with contextlib.ExitStack() as stack:

        def opened(model, case=""):
            address = stack.enter_context(serving(model, MARKUP, 0))
            page = stack.enter_context(browser.new_page(reduced_motion="reduce"))
            page.on("pageerror", lambda error: faults.append(error))
            page.on("request", lambda request: request.url.startswith(address) or faults.append(request.url))
            visit(page, address + case)
            return page

        yield opened
    assert not faults


def card(page, name):
    return page.get_by_role("region", name=name, exact=True)


def state(page, name, label):
    return card(page, name).get_by_title(label, exact=True).locator("..")


def test_clicking_and_typing_move_every_card_and_the_address_keeps_the_case(explore):
    page = explore(models.delivery())
    state(page, "OnTime", "no").click()
    expect(state(page, "Route", "A-B")).to_contain_text("62.8%")
    expect(card(page, "Cost")).to_contain_text("10.84 ± 4.32")
    expect(page.get_by_role("status")).to_contain_text("10.3%")

    state(page, "OnTime", "no").click()
    page.get_by_label("Value of Cost").fill("9.5")
    page.keyboard.press("Enter")
    expect(state(page, "Route", "A-B")).to_contain_text("35.3%")
    assert page.url.endswith("#see.Cost=9.5")
    page.reload()
    expect(card(page, "Fuel")).to_contain_text("7.452 ± 0.868")
    expect(page.get_by_label("Value of Cost")).to_have_value("9.5")
    page.go_back()
    expect(state(page, "Route", "A-B")).to_contain_text("30.0%")

    page.get_by_label("Value of Cost").fill("a lot")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("'a lot' is not a number")
    page.get_by_role("button", name="Clear all").click()
    expect(page.get_by_role("alert")).to_be_hidden()
    card(page, "Fuel").locator("svg").get_by_text("10", exact=True).click()
    expect(page.locator("#findings")).to_have_text("Fuel = 10×")


def test_impossible_evidence_is_explained_and_can_be_taken_back(explore):
    page = explore(cgpdg.example("asia"), "#see.either=no&see.smoke=yes")
    state(page, "lung", "yes").click()
    expect(page.get_by_role("alert")).to_contain_text("either = no and lung = yes cannot both hold")
    expect(card(page, "bronc").locator(".percent").first).to_be_hidden()
    page.get_by_role("alert").get_by_role("button", name="Take back either = no").click()
    expect(state(page, "xray", "yes")).to_contain_text("98.0%")
    expect(page.get_by_role("alert")).to_be_hidden()


def test_the_keyboard_alone_finds_observes_intervenes_and_zooms(explore):
    page = explore(models.delivery())
    page.keyboard.type("/jam")
    for key in ["Enter", "ArrowDown", "Enter"]:
        page.keyboard.press(key)
    expect(state(page, "Route", "A-B")).to_contain_text("68.2%")
    for key in ["i", "Enter"]:
        page.keyboard.press(key)
    expect(page.locator("#findings")).to_contain_text("Jam set to yes")
    expect(state(page, "Route", "A-B")).to_contain_text("30.0%")
    expect(state(page, "OnTime", "no")).to_contain_text("50.0%")
    expect(page.locator(".cut")).to_have_count(1)
    page.keyboard.press("Delete")
    expect(page.locator("#findings li")).to_have_count(0)
    page.keyboard.press("Tab")
    expect(card(page, "Jam").locator(":focus")).to_have_count(0)
    expect(page.locator(".card :focus")).to_have_count(1)

    width = card(page, "Route").bounding_box()["width"]
    page.keyboard.press("Escape")
    page.keyboard.press("-")
    assert card(page, "Route").bounding_box()["width"] == pytest.approx(0.8 * width, abs=0.1)
    page.keyboard.press("g")
    expect(page.locator("#arcs")).to_be_hidden()


def test_names_stay_text_on_the_page_and_in_the_address(explore):
    page = explore(awkward())
    state(page, MARKUP, STATES[0]).click()
    state(page, MARKUP, STATES[1]).click(modifiers=["Shift"])
    state(page, "__proto__", "'1'").click()
    page.get_by_label(f"Value of {ESCAPES}").fill(">3")
    page.keyboard.press("Enter")
    page.reload()
    expect(page.get_by_role("status")).to_contain_text(f"{(0.1 * 0.1 + 0.2 * 0.8) / 2:.1%}")
    expect(page.locator("#findings")).to_contain_text(f"{MARKUP} = {STATES[0]} or {STATES[1]}")
    expect(page.locator("h1")).to_have_text(MARKUP)
    expect(page.locator("h1 *, .card :is(b, i), #findings :is(b, i)")).to_have_count(0)


def test_a_large_network_shows_a_neighbourhood_that_search_moves(explore):
    links = {f"X{i}": Categorical([0, 1], [[0.9, 0.1], [0.2, 0.8]], [f"X{i - 1}"]) for i in range(1, 200)}
    page = explore(Network({"X0": Categorical([0, 1], [0.5, 0.5]), **links}), "#see.X149=1")
    expect(page.locator("#part")).to_contain_text("28 of 200 variables")
    page.keyboard.type("/x150\n")
    expect(state(page, "X150", "1")).to_contain_text("80.0%")
    expect(card(page, "X150")).to_be_in_viewport()
    title = card(page, "X150").locator("h3")
    title.hover()
    before = title.bounding_box()
    page.mouse.down()
    page.mouse.move(before["x"] + before["width"] / 2 - 40, before["y"] + before["height"] / 2 - 40)
    page.mouse.up()
    after = title.bounding_box()
    assert min(after[axis] - before[axis] for axis in "xy") == pytest.approx(-40, abs=2)
    page.get_by_role("button", name="1 more").first.click()
    expect(page).to_have_url(re.compile("around=X1[36]"))
