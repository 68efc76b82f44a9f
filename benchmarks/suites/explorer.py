"""From a click in the explorer to the frame that shows every card's new belief, in headless Chromium."""

import gzip
import statistics
import tempfile
from pathlib import Path

import numpy as np
import pyagrum

import cgpdg
from benchmarks.harness import data, print_table
from cgpdg.view.explorer.server import serving
from tests.view.chromium import launched, visit

TARGET_MS, CLICKS = 100, 10

# Three processes take part, so this is always the wall clock. A timer set in a frame's callback runs after its paint.
CLICK = """async ([name, state]) => {
    const card = [...document.querySelectorAll(".card")].find((card) => card.ariaLabel === name);
    const updated = new Promise((resolve) =>
        new MutationObserver(() => document.body.ariaBusy === "false" && resolve())
            .observe(document.body, { attributeFilter: ["aria-busy"] }));
    const start = performance.now();
    card.querySelectorAll(".state")[state].click();
    await updated;
    await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
    return performance.now() - start;
}"""
BARS = """() => Object.fromEntries([...document.querySelectorAll(".card")].map((card) =>
    [card.ariaLabel, [...card.querySelectorAll(".bar")].map((bar) => parseFloat(bar.style.scale))]))"""


def run(wanted):
    names = [name for name in ("alarm", "hepar2") if wanted(name)]
    if names:
        header = ["Network", "Cards", "Click", "Median ms", "Slowest ms", "Target ms", "Largest gap to pyAgrum"]
        with launched() as browser:
            print_table("The explorer", header, (row for name in names for row in rows(browser, name)))


def rows(browser, name):
    path = data() / f"networks/discrete/{name}.bif.gz"
    model = cgpdg.load(path)
    case = model.sample(1, seed=0).iloc[0]
    chosen = np.random.default_rng(0).permutation(list(model.variables))[:CLICKS].tolist()
    clicks = {variable: model.variables[variable].index(case[variable]) for variable in chosen}
    with serving(model, name, 0) as address:
        for verb in ("Observe", "Intervene"):
            with browser.new_page(viewport={"width": 1440, "height": 900}) as page:
                visit(page, address)
                page.get_by_role("button", name=verb).click()
                times = []
                for click in clicks.items():
                    page.wait_for_timeout(250)  # the bars of the last click come to rest
                    times.append(page.evaluate(CLICK, click))
                gap = largest_gap(page.evaluate(BARS), path, clicks, verb == "Intervene")
            assert gap < 1e-5, f"The page and pyAgrum differ by {gap} on {name}."
            target = TARGET_MS if name == "alarm" else ""
            yield name, len(model.variables), verb, statistics.median(times), max(times), target, f"{gap:.0e}"


def largest_gap(bars, path, clicks, cut_arcs):
    with tempfile.TemporaryDirectory() as folder:
        (plain := Path(folder, "network.bif")).write_bytes(gzip.decompress(path.read_bytes()))
        network = pyagrum.loadBN(str(plain))
    for name in clicks if cut_arcs else ():
        for parent in network.parents(name):
            network.eraseArc(parent, network.idFromName(name))
        network.cpt(name).fillWith(1).normalize()
    peer = pyagrum.LazyPropagation(network)
    peer.setEvidence(clicks)
    return max(np.abs(peer.posterior(name).toarray() - shown).max() for name, shown in bars.items())
