"""Small jobs that between them run every kernel, with every kind of argument that it meets.

A feature with a new kernel adds a job to `WARM_UPS`, and a test fails until it has.
"""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

import cgpdg
from cgpdg.sequence.expectation import StepExpectation
from cgpdg.sequence.question import Question
from cgpdg.tables.io.plain import block_of_numbers
from cgpdg.tables.io.scanner import TextBlock

_FAR = 1e4  # standard deviations, at which plain arithmetic gives way to logarithms
_SEQUENCE_LENGTH = 3
_N_STEPS = 17 * _SEQUENCE_LENGTH  # 16 sequences run across the lanes, and the last along them


def _rows(name: str, n: int = 100) -> Any:
    """Draws from a bundled model, with some gaps."""
    rows = cgpdg.example(name).sample(n, seed=0)
    return rows.mask(np.random.default_rng(0).random(rows.shape) < 0.1)


def questions() -> list[Any]:
    answers: list[Any] = []
    for name, given in (("delivery", {"Cost": cgpdg.Between(20)}), ("asia", {"dysp": "yes"})):
        net = cgpdg.example(name)
        answers += [dict(net.query(given)), net.most_probable(given), net.sample(2, given), net.sample(2)]
    # x all but rules out one state, and y the other.
    net = cgpdg.Network(
        {
            "a": cgpdg.Categorical([0, 1], [0.5, 0.5]),
            "x": cgpdg.Gaussian([0, _FAR], 1, parents=["a"]),
            "y": cgpdg.Gaussian([0, _FAR], 1, parents=["a"]),
        }
    )
    far = {"x": 0.0, "y": _FAR + 1}
    answers += [net.query()["x"].quantile(0.1), net.query()["x"].cdf(1), cgpdg.likelihood_weighting(net, far, n=2)]
    return [*answers, dict(net.query(far)), net.most_probable(far), net.dag.d_separated("x", "y", ["a"])]


def tables() -> list[Any]:
    net, rows = cgpdg.example("waste"), _rows("waste", 5000)
    text = rows.astype(dict.fromkeys(rows.select_dtypes("category"), object))
    arrow = pa.Table.from_pandas(text)
    all_but_blank = pa.table({"B": ["stable"] + [None] * len(rows)})  # text within one word is laid out differently
    kinds = rows, text, arrow, arrow.to_pandas(types_mapper=pd.ArrowDtype), all_but_blank
    return [net.impute(table) for table in kinds]


def files() -> Any:
    with TemporaryDirectory() as folder:
        _rows("waste").to_csv(path := Path(folder, "rows.csv"), index=False)
        return cgpdg.read_table(path)


def _hmms() -> list[tuple[Any, Any]]:
    chain = [0, 1], [0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]]
    emissions: dict[str, Any] = {
        "die": cgpdg.Categorical([1, 2], [[0.5, 0.5], [0.1, 0.9]]),
        "count": cgpdg.Poisson([1, 4]),
        "x": cgpdg.Gaussian([0, 1], 1),
        "y": cgpdg.Gaussian([0, 1], 1, {"x": 1}, ["x"]),
    }
    hmm = cgpdg.HMM(*chain, emissions)
    rows = hmm.sample(_N_STEPS, seed=0)[list(emissions)]
    with_point_mass = cgpdg.HMM(*chain, {"x": cgpdg.Gaussian([0, 1], [0, 1])})
    return [(hmm, rows), (hmm, rows.assign(x=rows["x"].shift())), (with_point_mass, rows[["x"]])]


def sequences() -> list[Any]:
    answers = []
    for hmm, rows in _hmms():
        rows = rows.assign(sequence=np.arange(_N_STEPS) // _SEQUENCE_LENGTH)
        answers += [hmm.smooth(rows, by="sequence"), hmm.decode(rows, by="sequence")]
    return answers


def dynamic_networks() -> list[Any]:
    walk = cgpdg.DynamicNetwork(
        {
            "regime": cgpdg.Categorical([0, 1], [0.5, 0.5]),
            "x": cgpdg.Gaussian([0, 1], 1, {"x[-1]": 1}, ["regime", "x[-1]"]),
        },
        first={"x": cgpdg.Gaussian(0, 1)},
    )
    rows = walk.sample(_SEQUENCE_LENGTH, seed=0)
    # Which columns are seen chooses the recursion.
    tables = rows[["x"]], rows[["regime"]], rows[["x"]].shift()
    answers = [StepExpectation(walk.template, Question(walk, table).panel()).run(walk.template) for table in tables]
    noisy = cgpdg.DynamicNetwork({"x": cgpdg.Gaussian(0, 1), "y": cgpdg.Gaussian(0, 1, {"x": 1}, ["x"])})
    return [*answers, noisy.smooth({"y": np.zeros(_N_STEPS), "sequence": np.arange(_N_STEPS)}, "sequence")]


WARM_UPS: dict[str, Callable[[], object]] = {
    "questions": questions,
    "pieces": lambda: cgpdg.Network({"x": cgpdg.Piecewise([0, 1], [[(1, 0)]])}).query({"x": 0.5}),
    "sequences": sequences,
    "dynamic networks": dynamic_networks,
    "decisions": lambda: cgpdg.example("oil").solve(),
    "learn_network": lambda: cgpdg.learn_network(_rows("waste")),
    "learn_graph": lambda: cgpdg.learn_graph(_rows("waste")),
    "learn_hmm": lambda: [cgpdg.fit(hmm, rows, max_iterations=1) for hmm, rows in _hmms()[:2]],
    "learn": lambda: cgpdg.learn(_rows("waste")),
    "scales": lambda: cgpdg.Network({"x": cgpdg.Gaussian(0, 1, support=cgpdg.Continuous(0))}).query()["x"],
    "tables": tables,
    "files": files,
    "a file of numbers": lambda: block_of_numbers(b"1\n", ",", np.zeros(1, bool)),
    "filling a file": lambda: TextBlock(b"a,\n", ",", '"', 0).replaced(np.array([1]), pa.array(["b"])),
}
