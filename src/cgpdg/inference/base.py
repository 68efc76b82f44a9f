"""What every kind of model has, whatever its questions are."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from functools import cached_property
from types import MappingProxyType
from typing import Any, Self

from cgpdg.core.annotations import Annotation
from cgpdg.core.display import Displayed
from cgpdg.core.errors import ModelError, unknown
from cgpdg.core.limits import Bounded
from cgpdg.core.variables import Discrete, Variable
from cgpdg.inference.report import Report


class BaseModel(Bounded, Displayed, ABC):
    """Named variables with parameters, which never change."""

    _annotations: Mapping[str, Annotation] = MappingProxyType({})

    def __init__(
        self, variables: Mapping[str, Variable], hidden: Iterable[str] = (), report: Report | None = None
    ) -> None:
        self._all = dict(variables)
        self._hidden = frozenset(hidden)
        self._report = report
        for name in self._all:
            if not isinstance(name, str) or not name:
                raise ModelError(f"{name!r} cannot be a variable's name. Use text that is not empty.")
        for name in self._hidden.difference(self._all):
            raise ModelError(str(unknown(name, "variable", self._all, "hidden")))
        self._visible = {name: v for name, v in self._all.items() if name not in self._hidden}

    @property
    def variables(self) -> Mapping[str, Variable]:
        """Each variable by name, without the hidden ones."""
        return MappingProxyType(self._visible)

    @property
    def all_variables(self) -> Mapping[str, Variable]:
        """Each variable by name, hidden or not."""
        return MappingProxyType(self._all)

    @property
    def hidden(self) -> frozenset[str]:
        """The variables that are always summed out, and that no answer mentions."""
        return self._hidden

    @property
    def report(self) -> Report | None:
        """How the model was fitted, or `None` if it was not."""
        return self._report

    @property
    def annotations(self) -> Mapping[str, Annotation]:
        """The title, comment and position of each node that has any, as from a GeNIe or Hugin file."""
        return MappingProxyType(self._annotations)

    @property
    @abstractmethod
    def n_parameters(self) -> int:
        """The number of free parameters."""

    def sizes(self) -> dict[str, float]:
        """How large the model is, in the measures that suit its kind, as `cgpdg info` prints them."""
        n_discrete = sum(isinstance(variable, Discrete) for variable in self._visible.values())
        sizes: dict[str, float] = {
            "discrete_variables": n_discrete,
            "continuous_variables": len(self._visible) - n_discrete,
            "parameters": int(self.n_parameters),
        }
        if self._hidden:
            sizes["hidden_variables"] = len(self._hidden)
        return sizes

    def with_report(self, report: Report | None) -> Self:
        """The same model, with another report."""
        return self._twin(_report=report)

    def with_annotations(self, annotations: Mapping[str, Annotation]) -> Self:
        """The same model, with these annotations in place of its own."""
        for name in (name for name, own in annotations.items() if not isinstance(own, Annotation)):
            raise ModelError(f"The annotation of {name!r} is a {type(annotations[name]).__name__}. Give an Annotation.")
        return self._twin(_annotations={name: own for name, own in annotations.items() if own != Annotation()})

    def _twin(self, **changes: Any) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__, **changes)
        return twin

    def __getstate__(self) -> dict[str, Any]:
        """Pickle without what is cached, which each process builds again."""
        cached = {
            name for kind in type(self).__mro__ for name, v in vars(kind).items() if isinstance(v, cached_property)
        }
        return {name: value for name, value in vars(self).items() if name not in cached}
