"""Splitting a template into independent parts by which columns have gaps, each with the recursion that suits it."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from cgpdg.core.errors import DataError
from cgpdg.engine.layout import MISSING
from cgpdg.network.structure.walks import linked_groups
from cgpdg.sequence.panel import Panel
from cgpdg.sequence.recursions.discrete import DiscretePart
from cgpdg.sequence.recursions.linear import LinearPart
from cgpdg.sequence.recursions.part import DRAW, SCORE, Gaps, Part, Request, StepFindings
from cgpdg.sequence.recursions.switching import SwitchingPart
from cgpdg.sequence.template import Lagged, StepFamily, Template


def gaps_of(template: Template, panel: Panel) -> Gaps:
    """Those of the variables' columns."""
    unseen = []
    vague = []
    blank = []
    for name in template.variables:
        cells = panel.coded.column(name)
        if name in panel.unwritten:
            unseen.append(name)
            blank.append(name)
        elif name in panel.coded.discrete:
            least = cells.min(initial=0)
            unseen += [name] * bool(least < 0)
            vague += [name] * bool(least < MISSING)
            blank += [name] * bool(least < 0 and cells.max() < 0)
        elif np.isnan(cells.min(initial=0.0)):
            unseen.append(name)
            blank += [name] * bool(np.isnan(cells[0]) and np.isnan(cells).all())
    return Gaps(frozenset(unseen), frozenset(vague), frozenset(blank))


class StepPlan:
    """The parts that answer for panels with no other gaps than these. Only those `for_statistics` give any."""

    def __init__(self, template: Template, gaps: Gaps, for_statistics: bool = False) -> None:
        self.gaps = gaps
        self._template = template
        families = template.families.values()
        gaussians = template.variables.keys() - {family.name for family in families if not family.gaussian}
        latent = {p.name for f in families if f.name in gaussians for p in f.continuous} & gaussians & gaps.unseen
        latent |= template.static & gaussians & gaps.unseen
        links: dict[str, list[str]] = {name: [name] for name in template.variables}
        self._needs: list[tuple[StepFamily, Lagged]] = []
        for family in families:
            for parent in family.parents:
                is_open = parent.name in gaps.unseen
                if is_open and (template.n_states(parent.name) or (parent.name in latent and family.name in gaussians)):
                    links[family.name].append(parent.name)
                elif is_open or parent.name in template.inputs:
                    self._needs.append((family, parent))
        # Where point masses vie with densities, only the mixture counts them.
        has_point_mass = {f.name for f in families if f.name in gaussians and not f.regression.stds.all()}
        members = {
            name for name, own in links.items() if latent.intersection(own) or (own[1:] and name in has_point_mass)
        }
        self._members = frozenset(members)
        # A Gaussian block reads no cell of a column that has none.
        self._unread = (members & gaps.blank) - {parent.name for _, parent in self._needs}
        self._parts = list(self._split(linked_groups(list(links), links.__getitem__), for_statistics))

    def refit(self, template: Template) -> None:
        """Take the numbers of another template of the same structure, which has no new point mass."""
        for part in self._parts:
            part.refit(template)

    def run(self, panel: Panel, request: Request, carry: Any = None) -> StepFindings:
        """Do a job with each part. A draw fills the discrete cells or, if none is unseen, the linked Gaussians."""
        if panel.unwritten:
            panel.write_blanks(self._unread)
        if self._needs or panel.coded.intervals:
            self.check(panel)
        parts = self._parts
        if request.job == DRAW and any(map(self._template.n_states, self.gaps.unseen)):
            linear = Request(SCORE)
            found = [part.run(panel, linear if isinstance(part, LinearPart) else request) for part in parts]
        else:
            found = [part.run(panel, request, carry and carry[i]) for i, part in enumerate(parts)]
        total = found[0]
        total.carry = [own.carry for own in found]
        for own in found[1:]:
            total.scores = total.scores.joined(own.scores)
            total.states |= own.states
            total.numbers |= own.numbers
            total.statistics += own.statistics
            if own.merged is not None:
                total.merged = own.merged if total.merged is None else 1 - (1 - total.merged) * (1 - own.merged)
        return total

    def _split(self, components: list[list[str]], for_statistics: bool) -> Iterator[Part]:
        template = self._template
        gaps = self.gaps
        plain: list[str] = []
        for names in components:
            members = [name for name in names if name in self._members]
            if not members:
                plain += names
            elif len(members) == len(names):
                yield LinearPart(template, members, gaps, is_whole=for_statistics)
            else:
                yield SwitchingPart(template, names, members, gaps)
        if plain:
            yield DiscretePart(template, plain, gaps)

    def check(self, panel: Panel) -> None:
        """Refuse cells that the parts cannot take."""
        for family, parent in self._needs:
            rows = panel.rows(family.start, family.stop)
            cells = panel.cells(parent, rows)
            if (unseen := np.isnan(cells) if cells.dtype.kind == "f" else cells < 0).any():
                raise self._unseen_parent(family, parent, _step_of(panel, int(rows[unseen.argmax()])))
        for name, ends in panel.coded.intervals.items():
            if name in self._members or not all(family.gaussian for family in self._template.of(name)):
                raise DataError(
                    f"Variable {name!r} is an interval at {_step_of(panel, int(np.isnan(ends[0]).argmin()))}. "
                    "Over time that is exact only for a Gaussian with no children, whose continuous parents are "
                    "seen: otherwise the numbers that it bears on stop being Gaussian. Give a number, leave the cell "
                    "empty, or for a short sequence query unroll(steps), which takes intervals."
                )

    def _unseen_parent(self, family: StepFamily, parent: Lagged, place: str) -> DataError:
        if parent.name in self._template.inputs:
            return DataError(
                f"The input {str(parent)!r} is missing at {place}, where {family.name!r} depends on it. Give it at "
                "every step, also a skipped one, and for a forecast as inputs=. Or give it a distribution."
            )
        return DataError(
            f"Variable {family.name!r} depends on {str(parent)!r}, which is not seen at {place}. Over time, only a "
            f"Gaussian with a Gaussian parent has an exact answer then. Give {parent.name!r} at every step, draw the "
            "future with sample(n, given=rows, sequences=1000), or ask unroll(steps)."
        )


def _step_of(panel: Panel, row: int) -> str:
    s = int(panel.origins.searchsorted(row, side="right")) - 1
    return (
        f"step {panel.elapsed + row - panel.origins[s]:,}"
        + f" of sequence {s:,}" * (len(panel.origins) > 1)
        + ", counted from 0"
    )
