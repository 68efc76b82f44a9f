"""Hugin's NET language, with its continuous nodes."""

import itertools
from typing import Any

import numpy as np

from cgpdg.core.arrays import Floats
from cgpdg.core.errors import FileError, listing
from cgpdg.core.variables import Discrete
from cgpdg.distributions import Categorical, Gaussian
from cgpdg.distributions.checks import LARGEST, ROUNDING
from cgpdg.formats import diagrams, drawings, export, hugin_expressions, slices
from cgpdg.formats.network_builder import NetworkBuilder
from cgpdg.formats.parsing import LineError, not_chance, unsupported
from cgpdg.formats.tokenizer import Attributes, Scanner, uncommented
from cgpdg.formats.trailer import Trailer

_NAMES = r"[A-Za-z_][A-Za-z0-9_]*", "a name there is ASCII letters, digits and underscores, and begins with no digit"
_STATES = r".+", "a state there is printable text, and not empty"
_CLONE = "T_"  # before a node's name, as Hugin names its temporal clone
_RESCALED = "The rows of {} do not sum to 1. They were taken as counts and rescaled, as Hugin does."


def read(text: str) -> Any:
    """The network, dynamic network or influence diagram in a NET file, or in a class that uses no other."""
    scanner = Scanner(uncommented(text, r"%[^\n]*+|^//[^\n]*+"), "{}()=;|:,")
    builder = NetworkBuilder(text)
    described: dict[str, Attributes] = {}
    undefined: dict[str, int] = {}  # decisions, with their lines
    utilities = set()
    masters: dict[str, str] = {}  # of temporal clones
    in_class = scanner.accept("class")
    if in_class:
        scanner.name()
        scanner.expect("{")
    while (word := scanner.take()) != ("}" if in_class else ""):
        line = scanner.line
        continuous = word.lower() == "continuous"
        if word.lower() in ("discrete", "continuous"):
            word = scanner.take()
        if scanner.peek() == "=" and in_class:
            scanner.attribute(word, Attributes())
            continue
        match word.lower():
            case "net":
                _attributes(scanner)
            case "node":
                name = scanner.name()
                described[name] = attributes = _attributes(scanner)
                builder.declare(line, name, None if continuous else _states(attributes))
            case "decision" if not continuous:
                name = scanner.name()
                described[name] = attributes = _attributes(scanner)
                builder.declare(line, name, _states(attributes))
                undefined[name] = line
            case "utility":
                name = scanner.name()
                described[name] = _attributes(scanner)
                builder.declare(line, name, None)
                utilities.add(name)
            case "temporal":  # a node's copy in the time slice before
                name = scanner.name()
                scanner.expect(":")
                master = builder.variable(line, original := scanner.name())
                if original in masters or original in masters.values():
                    raise LineError(line, f"{original!r} is a clone, or has one. Give a node one temporal clone.")
                masters[name] = original
                builder.declare(line, name, master.states if isinstance(master, Discrete) else None)
                _attributes(scanner)
            case "potential":
                name, parents = scanner.family()
                attributes = _attributes(scanner)
                if undefined.pop(name, None) is not None:  # any data are only a policy to start from
                    diagrams.define_decision(builder, line, name, parents)
                elif name in utilities:
                    diagrams.define_utility(builder, line, name, parents, _utilities(line, name, attributes))
                else:
                    _potential(builder, line, name, parents, attributes, described)
            case "decision" | "function" | "instance":
                raise not_chance(line, scanner.name(), word.lower())
            case _:
                raise scanner.unexpected(word, "'node' or 'potential'")
    if scanner.take():
        raise unsupported(scanner.line, "there is more than one class", "Save the network from Hugin as a flat net")
    for name, line in undefined.items():
        diagrams.define_decision(builder, line, name, [])
    model = builder.build().with_annotations(drawings.from_hugin(described))
    return slices.folded(model, masters, {name: name for name in described}) if masters else model


def _attributes(scanner: Scanner) -> Attributes:
    scanner.expect("{")
    attributes = Attributes()
    for _ in scanner.until("}"):
        scanner.attribute(scanner.name("an attribute"), attributes)
    return attributes


def _states(attributes: Attributes) -> list[str]:
    """A numbered, interval or boolean node may leave its labels empty."""
    labels, values, subtype = map(attributes.words, ("states", "state_values", "subtype"))
    if any(labels):
        return labels
    if subtype == ["interval"]:
        return [f"{low} - {high}" for low, high in itertools.pairwise(values)]
    return ["false", "true"] if subtype == ["boolean"] else values or [str(i) for i in range(len(labels))]


def _potential(
    builder: NetworkBuilder,
    line: int,
    name: str,
    parents: list[str],
    attributes: Attributes,
    nodes: dict[str, Attributes],
) -> None:
    """A table that Hugin generated from expressions is read as it is. Where there is none, it is generated here."""
    has_expressions = bool(attributes.words("model_data"))
    if "data" not in attributes and not has_expressions:
        raise LineError(line, f"{name!r} has no numbers. Give its potential some data.")
    if not isinstance(builder.variable(line, name), Discrete):
        builder.define(line, name, hugin_expressions.gaussian(builder, line, name, parents, *attributes["data"]))
        return
    values = attributes.numbers("data")
    if has_expressions and set(values) <= {1}:  # a new table is all ones
        table = hugin_expressions.generated_table(builder, line, name, parents, attributes, nodes)
    elif _holds_counts(table := builder.shaped(line, [*parents, name], values)):
        table = table / table.sum(axis=-1, keepdims=True)
        builder.notice(_RESCALED, name)
    builder.define(line, name, Categorical(builder.states(line, name), table, parents))


def _utilities(line: int, name: str, attributes: Attributes) -> list[float]:
    values = attributes.numbers("data")
    if not any(values) and attributes.words("model_data"):  # a new table is all zeros
        raise unsupported(line, f"the utility {name!r} has expressions and no table", "Generate it in Hugin, and save")
    return values


def _holds_counts(table: Floats) -> bool:
    """Whether the rows need rescaling and can have it. A table that cannot is refused with its distribution."""
    if not (table.min() >= 0 and table.max() <= LARGEST):
        return False
    sums = table.sum(axis=-1)
    return bool(np.abs(sums - 1).max() > ROUNDING and sums.all())


def write(model: Any) -> bytes:
    """A network as a NET file. A dynamic one is a class, in which each node has a temporal clone."""
    masters: dict[str, str] = {}
    if slices.is_dynamic(model):
        if model.static:
            raise FileError(f"Hugin NET cannot hold the static {listing(model.static)}. Save it as .json or .xdsl.")
        masters = {_CLONE + name: name for name in model.distributions}
        model = slices.spread(model, "Hugin NET", lambda name: _CLONE + name, str)
    model, decisions, utilities = diagrams.as_written(model, "Hugin NET", remembers=False)
    net = export.as_network(model, "Hugin NET", continuous=True)
    export.check_names(net, "Hugin NET", _NAMES, _STATES)
    export.check_tables(net, "Hugin NET", net.all_variables)
    lines = ["class network", "{"] if masters else ["net", "{", "}"]
    described = drawings.to_hugin(net.annotations)
    for name in (name for name in net.all_variables if name not in masters):
        states = " ".join(map(drawings.hugin_string, [] if name in utilities else export.states_of(net, name)))
        kind = "decision" if name in decisions else "utility" if name in utilities else "node"
        lines += [
            f"continuous node {name}" if kind == "node" and not states else f"{kind} {name}",
            "{",
            *described.get(name, ()),
        ]
        lines += [f"  states = ({states});", "}"] if states else ["}"]
    lines += [line for clone, master in masters.items() for line in (f"temporal {clone} : {master}", "{", "}")]
    for name, distribution in net.distributions.items():
        parents = export.discrete_parents(net, name)
        shape = export.parent_shape(net, name)
        if name in utilities:
            rows = list(map(repr, utilities[name].ravel().tolist()))
        elif isinstance(distribution, Gaussian):
            parents += distribution.weights
            rows = [f"normal ( {mean}, {std * std!r} )" for mean, std in export.regressions(net, name)]
        else:
            rows = [f"({row})" for row in export.row_texts(export.full_table(net, name))]
        data = export.nested(rows, shape, [("(", "\n    ", ")")] * len(shape))
        if name in utilities and not shape:
            data = f"({data})"
        family = f"{name} | {' '.join(parents)}" if parents else name
        lines += [f"potential ( {family} )", "{", *[f"  data = {data};"] * (name not in decisions), "}"]
    return export.encoded(lines + ["}"] * bool(masters) + Trailer.of(net).lines("%"))
