"""The methods that every model has."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from cgpdg.core.accuracy import TOLERANCE, Accuracy
from cgpdg.core.arguments import generator, whole_number
from cgpdg.core.arrays import Array, Floats
from cgpdg.core.errors import (
    DataError,
    ImpossibleRows,
    ModelError,
    listing,
    notify,
)
from cgpdg.core.evidence import Given
from cgpdg.core.limits import check_memory
from cgpdg.core.variables import Discrete, State, Variable
from cgpdg.engine.downward import LOG_EVIDENCE
from cgpdg.inference.answer_layout import AnswerLayout
from cgpdg.inference.base import BaseModel
from cgpdg.inference.coded_inference import Inference, impossible
from cgpdg.inference.imputation import fill, filled_table
from cgpdg.inference.posterior import Posterior
from cgpdg.inference.predictions import Predictions
from cgpdg.inference.report import Report
from cgpdg.inference.rules import mend_draws
from cgpdg.inference.solver import NO_TARGETS
from cgpdg.tables.coded import Extra, encode_case, usable
from cgpdg.tables.partitions import is_dask

if TYPE_CHECKING:
    import pandas as pd

    from cgpdg.tables.encoder import Table, Unknown

_DRAWS_AT_ONCE = 1 << 22


class Model(BaseModel):
    """An immutable joint distribution over named variables.

    `rows` is a pandas, Polars, Arrow or Dask table, or a dict of columns, and each row has its own missing
    cells. A cell that is not one of its variable's states is an error, or with `unknown="missing"` is
    taken as missing.
    """

    def __init__(
        self, variables: Mapping[str, Variable], hidden: Iterable[str] = (), report: Report | None = None
    ) -> None:
        super().__init__(variables, hidden, report)
        if not self._visible:
            raise ModelError("The model has no variables. Give at least one that is not hidden.")

    @cached_property
    @abstractmethod
    def inference(self) -> Inference:
        """The answers on coded evidence. It serves cgpdg's own tools, and may change in any release."""

    def query(
        self, given: Given = None, *, unknown: "Unknown" = "error", extra: Extra = "error", tolerance: float = TOLERANCE
    ) -> Posterior:
        """The posterior of every variable for one case. Impossible evidence is an `ImpossibleEvidenceError`.

        With `unknown="missing"`, a value that is not a state counts as missing. With `extra="ignore"`, a key that is
        not a variable is passed over. The posterior's `given` has what was used. Where no answer is exact, every
        probability is integrated to within `tolerance`, and the posterior's `error` says how far.
        """
        if unknown != "error" or extra != "error":
            given = usable(self._visible, given, unknown, extra)
        return Posterior(self, given, tolerance)

    def predict(
        self,
        rows: Any,
        targets: Iterable[str] | None = None,
        *,
        unknown: "Unknown" = "error",
        tolerance: float = TOLERANCE,
    ) -> Predictions:
        """The posterior of the targets in each row, given its other cells.

        With no targets, every filled cell is evidence and every variable is answered. An impossible row
        gets -inf and NaN, and one warning lists such rows. A Dask frame gives a lazy frame of `to_frame()`.
        `tolerance` is as for `query`.
        """
        accuracy = Accuracy.checked(tolerance)
        named = {} if targets is None else self.inference.named(_as_list(targets))
        if is_dask(rows):
            from cgpdg.inference import lazy

            targets = None if targets is None else list(named)
            return lazy.predict(self, rows, targets=targets, unknown=unknown, tolerance=tolerance)  # type: ignore[no-any-return]
        table = self.coded_table(rows, unknown)
        layout = self.inference.full_layout if targets is None else AnswerLayout(named)
        if not table.columns.keys() - named.keys():
            raise DataError(
                f"Every column is a target ({listing(table.columns)}), and a target is never evidence. Name fewer "
                "targets, or none to use every filled cell."
            )
        out = layout.blank(table.n_rows)
        evidence = []
        for start, coded in table.chunks(hide=named):
            coded.accuracy = accuracy
            self.inference.marginals(coded, layout, out, start)
            evidence += [coded] * bool(layout.means)
        _warn_of_impossible(out[LOG_EVIDENCE, : table.n_rows])
        return Predictions(self, table.frame, layout, out, evidence, accuracy)

    def log_prob(self, rows: Any, *, unknown: "Unknown" = "error") -> Floats:
        """The natural log of each row's probability or density. Missing cells are integrated out."""
        if is_dask(rows):
            from cgpdg.inference import lazy

            return lazy.log_prob(self, rows, unknown=unknown)  # type: ignore[no-any-return]
        return self.predict(rows, (), unknown=unknown).log_evidence.copy()

    def impute(
        self,
        rows: Any,
        *,
        unknown: "Unknown" = "error",
        joint: bool = False,
        random: bool = False,
        seed: int | None = None,
    ) -> Any:
        """The same table, with each missing cell filled by its posterior mode or mean.

        Where those would make an impossible row, it gets their joint mode; with `joint`, every row does.
        With `random`, each row gets one exact draw of its missing cells. Use several seeds for several imputations.
        """
        if joint and random:
            raise DataError("impute takes the joint mode or a random draw. Set only one of joint and random.")
        if is_dask(rows):
            from cgpdg.inference import lazy

            return lazy.impute(self, rows, unknown=unknown, joint=joint, random=random, seed=seed)
        table = self.coded_table(rows, unknown)
        rng = generator(seed) if random else None
        logs = np.empty(table.n_rows)
        where = {name: np.zeros(table.n_rows, bool) for name in table.columns}
        values: dict[str, list[Array]] = {}
        for start, coded in table.chunks():
            logs[start : start + coded.n_rows], fills = fill(self.inference, coded, joint, rng)
            for name, (cells, new) in fills.items():
                where[name][start : start + coded.n_rows] = cells
                values.setdefault(name, []).append(new)
        _warn_of_impossible(logs)
        return filled_table(table, {name: (where[name], np.concatenate(parts)) for name, parts in values.items()})

    def most_probable(self, given: Given = None, targets: Iterable[str] | None = None) -> dict[str, State]:
        """The likeliest configuration of the discrete targets, and the means of the continuous ones under it.

        By default every variable is a target. All others, and the continuous ones, are summed out, not maximised.
        """
        case = encode_case(self._visible, given)
        named = self._visible if targets is None else self.inference.named(_as_list(targets))
        discrete = {name: v for name, v in named.items() if isinstance(v, Discrete)}
        for name in (name for name, variable in discrete.items() if variable.is_pooled and name not in case.discrete):
            case = case.widened([name])
            case.column(name)[:] = case.add_soft(np.r_[np.zeros(len(discrete[name].states) - 1), -np.inf][None])
        if (mode := self.inference.likeliest(case, discrete)) is None:
            raise impossible(given)
        layout = AnswerLayout({name: v for name, v in named.items() if name not in discrete})
        means = self.inference.answers(mode, layout)[:, 0] if layout.targets else np.empty(0)
        return {
            name: discrete[name].states[mode.column(name)[0]]
            if name in discrete
            else float(means[layout.rows[name]][0])
            for name in named
        }

    def sample(self, n: int, given: Given = None, seed: int | None = None) -> "pd.DataFrame":
        """`n` exact, independent draws given the evidence, as a pandas frame."""
        from cgpdg.tables.frames import column_of, new_frame

        n = whole_number("The number of draws", n, 0)
        case = encode_case(self._visible, given)
        rng = generator(seed)
        kinds = {
            name: np.min_scalar_type(-len(v.states) - 1) if isinstance(v, Discrete) else np.dtype(np.float64)
            for name, v in self._visible.items()
        }
        check_memory(n * float(sum(kind.itemsize for kind in kinds.values())), f"Drawing {n:,} rows", "Draw fewer")
        if given:
            self.inference.possible(case, NO_TARGETS, given)
        columns: dict[str, Any] = {name: np.empty(n, kind) for name, kind in kinds.items()}
        draw = self.inference.drawer(case, rng)
        length = 1 + _DRAWS_AT_ONCE // len(self._all)
        for start in range(0, n, length):
            for name, draws in draw(min(length, n - start)).items():
                columns[name][start : start + length] = draws
        mend_draws(self._visible, columns, columns.keys() - {*case.discrete, *case.continuous})
        return new_frame({name: column_of(variable, columns[name]) for name, variable in self._visible.items()})

    def coded_table(self, rows: Any, unknown: "Unknown" = "error") -> "Table":
        """Rows matched against the variables, as `inference` takes them."""
        from cgpdg.tables.encoder import Table

        return Table(rows, self._visible, unknown, self._report.left_out if self._report else ())

    def __repr__(self) -> str:
        discrete = sum(isinstance(variable, Discrete) for variable in self._visible.values())
        return (
            f"<{type(self).__name__} of {discrete:,} discrete and {len(self._visible) - discrete:,} continuous "
            f"variables, {self.n_parameters:,} parameters: {listing(self._visible, 6)}>"
        )


def _as_list(names: Iterable[str]) -> Iterable[str]:
    return [names] if isinstance(names, str | int) else names


def _warn_of_impossible(log_evidence: Floats) -> None:
    if (rows := np.flatnonzero(log_evidence == -np.inf)).size:
        notify(ImpossibleRows(rows.tolist()))
