"""New numbers, spelled as their column spells the others."""

import re
from collections import Counter
from decimal import Decimal
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cgpdg.core.arrays import Array

_ENOUGH = 10  # distinct cells that show how many decimals a column has
_DOUBLE_DECIMALS = 12  # a column with more was never rounded
_NO_SIGNS = str.maketrans("", "", "-\u2212()")
_PARTS = {
    mark: re.compile(
        rf"(?P<before>\D*?)(?P<whole>\d+(?:(?P<group>[{other} \u00a0\u202f])\d{{3}})*)?"
        rf"(?:[{mark}](?P<fraction>\d+))?(?P<after>\D*)"
    )
    for mark, other in (".,", ",.")
}


def spelled_like(cells: pa.Array, values: Array, mark: str = ".", may_round: bool = True) -> pa.Array:
    """Values with the sign, unit, leading zeros, thousands and decimals of a column's cells."""
    examples = cells.drop_null()[:5000].unique()[:100].to_pylist()
    if may_round and (scientific := _scientific(examples, mark)):
        return pa.array([format(value, scientific).replace(".", mark) for value in values.tolist()], pa.string())
    style = _style_of(examples, mark)
    if may_round and style.most_decimals is not None:
        values = np.round(values, style.most_decimals) + 0.0
    # Arrow is far quicker, and for bare numbers it differs only in padding and exponents.
    is_bare = (style.positive, style.negative, style.group, style.width) == (("", ""), ("-", ""), "", 0)
    is_own = (np.abs(values) >= 1e9) | (np.abs(values) <= 1e-5) | (not is_bare)
    if style.least_decimals:
        is_own |= np.round(values, style.least_decimals - 1) == values
    coded = pa.array(values[is_own]).dictionary_encode()
    own = pa.array(list(map(style.spelled, coded.dictionary.to_pylist())), pa.string()).take(coded.indices)
    text = pa.array(values, mask=is_own).cast(pa.string())
    return pc.replace_with_mask(text if mark == "." else pc.replace_substring(text, ".", mark), is_own, own)


class _NumberStyle(NamedTuple):
    """`positive` and `negative` are what stands before and after the digits. Leading zeros fill the `width`."""

    positive: tuple[str, str]
    negative: tuple[str, str]
    group: str
    width: int
    mark: str
    least_decimals: int
    most_decimals: int | None

    def spelled(self, value: float) -> str:
        whole, _, fraction = f"{Decimal(repr(abs(value))):f}".removesuffix(".0").partition(".")
        whole = f"{int(whole):,}".replace(",", self.group) if self.group else whole.zfill(self.width)
        fraction = fraction.ljust(self.least_decimals, "0")
        before, after = self.negative if value < 0 else self.positive
        return f"{before}{whole}{self.mark if fraction else ''}{fraction}{after}"


def _style_of(examples: list[str], mark: str) -> _NumberStyle:
    found = [match.groupdict("") for match in map(_PARTS[mark].fullmatch, examples) if match]
    parts = [part for part in found if part["whole"] or part["fraction"]]
    forms = [form for form, _ in Counter((part["before"], part["after"]) for part in parts).most_common()]
    unsigned = [(before.translate(_NO_SIGNS), after.translate(_NO_SIGNS)) for before, after in forms] or [("", "")]
    before, after = unsigned[0]
    widths = {len(part["whole"]) for part in parts}
    is_padded = len(widths) == 1 and any(re.fullmatch(r"0\d+", part["whole"]) for part in parts)
    decimals = {len(part["fraction"]) for part in parts} or {0}
    is_rounded = max(decimals) <= _DOUBLE_DECIMALS
    are_enough = len(parts) == len(examples) >= (1 if before or after else _ENOUGH)
    return _NumberStyle(
        positive=(before, after),
        negative=next((form for form in forms if form not in unsigned), ("-" + before.lstrip("+"), after)),
        group=max((part["group"] for part in parts), default=""),
        width=max(widths) if is_padded else 0,
        mark=mark,
        least_decimals=min(decimals) if is_rounded and len(decimals) == 1 else min(*decimals, 1),
        most_decimals=max(decimals) if is_rounded and are_enough else None,
    )


def _scientific(examples: list[str], mark: str) -> str:
    """The format of a column whose every cell has an exponent, or else nothing."""
    found = [re.fullmatch(rf"[-+]?\d[{mark}]?(\d*)([eE])[-+]?\d+", cell) for cell in examples]
    forms = [(len(match[1]), match[2]) for match in found if match]
    decimals, letter = max(forms, default=(0, ""))
    return f".{decimals}{letter}" if len(forms) == len(examples) >= _ENOUGH and decimals else ""
