import re
import sys
from xml.etree import ElementTree

import numpy as np
import pygraphviz
import pytest
from hypothesis import given, settings

import cgpdg
from cgpdg import DAG, Categorical, DataError, FileError, Gaussian, MarkovNetwork, Network, plot
from cgpdg.core.errors import MissingExtraError
from cgpdg.inference.report import Report
from tests import models
from tests.view.awkward import ESCAPES, MARKUP, STATES, awkward


def words(label):
    return " | ".join(filter(None, (part.strip() for part in re.split(r"<[^<>]*>", label or ""))))


def parsed(picture):
    """A diagram's nodes by their text, and its visible edges by the texts of their ends."""
    graph = pygraphviz.AGraph(string=picture.source)
    texts = {node: words(node.attr["label"]) for node in graph}
    edges = [(texts[e[0]], texts[e[1]], e.attr.to_dict()) for e in graph.edges() if e.attr["style"] != "invis"]
    return {texts[node]: node.attr.to_dict() for node in graph}, edges


def shown_text(picture):
    return [element.text for element in ElementTree.fromstring(picture.render("svg")).findall(".//{*}text")]


def chain(n):
    step = [[0.9, 0.1], [0.2, 0.8]]
    links = {f"X{i}": Categorical([0, 1], step, [f"X{i - 1}"]) for i in range(1, n)}
    return Network({"X0": Categorical([0, 1], [0.5, 0.5]), **links})


def test_a_network_tells_the_kinds_apart_and_marks_evidence():
    nodes, edges = parsed(plot(models.delivery(), given={"Jam": "no", "Fuel": None}))
    assert {name: node["shape"] for name, node in nodes.items()} == {
        "Route": "box", "Jam = no": "box", "OnTime": "box", "Fuel": "ellipse", "Cost": "ellipse",
    }  # fmt: skip
    assert {(a.split()[0], b.split()[0]) for a, b, _ in edges} == set(models.delivery().dag.arcs)


def test_undirected_edges_have_no_arrow():
    markov = MarkovNetwork(dict.fromkeys("ab", (0, 1)), [(["a", "b"], np.ones((2, 2)))])
    assert [edge["dir"] for *_, edge in parsed(plot(markov))[1]] == ["none"]
    _, edges = parsed(plot(DAG([("a", "c"), ("b", "c"), ("x", "y")]).cpdag()))
    assert {a + b for a, b, edge in edges if edge.get("dir") != "none"} == {"ac", "bc"}


def test_a_plate_is_one_box():
    net = Network({"mu": Gaussian(0, 1), "Y": Gaussian(0, 1, {"mu": 1}, ["mu"])}).replicate(["Y"], 500)
    assert sorted(shown_text(plot(net))) == ["Y[i]", "mu", "× 500"]
    assert "Y[7]" in parsed(plot(net, around="Y[7]"))[0]


def test_a_decision_graph_has_the_papers_nodes_and_edges():
    nodes, edges = parsed(plot(models.delivery().compile()))
    assert {"Route", "Jam", "OnTime", "Fuel", "Cost", "μ = 3 + 1.1 Fuel | σ = 0.5", "μ = 5 | σ = 1"} <= nodes.keys()
    assert ("A: 0.7 | A-B: 0.3", "μ = 10 | σ = 1.2", "A-B") in [
        (a, b, words(edge.get("label"))) for a, b, edge in edges
    ]


@pytest.mark.parametrize(("given", "share"), [({"OnTime": "no"}, 0.6283488), ({"Route": "A", "Fuel": 500}, 0.0)])
def test_the_flow_is_the_posterior(given, share):
    nodes, edges = parsed(plot(models.delivery().compile(), given=given))
    assert f"μ = 10 | σ = 1.2 | flow {share:.{1 if share else 0}%}" in nodes
    (width,) = [edge["penwidth"] for _, b, edge in edges if b.startswith("μ = 5 ")]
    assert float(width) == pytest.approx(0.6 + 4 * (1 - share), abs=0.01)


@settings(max_examples=12)
@given(models.generators)
def test_awkward_graphs_are_drawn_with_every_variable(rng):
    graph = models.graph(rng)
    drawn = shown_text(
        plot(graph, given={name: graph.sample(1, seed=0)[name][0] for name in list(graph.variables)[:1]})
    )
    assert set(graph.variables) <= set(drawn)


def test_a_large_model_is_cut_and_says_so():
    net = chain(300)
    assert "28 of 300 variables." in shown_text(plot(net))
    assert set(parsed(plot(net, around="X9", depth=1))[0]) == {"X8 | 1 more arc", "X9", "X10 | 1 more arc"}
    assert any(text.startswith("The forest of a graph of 599 nodes") for text in shown_text(plot(net.compile())))
    assert "3 of 300 variables." in shown_text(plot(net.compile(), around="X9"))
    dense = DAG([(f"X{i}", f"X{j}") for j in range(40) for i in range(j)])
    assert len(parsed(plot(dense))[1]) < 50


def test_a_posterior_is_drawn_over_its_prior():
    route, fuel = plot(models.delivery().query({"OnTime": "no"}), variables=["Route", "Fuel"]).figure.axes
    assert [bar.get_width() for bar in route.patches] == pytest.approx([0.7, 0.3, 0.3716512, 0.6283488])
    for line, mean in zip(fuel.lines, [6.5, 8.1417438], strict=True):
        x, y = map(np.array, line.get_data())
        assert np.trapezoid(x * y, x) == pytest.approx(mean, abs=0.01)


def test_of_many_answers_those_that_moved_most_are_drawn():
    titles = [axes.get_title("left") for axes in plot(chain(60).query({"X30": 1})).figure.axes]
    assert set(titles) == {f"X{i}" for i in range(24, 37)} - {"X30"}


def test_interleaved_sequences_are_drawn_end_to_end():
    rows = {"game": ["a", "b"] * 20, "roll": [6, 1, 6, None, 6, 2, 6, 3] * 5}
    rolls, path, _ = plot(cgpdg.example("casino"), rows=rows, by="game").figure.axes
    np.testing.assert_array_equal(rolls.collections[0].get_offsets()[:, 1].filled(-1), [5] * 20 + [0, -1, 1, 2] * 5)
    runs = [tuple(bars.get_paths()[0].get_extents().intervalx) for bars in path.collections[:2]]
    assert runs == [(19.5, 39.5), (-0.5, 19.5)]  # fair, then loaded
    assert len(plot(cgpdg.example("casino").decode(rows, "game")).figure.axes) == 1


def test_an_hmm_is_drawn_as_its_states():
    _, edges = parsed(plot(cgpdg.example("casino")))
    assert {(a.split()[0], b.split()[0]): words(edge["label"]) for a, b, edge in edges} == {
        ("fair", "fair"): "0.95", ("fair", "loaded"): "0.05", ("loaded", "fair"): "0.05", ("loaded", "loaded"): "0.95",
    }  # fmt: skip


def test_a_learning_curve_says_if_the_fit_was_cut_short():
    figure = plot(Report((-3.0, -2.0, -1.5), converged=False)).figure
    assert list(figure.axes[0].lines[0].get_ydata()) == [-3, -2, -1.5]
    assert figure.get_suptitle().startswith("Stopped before it converged")


def test_names_stay_text():
    assert {MARKUP, ESCAPES} <= set(shown_text(plot(awkward())))
    drawn = "\n".join(shown_text(plot(awkward().compile())))
    assert all(name in drawn for name in [MARKUP, ESCAPES, *STATES])
    assert plot(awkward().query({MARKUP: "$_$"})).render("png").startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("name", "start"), [("a.svg", b"<?xml"), ("a.PNG", b"\x89PNG"), ("a.pdf", b"%PDF"), ("a.dot", b"digraph")]
)
def test_the_extension_names_the_format(tmp_path, monkeypatch, name, start):
    monkeypatch.setenv("PATH", "")  # no Graphviz program is needed
    plot(models.delivery(), tmp_path / name)
    assert (tmp_path / name).read_bytes().startswith(start)


def test_a_wrong_format_leaves_the_old_file(tmp_path):
    (tmp_path / "a.dot").write_text("old")
    with pytest.raises(FileError, match="'.svg', '.png', '.pdf'"):
        plot(Report((1.0, 2.0)), tmp_path / "a.dot")
    assert (tmp_path / "a.dot").read_text() == "old"


@pytest.mark.parametrize(
    ("thing", "options", "message"),
    [
        ("delivery", {}, "Cannot plot an object of type str"),
        (models.delivery(), {"around": "Rout"}, "Did you mean 'Route'"),
        (models.delivery(), {"given": {"Route": "B"}}, "'B' is not a state"),
        (models.delivery(), {"variables": ["Route"]}, "no use for 'variables'"),
        (models.delivery(), {"depth": -1}, "0 or more"),
        (models.sprinkler().compile(), {"given": {"S": 0, "R": 0, "W": 1}}, "impossible"),
        (Report(), {}, "no history"),
    ],
)
def test_mistakes_are_named(thing, options, message):
    with pytest.raises(DataError, match=message):
        plot(thing, **options)


@pytest.mark.parametrize(
    ("module", "thing"), [("pygraphviz", DAG([("a", "b")])), ("matplotlib.figure", Report((1.0,)))]
)
def test_a_missing_extra_says_how_to_install_it(monkeypatch, module, thing):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(MissingExtraError, match=r"pip install '\.\[plot\]'"):
        plot(thing)
