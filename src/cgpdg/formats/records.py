"""The records of our JSON format, and the parts of a model that each stands for."""

import dataclasses
import inspect
import math
import operator
from collections.abc import Mapping
from functools import reduce
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self, get_args

import msgspec
import numpy as np

from cgpdg.core.coding import Bands, Coding, Heap, Product, Range, Sum
from cgpdg.core.errors import ModelError, unknown
from cgpdg.core.variables import Continuous, Discrete, State, Variable
from cgpdg.decision.nodes import DiagramNode
from cgpdg.distributions import Distribution, Emission
from cgpdg.distributions.conditional import Conditional
from cgpdg.inference.report import Report

Index = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]


class Record(msgspec.Struct, forbid_unknown_fields=True):
    """A misspelled field is an error, since it would otherwise be lost."""


class RangeRecord(Record, omit_defaults=True):
    """A `Range`. JSON has no infinity, so an open end is left out."""

    low: float | None = None
    high: float | None = None
    low_bend: float | None = None
    high_bend: float | None = None
    shift: float = 0.0
    factor: float = 1.0
    heaps: list[Heap] | None = None

    @classmethod
    def of(cls, part: Range) -> Self:
        ends = *_ends(part.low, part.high), *_ends(part.low_bend, part.high_bend)
        return cls(*ends, part.shift, part.factor, list(part.heaps) or None)

    def build(self) -> Range:
        ends = *_open(self.low, self.high), *_open(self.low_bend, self.high_bend)
        return Range(*ends, self.shift, self.factor, tuple(self.heaps or ()))


class SumRecord(Record):
    constant: float
    weights: dict[str, float]

    @classmethod
    def of(cls, rule: Sum | Product | None) -> Self | None:
        return cls(rule.constant, dict(rule.weights)) if isinstance(rule, Sum) else None

    def build(self) -> Sum:
        return Sum(self.constant, tuple(self.weights.items()))


class ProductRecord(Record, omit_defaults=True):
    factor: float
    powers: dict[str, float]
    offset: float = 0.0
    base: Annotated[float, msgspec.Meta(gt=1)] | None = None

    @classmethod
    def of(cls, rule: Sum | Product | None) -> Self | None:
        return cls(rule.factor, dict(rule.powers), rule.offset, rule.base) if isinstance(rule, Product) else None

    def build(self) -> Product:
        return Product(self.factor, tuple(self.powers.items()), self.offset, self.base)


class BandsRecord(Record):
    cuts: list[float]
    states: list[Index]


class CodingRecord(Record, omit_defaults=True):
    """A `Coding`."""

    ranges: list[RangeRecord] | None = None
    atoms: list[float] | None = None
    strays_below: float | None = None
    strays_above: float | None = None
    at_most: list[str] | None = None
    total_of: SumRecord | None = None
    product_of: ProductRecord | None = None
    noise: Annotated[float, msgspec.Meta(ge=0)] | None = None
    bands: dict[str, BandsRecord] | None = None

    @classmethod
    def of(cls, coding: Coding) -> Self:
        return cls(
            [RangeRecord.of(part) for part in coding.ranges] or None,
            list(coding.atoms) or None,
            *_ends(*coding.bulk),
            list(coding.at_most) or None,
            SumRecord.of(coding.equals),
            ProductRecord.of(coding.equals),
            coding.noise,
            {bands.name: BandsRecord(list(bands.cuts), list(bands.states)) for bands in coding.bands} or None,
        )

    def build(self) -> Coding:
        rule = self.total_of or self.product_of
        return Coding(
            tuple(part.build() for part in self.ranges or ()),
            tuple(self.atoms or ()),
            _open(self.strays_below, self.strays_above),
            tuple(self.at_most or ()),
            rule.build() if rule else None,
            self.noise,
            tuple(Bands(name, tuple(own.cuts), tuple(own.states)) for name, own in (self.bands or {}).items()),
        )


class Support(Record, omit_defaults=True):
    """A `Continuous`."""

    low: float | None = None
    high: float | None = None
    step: float = 0.0
    dates: str | None = None
    censored: bool | None = None
    coding: CodingRecord | None = None

    @classmethod
    def of(cls, variable: Continuous) -> Self | None:
        coding = CodingRecord.of(variable.coding) if variable.coding and variable.coding != Coding() else None
        if variable.is_gaussian and not variable.dates:
            return None
        return cls(
            *_ends(variable.low, variable.high),
            float(variable.step),
            variable.dates,
            variable.is_censored or None,
            coding,
        )

    def build(self) -> Continuous:
        coding = self.coding.build() if self.coding else None if self.censored else Coding()
        return Continuous(*_open(self.low, self.high), self.step, dates=self.dates, coding=coding)


def _ends(low: float, high: float) -> tuple[float | None, float | None]:
    return float(low) if math.isfinite(low) else None, float(high) if math.isfinite(high) else None


def _open(low: float | None, high: float | None) -> tuple[float, float]:
    return -math.inf if low is None else low, math.inf if high is None else high


class VariableRecord(Record):
    """A variable, which is continuous if it has no states."""

    name: str
    states: list[State] | None = None
    support: Support | None = None

    @classmethod
    def of(cls, name: str, variable: Variable) -> Self:
        if isinstance(variable, Discrete):
            return cls(name, list(variable.states))
        return cls(name, support=Support.of(variable))

    def build(self) -> Variable:
        if self.states is not None and self.support is not None:
            raise ModelError("It has both states and a support. Keep one.")
        return (self.support or Support()).build() if self.states is None else Discrete(self.states)


class DistributionRecord(Record):
    """A named distribution. Each kind has a subclass, made from its `record_fields`."""

    kind: ClassVar[type[Conditional]]
    name: str

    @staticmethod
    def of(name: str, distribution: Conditional) -> "DistributionRecord":
        """The record of a checked distribution."""
        fields = {
            field: Support.of(value)
            if isinstance(value, Continuous)
            else list(value)
            if type(value) is tuple
            else value
            for field, value in distribution.record().items()
        }
        kind = next(kind for kind in _RECORDS if isinstance(distribution, kind))
        return _RECORDS[kind](name=name, **fields)

    def build(self) -> Any:
        values = {field: getattr(self, field) for field in self.kind.record_fields}
        return self.kind(**{
            field: (value or Support()).build() if self.kind.record_fields[field] is Continuous else value
            for field, value in values.items()
            if value is not msgspec.UNSET
        })  # fmt: skip


def _record_type(kind: Any) -> Any:
    parameters = inspect.signature(kind).parameters
    fields: list[Any] = []
    for name, annotation in kind.record_fields.items():
        default = [] if parameters[name].default is inspect.Parameter.empty else [msgspec.UNSET]
        fields.append((name, Support | None if annotation is Continuous else annotation, *default))
    options: dict[str, Any] = {"tag": kind.record_tag, "kw_only": True, "namespace": {"kind": kind}}
    return msgspec.defstruct(f"{kind.__name__}Record", fields, bases=(DistributionRecord,), **options)


_RECORDS: dict[Any, type[DistributionRecord]] = {kind: _record_type(kind) for kind in get_args(DiagramNode | Emission)}

if TYPE_CHECKING:
    NodeRecord = DistributionRecord
    EmissionRecord = DistributionRecord
    DiagramNodeRecord = DistributionRecord
else:
    NodeRecord = reduce(operator.or_, map(_RECORDS.get, get_args(Distribution)))
    EmissionRecord = reduce(operator.or_, map(_RECORDS.get, get_args(Emission)))
    DiagramNodeRecord = reduce(operator.or_, map(_RECORDS.get, get_args(DiagramNode)))


def built(records: list[Any]) -> dict[str, Any]:
    """What each of some named records stands for."""
    by_name = {}
    for record in records:
        if record.name in by_name:
            raise ModelError(f"Variable {record.name!r} is listed twice. Give each variable its own name.")
        try:
            by_name[record.name] = record.build()
        except ModelError as error:
            raise ModelError(f"Variable {record.name!r}: {error}") from None
    return by_name


def report_record(report: Report | None) -> dict[str, Any] | None:
    """A report's fields, with the numbers that JSON lacks as "inf", "-inf" and "nan"."""

    def plain(value: Any) -> Any:
        if isinstance(value, np.generic | np.ndarray):
            value = value.tolist()
        if isinstance(value, list | tuple):
            return [plain(item) for item in value]
        if isinstance(value, Mapping):
            return {str(key): plain(item) for key, item in value.items()}
        return str(value) if isinstance(value, float) and not math.isfinite(value) else value

    if report is None:
        return None
    return {field.name: plain(getattr(report, field.name)) for field in dataclasses.fields(report)}


def built_report(record: dict[str, Any] | None) -> Report | None:
    """The report that `report_record` was given."""
    known = [field.name for field in dataclasses.fields(Report)]
    for name in (name for name in record or () if name not in known):
        raise unknown(name, "field", known, "The report")
    try:
        return msgspec.convert(record, Report | None, strict=False)
    except msgspec.ValidationError as error:
        raise ModelError(f"The report is not valid: {error}. Correct it, or remove it.") from None
