"""The parameter map of a mixture. A lone graph is a mixture of one."""

from typing import Any

import numpy as np
from scipy.special import entr

from cgpdg.core.arrays import Floats
from cgpdg.core.tally import Tally
from cgpdg.graph.decision_graph import DecisionGraph
from cgpdg.graph.mixture import Mixture
from cgpdg.inference.parameter_map import Expected, GraphParameters, Numbers
from cgpdg.inference.solver import Solver
from cgpdg.tables.coded import Coded

SHARES = "shares"


class MixtureParameters:
    """Each member's parameters stand under its position, and their weights under `SHARES`, as a table of one row."""

    def __init__(self, model: DecisionGraph | Mixture) -> None:
        mixture = model if isinstance(model, Mixture) else Mixture([model])
        self._is_lone = mixture is not model
        self.graphs = mixture.members
        self.shares = mixture.weights[None]
        self.members = [GraphParameters(list(graph.all_variables), graph.parts) for graph in self.graphs]

    def given(self) -> Numbers:
        """The parameters that the model came with."""
        return {**dict(enumerate(member.given() for member in self.members)), SHARES: self.shares}

    def runner(self, numbers: Numbers) -> Solver:
        """The mixture with these parameters."""
        runners = [member.runner(numbers[i]) for i, member in enumerate(self.members)]
        return Solver(runners, np.log(np.maximum(numbers[SHARES][0], np.finfo(float).tiny)).tolist())

    def expected(self, runner: Solver, coded: Coded, row_weights: Floats) -> Expected:
        """One E step, in which each member sees its posterior share of each row."""
        memberships = np.pad(runner.memberships(coded), ((0, 0), (0, len(row_weights) - coded.n_rows)))
        shared = memberships * row_weights
        found = [member.expected(runner.runners[i], coded, shared[i]) for i, member in enumerate(self.members)]
        rows = shared.sum(axis=1)
        # At the exact posterior, the log likelihood is the expected log joint plus the entropy.
        log_joint = sum(own.log_likelihood for own in found) + rows @ runner.log_weights
        entropy = entr(memberships).sum(axis=0) @ row_weights if len(found) > 1 else 0.0
        statistics = Tally(enumerate(own.statistics for own in found)) + Tally({SHARES: rows[None]})
        return Expected(statistics, float(log_joint + entropy))

    def model(self, numbers: Numbers) -> Any:
        """A model of the first one's kind, with these parameters."""
        graphs = [
            DecisionGraph(old.all_variables, self.members[i].parts(numbers[i]), labels=old.labels, hidden=old.hidden)
            for i, old in enumerate(self.graphs)
        ]
        return graphs[0] if self._is_lone else Mixture(graphs, numbers[SHARES][0])

    def has_structure_of(self, other: "MixtureParameters") -> bool:
        """Whether the two take the same parameters, and give them the same meaning."""
        return [_outline(graph) for graph in self.graphs] == [_outline(graph) for graph in other.graphs]


def _outline(graph: DecisionGraph) -> list[Any]:
    parts = [(part.variables, part.parent, part.n_nodes, part.entry.tolist()) for part in graph.parts]
    arcs = [block.arcs.tolist() for block in graph.runner.circuit.blocks.values()]
    return [list(graph.all_variables.items()), parts, arcs]
