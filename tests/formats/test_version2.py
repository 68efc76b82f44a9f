"""A file of each kind in format version 2 opens whole, and answers as it did when it was saved.

With `CGPDG_FREEZE` set, a kind that has no file yet gets one. A file that has been released is never made again.
"""

import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cgpdg
from cgpdg import Annotation, Categorical, Formula, Gaussian, Logistic, Network, Piecewise, Poisson, Threshold

FOLDER = Path(__file__).parent / "version2"


def hybrid_network():
    net = Network({
        "S": Categorical(["a", "b"], [0.7, 0.3]),
        "X": Gaussian([0, 2], 1, parents=["S"]),
        "B": Logistic(["no", "yes"], [0, 1], {"X": [0, -1]}, ["X"]),
        "T": Threshold(["low", "high"], [0.5], {"X": 1}, 0.5, ["X"]),
        "N": Poisson(2, {"X": 0.3}, ["X"]),
        "P": Piecewise([0, 1, 3], [[(0.5, 0)], [(0.25, 0)]]),
        "F": Formula("Lognormal(P, 0.5)"),
    })  # fmt: skip
    return net.with_annotations({"X": Annotation("Exposure", "In grams", (10, 20), (80, 40))})


def graph_with_pieces():
    builder = cgpdg.GraphBuilder()
    builder.pieces("X", [0, 1, 3])
    builder.discrete("D", [0, 1], parent="X")
    builder.piecewise("x", "X", [[(0.5, 0)], [(0.25, 0)]])
    for piece in range(2):
        builder.node(f"d{piece}", "D", [0.2 + piece / 2, 0.8 - piece / 2])
        builder.edge("x", f"d{piece}", piece)
    return builder.build()


def awkward_rows():
    rng = np.random.default_rng(0)
    amount = rng.lognormal(5, 1, 200).round(2)
    return pd.DataFrame({
        "amount": amount,
        "refund": np.where(rng.random(200) < 0.7, 0, (amount * rng.random(200)).round(2)),
        "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 300, 200), "D"),
        "kind": np.where(amount > 150, "large", "small"),
    })  # fmt: skip


def learned_mixture():
    return cgpdg.learn(awkward_rows(), members=1)


def learned_graph():
    return cgpdg.learn_graph(awkward_rows())


def learned_network():
    return cgpdg.learn_network(awkward_rows())


def mixture_with_rules():
    rng = np.random.default_rng(0)
    price = np.where(rng.random(500) < 0.25, rng.choice([15, 20, 25, 30], 500), rng.uniform(10, 40, 500).round(2))
    weight = rng.uniform(1, 9, 500).round(1)
    rows = {"price": price, "weight": weight, "cost": price * weight, "parcel": np.where(weight < 5, "light", "heavy")}
    return cgpdg.learn(rows, members=1)


def mixture_with_groups():
    rng = np.random.default_rng(0)
    school = np.arange(12).repeat(10)
    rows = {"size": rng.integers(100, 900, 12)[school], "fee": rng.normal(50, 9, 12).round(1)[school]}
    return cgpdg.learn(rows | {"mark": rng.normal(size=120)}, members=2)


def mixture_with_bins():
    rng = np.random.default_rng(0)
    level = np.arange(16).repeat(15)
    rows = {"rate": level / 4, "y": rng.normal(size=16)[level] + rng.normal(0, 0.1, 240)}
    return cgpdg.learn(rows, targets=["y"], members=1)


def dynamic_network():
    steps = {
        "regime": Categorical([0, 1], [[0.9, 0.1], [0.2, 0.8]], ["regime[-1]"]),
        "y": Gaussian([0, 3], 1, {"y[-1]": 0.5, "offset": 1}, ["regime", "y[-1]", "offset"]),
    }
    first = {"regime": Categorical([0, 1], [0.5, 0.5]), "y": Gaussian(0, 2)}
    return cgpdg.DynamicNetwork(steps, first=first, static={"offset": Gaussian(0, 1)})


KINDS = [hybrid_network, graph_with_pieces, learned_mixture, learned_graph, learned_network, dynamic_network]
KINDS += [mixture_with_rules, mixture_with_groups, mixture_with_bins]


def written(model, folder):
    cgpdg.save(model, folder / "again.json")
    return json.loads((folder / "again.json").read_text("utf-8")) | {"version": 2}


@pytest.mark.parametrize("kind", KINDS)
def test_a_model_scores_its_rows_as_it_did(kind, tmp_path):
    path = FOLDER / f"{kind.__name__}.json"
    if os.environ.get("CGPDG_FREEZE") and not path.exists():
        cgpdg.save(model := kind(), path)
        rows = model.sample(4, seed=0)
        record = {"rows": rows.astype(str).to_dict("list"), "log_prob": model.log_prob(rows).tolist()}
        path.with_suffix(".scores").write_text(json.dumps(record, indent=1) + "\n")
    model, record = cgpdg.load(path), json.loads(path.with_suffix(".scores").read_text())
    assert model.log_prob(record["rows"]).tolist() == pytest.approx(record["log_prob"])
    assert written(model, tmp_path) == json.loads(path.read_text("utf-8"))


def test_heaps_products_and_bands_are_kept():
    model = cgpdg.load(FOLDER / "mixture_with_rules.json")
    assert [heap.value for heap in model.variables["price"].coding.ranges[0].heaps] == [15, 20, 25, 30]
    assert model.query({"price": 20, "weight": 2.5})["cost"].mean == pytest.approx(50)
    draws = model.sample(100, seed=0)
    assert ((draws["parcel"] == "light") == (draws["weight"] < 5)).all()


def test_groups_and_bins_are_kept():
    groups, bins = (cgpdg.load(FOLDER / f"mixture_with_{kind}.json") for kind in ("groups", "bins"))
    assert any(name.startswith("group by") for member in groups.members for name in member.hidden)
    assert {"hidden 0", "hidden 1"} <= bins.members[0].hidden  # the class, and the bin of the rate


def test_a_diagram_is_worth_what_it_was(tmp_path):
    diagram = cgpdg.load(path := FOLDER / "influence_diagram.json")
    assert diagram.solve().expected_utility == pytest.approx(22.5)
    assert written(diagram, tmp_path) == json.loads(path.read_text("utf-8"))
