"""Bayesian networks: discrete, Gaussian, conditional Gaussian, and hybrid ones beyond those."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING

from numpy.typing import ArrayLike

from cgpdg.core.accuracy import TOLERANCE
from cgpdg.core.errors import DataError, ModelError
from cgpdg.core.evidence import Given
from cgpdg.core.variables import check_plain, known_name, with_flags
from cgpdg.distributions import Categorical, Distribution, Formula, Gaussian, NoisyMax, Piecewise
from cgpdg.distributions.conditional import parents_of, variable_of
from cgpdg.distributions.formula import with_gaussians
from cgpdg.distributions.pointwise import Pointwise
from cgpdg.graph.decision_graph import DecisionGraph
from cgpdg.inference.coded_inference import Inference
from cgpdg.inference.model import Model
from cgpdg.inference.outward import seen_through
from cgpdg.inference.posterior import Posterior
from cgpdg.inference.report import Report
from cgpdg.network import conversions
from cgpdg.network.censoring import as_formulas, censored_parents
from cgpdg.network.compile.factors import Factors
from cgpdg.network.factored import Factored
from cgpdg.network.interventions import Intervention, imposed_with_flag
from cgpdg.network.plates import Plate, find_plates, replicated
from cgpdg.network.structure.dag import DAG
from cgpdg.network.structure.statements import Names
from cgpdg.tables.coded import is_blank

if TYPE_CHECKING:
    import pandas as pd

    from cgpdg.network.counterfactuals import Assumption


class Network(Factored):
    """Each variable's distribution given its parents, in any order.

    >>> from cgpdg import Categorical, Gaussian
    >>> net = Network({
    ...     "Route": Categorical(["A", "A-B"], [0.7, 0.3]),
    ...     "Fuel": Gaussian(intercept=[5, 10], std=[1, 1.2], parents=["Route"]),
    ... })
    >>> round(net.query({"Fuel": 8})["Route"]["A-B"], 3)
    0.889
    """

    def __init__(
        self,
        distributions: Mapping[str, Distribution],
        *,
        hidden: Iterable[str] = (),
        report: Report | None = None,
    ) -> None:
        if not isinstance(distributions, Mapping):
            raise ModelError("A network takes a dict from each variable's name to its distribution.")
        variables = {name: variable_of(name, given, Distribution) for name, given in distributions.items()}
        super().__init__(variables, hidden, report)
        families = {name: parents_of(name, distribution, variables) for name, distribution in distributions.items()}
        self._dag = _dag(families)
        self._distributions = {
            name: distribution.checked(name, variables[name], families[name])
            for name, distribution in distributions.items()
        }

    @classmethod
    def from_gaussian(cls, names: Sequence[str], mean: ArrayLike, covariance: ArrayLike) -> "Network":
        """A multivariate normal distribution, with each variable regressed on those before it."""
        return cls(conversions.of_gaussian(names, mean, covariance), report=Report(learned_structure=True))

    @classmethod
    def from_graph(cls, graph: DecisionGraph) -> "Network":
        """A decision graph's distribution, with hidden variables that say which nodes are reached."""
        if not isinstance(graph, DecisionGraph):
            raise ModelError(f"A {type(graph).__name__} is not a decision graph. Give one, or a member of a mixture.")
        distributions = conversions.of_graph(graph)
        report = replace(graph.report or Report(), learned_structure=True)
        return cls(distributions, hidden=distributions.keys() - graph.variables.keys(), report=report)

    @property
    def distributions(self) -> Mapping[str, Distribution]:
        """Each variable's distribution, with read-only arrays that have an axis for each discrete parent."""
        return MappingProxyType(self._distributions)

    @property
    def dag(self) -> DAG:
        """The structure."""
        return self._dag

    @property
    def n_parameters(self) -> int:
        """The number of free parameters."""
        return sum(distribution.n_parameters() for distribution in self._distributions.values())

    def sizes(self) -> dict[str, float]:
        sizes = Model.sizes(self) if self.beyond_gaussians else super().sizes()
        return sizes | {"arcs": len(self._dag.arcs)}

    @cached_property
    def plates(self) -> tuple[Plate, ...]:
        """The groups of variables named `Y[0]`, `Y[1]` and so on that have the structure which `replicate` gives."""
        return find_plates(self._dag)

    def replicate(self, names: Names, n: int) -> "Network":
        """A new network with a plate around these variables: each `Y` becomes `Y[0]` to `Y[n-1]`.

        The copies share their parameters and their parents outside the plate.

        >>> from cgpdg import Gaussian
        >>> net = Network({"mu": Gaussian(0, 1), "Y": Gaussian(0, 1, {"mu": 1}, ["mu"])}).replicate(["Y"], 3)
        >>> round(net.query({"Y[0]": 1, "Y[1]": 2, "Y[2]": 5})["mu"].mean, 3)
        2.0
        """
        sources, distributions = replicated(self._distributions, names, n)
        # The arrays are checked and read-only, so all copies can share them.
        twin: Network = Network.__new__(Network)
        hidden = [name for name, source in sources.items() if source in self._hidden]
        variables = {name: self._all[source] for name, source in sources.items()}
        Factored.__init__(twin, variables, hidden, self._lasting_report())
        twin._distributions = distributions
        twin._dag = _dag({name: distribution.parents for name, distribution in distributions.items()})
        return twin.with_annotations({name: own for name, own in self._annotations.items() if name in sources})

    def do(self, interventions: Mapping[str, Intervention], *, assume_causal: bool = False) -> "Network":
        """A new network in which each named variable is set from outside, and no longer follows its parents.

        Give a value, or for a soft intervention a dict of probabilities or a distribution, which may have parents.
        Arcs that were learned or derived need not be causal, so they are refused without `assume_causal`.
        """
        return self._with(self._imposed(interventions, assume_causal))

    def counterfactual(
        self,
        do: Mapping[str, Intervention],
        given: Given = None,
        *,
        assume: "Assumption | None" = None,
        assume_causal: bool = False,
        tolerance: float = TOLERANCE,
    ) -> Posterior:
        """What would have been under the interventions `do`, in the case in which `given` was seen.

        A Gaussian keeps its noise, in units of its std. A table of chances does not say what one case would have
        done under other parents, so where that matters it is refused, unless `assume` says: with `"monotonic"` a
        case keeps its rank among the states, and with `"independent"` its chances are drawn anew.

        >>> from cgpdg import Gaussian
        >>> net = Network({"dose": Gaussian(0, 1), "level": Gaussian(0, 1, {"dose": 2}, ["dose"])})
        >>> round(net.counterfactual({"dose": 3}, {"dose": 1, "level": 2.5})["level"].mean, 6)
        6.5
        """
        from cgpdg.network.counterfactuals import Counterfactual, TwinNetwork

        changed = self._imposed(do, assume_causal)
        check_plain(self._visible, "A counterfactual cannot keep the noise of")
        cells = self.query(given, tolerance=tolerance).given
        seen = {name: cell for name, cell in cells.items() if not is_blank(cell)}
        twins = TwinNetwork(with_gaussians(self._distributions), self._dag, changed, seen, assume)
        both = Network(twins.distributions)
        posterior = Counterfactual(both, twins.given, list(self._visible), tolerance)
        twins.check_settled(lambda *names: posterior.joint(*names).probabilities)
        return posterior

    def check_causal(self, assume_causal: bool = False) -> None:
        """Refuse arcs that were learned or derived, unless they are assumed to run from cause to effect."""
        if self._report and self._report.learned_structure and not assume_causal:
            raise ModelError(
                "This network's arcs were learned or derived from a distribution, so they need not run from cause "
                "to effect, and an intervention could mislead. If you know that they do, pass assume_causal=True "
                "(--assume-causal on the command line). Otherwise write the causal DAG and fit that."
            )

    def table(self, name: str) -> "pd.DataFrame":
        """A variable's parameters, with a row for each configuration of its discrete parents.

        The columns are its states, or for a Gaussian `intercept`, `weight of` each continuous parent, and `std`.
        """
        from cgpdg.network import labelled

        name = known_name(name, self._all)
        return labelled.to_frame(name, self._distributions[name], self._all)

    def replace(self, changes: Mapping[str, "pd.DataFrame | Distribution"]) -> "Network":
        """A new network in which each named variable has a new distribution, or the numbers of a frame like `table`'s.

        >>> from cgpdg import example
        >>> asia = example("asia")
        >>> smoke = asia.table("smoke").assign(yes=0.2, no=0.8)
        >>> round(asia.replace({"smoke": smoke}).query()["lung"]["yes"], 6)
        0.028
        """
        from cgpdg.network import labelled

        return self._with(labelled.replacements(changes, self._distributions, self._all))

    def ancestral(self, names: Names) -> "Network":
        """The network of these variables and their ancestors, in which they have the same joint distribution."""
        kept = set(self._dag.ancestral_graph(names).nodes)
        while flags := with_flags({name: self._all[name] for name in kept}).keys() - kept:
            kept |= {*self._dag.ancestral_graph(list(flags)).nodes}
        distributions = {name: own for name, own in self._distributions.items() if name in kept}
        net = Network(distributions, hidden=self._hidden & kept, report=self._lasting_report())
        return net.with_annotations({name: own for name, own in self._annotations.items() if name in kept})

    def _with(self, changed: Mapping[str, Distribution]) -> "Network":
        net = Network({**self._distributions, **changed}, hidden=self._hidden, report=self._lasting_report())
        return net.with_annotations(self._annotations)

    def _imposed(self, interventions: Mapping[str, Intervention], assume_causal: bool) -> dict[str, Distribution]:
        if not isinstance(interventions, Mapping):
            raise DataError(f"The interventions are a {type(interventions).__name__}. Give a dict of names and values.")
        interventions = {known_name(label, self._visible): value for label, value in interventions.items()}
        if interventions:
            self.check_causal(assume_causal)
        changed: dict[str, Distribution] = {}
        for name, value in interventions.items():
            changed |= imposed_with_flag(name, self._visible[name], value)
        return changed

    def requisite(self, xs: Sequence[str], given: Sequence[str]) -> list[str]:
        """The given variables that the others do not separate from xs."""
        if len(with_flags(self._visible)) > len(self._visible):  # at an atom, a seen number blocks no path
            return list(given)
        return self._dag.requisite(xs, given)

    def _lasting_report(self) -> Report | None:
        """What still holds of the report once the distribution has changed."""
        report = self._report
        return report and Report(left_out=report.left_out, learned_structure=report.learned_structure)

    @cached_property
    def beyond_gaussians(self) -> tuple[str, ...]:
        """The variables whose distributions keep the network from being conditional Gaussian."""
        plain = with_gaussians(self._distributions)
        others = (name for name, own in plain.items() if not isinstance(own, Categorical | Gaussian | NoisyMax))
        return (*others, *censored_parents(plain))

    def uncensored(self) -> "Network":
        """The same distribution, with a formula for each Gaussian whose children read it clipped or rounded."""
        spelled = as_formulas(self._distributions)
        added = spelled.keys() - self._all.keys()
        return Network(spelled, hidden=self._hidden | added) if added else self

    @cached_property
    def inference(self) -> Inference:
        if self.beyond_gaussians and censored_parents(self._distributions):
            return self.uncensored().inference
        if any(isinstance(self._distributions[name], Formula | Piecewise) for name in self.beyond_gaussians):
            from cgpdg.network.formulas.inference import formula_inference

            inner = formula_inference(
                with_flags(self._visible), self._all, with_gaussians(self._distributions), self._dag
            )
            return seen_through(self._visible, inner)
        if any(isinstance(self._distributions[name], Pointwise) for name in self.beyond_gaussians):
            from cgpdg.network.hybrid.inference import HybridInference

            inner = HybridInference(with_flags(self._visible), self._all, with_gaussians(self._distributions))
            return seen_through(self._visible, inner)
        return seen_through(self._visible, self.factor_inference)

    def _factors(self) -> Factors:
        for name in self.beyond_gaussians:
            own = self._distributions[name]
            kind = "bound or a step that its children see" if isinstance(own, Gaussian) else type(own).__name__
            raise ModelError(
                f"Variable {name!r} has a {kind}, which one decision graph cannot "
                "hold. Ask the network itself, or learn a graph from its samples."
            )
        return Factors.of_network(self._all, with_gaussians(self._distributions))


def _dag(families: Mapping[str, Iterable[str]]) -> DAG:
    return DAG([(parent, name) for name, parents in families.items() for parent in parents], families)
