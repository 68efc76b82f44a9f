"""The paper's real function graph: restriction, inflow and outflow, node by node.

Models do not answer through these. They are here to be read and drawn.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from cgpdg.core.arrays import Floats
from cgpdg.core.errors import DataError
from cgpdg.core.evidence import Evidence
from cgpdg.core.variables import Variable, check_plain
from cgpdg.distributions.checks import finite
from cgpdg.engine import run
from cgpdg.engine.downward import FIRST_ANSWER, LOG_EVIDENCE, Answers
from cgpdg.engine.parts import ROOT_ENTRY, Block, Layer, Part
from cgpdg.graph.structure import Labels, Structure
from cgpdg.inference.runner import Runner
from cgpdg.tables.coded import encode_case


class FunctionGraph(Structure):
    """A graph whose discrete nodes hold any non-negative functions, and which may be restricted to evidence."""

    def __init__(
        self,
        variables: Mapping[str, Variable],
        parts: Sequence[Part],
        labels: Labels | None = None,
        given: Mapping[str, Evidence] | None = None,
    ) -> None:
        super().__init__(variables, parts, labels)
        self.given = dict(given or {})
        """The evidence that it is restricted to."""
        self._case = encode_case(self.kinds, given)
        check_plain({name: self.kinds[name] for name in self._case.continuous}, "A graph cannot be restricted on")
        for part in parts:
            if isinstance(part, Layer):
                finite(part.probabilities, f"Variable {self.names[part.variable]!r}", "values", signed=False)

    def restrict(self, given: Mapping[str, Evidence] | None = None) -> "FunctionGraph":
        """The graph restricted to more evidence (Definition 6)."""
        for name in self.given.keys() & (given or {}).keys():
            raise DataError(f"The graph is already restricted on {name!r}. Restrict the original instead.")
        return FunctionGraph(self.kinds, self._parts, self._labels, self.given | dict(given or {}))

    def function(self, node: str) -> Floats:
        """A discrete node's value at each state, after restriction."""
        variable, index = self._locate(node)
        self._discrete(variable)
        values: Floats = np.exp(self._log_functions[self._homes[variable][0]][index])
        return values

    @property
    def total(self) -> float:
        """The sum of the graph's function, which after restriction is the probability of the evidence."""
        return math.exp(self._all_log_flows[2])

    def outflow(self, node: str) -> float:
        """The sum of the function from this node down (Definition 7).

        Below the root of a block, it is the density of the evidence from here down, given the block's other evidence.
        """
        return math.exp(self.log_flows(node)[1])

    def inflow(self, node: str) -> float:
        """The sum of the rest of the function, over the configurations that reach this node (Definition 9)."""
        return math.exp(self.log_flows(node)[0])

    def flow(self, node: str) -> float:
        """inflow × outflow / total: the posterior probability that the node is reached."""
        return (
            math.exp(sum(self.log_flows(node)) - self._all_log_flows[2])
            if self._all_log_flows[2] > -math.inf
            else math.nan
        )

    def log_flows(self, node: str) -> tuple[float, float]:
        """The logs of a node's inflow and outflow."""
        variable, index = self._locate(node)
        part, member = self._homes[variable]
        inflow, outflow = (float(flows[part][index]) for flows in self._all_log_flows[:2])
        if not member:
            return inflow, outflow
        block = self._parts[part]
        assert isinstance(block, Block)
        below = {member}
        below.update(j for j in range(member, len(block.above)) if block.above[j] in below)
        outside = float(self._block_likelihoods(block, below)[LOG_EVIDENCE, index])
        return inflow + outside, outflow - outside if outside > -math.inf else -math.inf

    def _block_likelihoods(self, block: Block, unseen: set[int]) -> Floats:
        """The matches and the log density of a block's evidence under each copy, without some members'."""
        names = [self.names[v] for v in block.variables]
        given = {name: self.given.get(name) for j, name in enumerate(names) if j not in unseen}
        choice = Layer(len(names), -1, ROOT_ENTRY, np.ones((1, block.n_nodes)))
        alone = replace(block, variables=tuple(range(len(names))), parent=0, entry=np.arange(block.n_nodes)[None])
        runner = Runner.of([*names, ""], [choice, alone])
        coded = encode_case(self.kinds, given).take(np.zeros(block.n_nodes, int)).widened([""])
        coded.column("")[:] = np.arange(block.n_nodes)
        out = np.empty((FIRST_ANSWER, coded.codes.shape[1]))
        run.marginals(
            runner.circuit, runner.cells(coded), Answers(np.full(runner.circuit.n_keys, -1, np.int32), out, 0)
        )
        return out[:, : block.n_nodes]

    @cached_property
    def _log_functions(self) -> list[Floats]:
        """For each part, the log of each node's restricted function. A block's has one column."""
        functions = []
        for part in self._parts:
            if isinstance(part, Block):
                functions.append(self._block_likelihoods(part, set())[LOG_EVIDENCE, :, None])
                continue
            name = self.names[part.variable]
            states = np.arange(part.probabilities.shape[1])
            with np.errstate(divide="ignore"):
                functions.append(np.log(part.probabilities))
            if name in self._case.discrete:
                functions[-1] += self._case.log_likelihood(name, states)
        return functions

    @cached_property
    def _all_log_flows(self) -> tuple[list[Floats], list[Floats], float]:
        """Propositions 2 and 4, in logs. The engine's flows cannot give an inflow where the outflow is 0."""
        parts = self._parts
        functions = [*self._log_functions, np.zeros((1, 1))]
        children: list[list[int]] = [[] for _ in functions]  # the last stands above the roots
        for i, part in enumerate(parts):
            children[part.parent].append(i)
        outflows = [np.empty(0)] * len(functions)
        for i in [*reversed(range(len(parts))), -1]:
            edges = functions[i] + sum(outflows[c][parts[c].entry] for c in children[i])
            outflows[i] = np.logaddexp.reduce(edges, axis=1)
        inflows = [np.full(part.n_nodes, -np.inf) for part in parts] + [np.zeros(1)]
        for i in range(-1, len(parts)):
            nothing = np.zeros_like(functions[i])
            below = [outflows[c][parts[c].entry] for c in children[i]]
            before, after = np.cumsum([nothing, *below], axis=0), np.cumsum([nothing, *below[::-1]], axis=0)
            for rank, c in enumerate(children[i]):
                siblings = before[rank] + after[len(below) - 1 - rank]
                np.logaddexp.at(inflows[c], parts[c].entry, inflows[i][:, None] + functions[i] + siblings)
        return inflows, outflows, float(outflows[-1][0])
