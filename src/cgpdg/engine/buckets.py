"""Bucket elimination, which turns a product of tables into a decision graph.

Going up, each variable's bucket sums it out and sends the result to its parent. Going down, each context
of positive probability becomes a node that holds P(variable | context). No bucket's full table is stored.
"""

import math
from typing import NamedTuple

import numpy as np

from cgpdg.arrays import Floats, Ints
from cgpdg.engine.domains import Domains, Product, advance, origin
from cgpdg.engine.flat import Flat
from cgpdg.engine.jit import Flag, inlined, kernel, step

_TINY = 1e-290
DONE, IMPOSSIBLE, UNDERFLOW, FULL = range(4)


class Buckets(NamedTuple):
    """The inputs of elimination. Input v is layer v's message, and the product's `tables` follow.

    Input t lies in `pool` from `offsets[t]` on. Its scope is the layers `scopes[first_scope[t]:]`, upper
    ones first, and for a table `axes` has the product's matching axes. Layer v's bucket holds
    `inputs[first_input[v]:]`, each of which ends with v.
    """

    variables: Ints
    tables: Ints
    first_scope: Ints
    scopes: Ints
    axes: Ints
    first_input: Ints
    inputs: Ints
    offsets: Ints
    pool: Floats


class Spare(NamedTuple):
    """Scratch memory. `contexts` is also a result: each node's index in its layer's message, layer by layer."""

    digits: Ints
    places: Ints
    jumps: Ints
    row: Floats
    numbers: Ints
    contexts: Ints


@kernel
def compile_buckets(
    product: Product, domains: Domains, buckets: Buckets, flat: Flat, spare: Spare, strict: bool
) -> tuple[int, float]:
    """Fill in `flat`, and give how it went and the log of the product's sum. `strict` refuses an underflow."""
    n_layers, log_total = len(flat.nodes), 0.0
    for t in range(n_layers, n_layers + len(buckets.tables)):
        at, place = origin(product, domains, buckets.tables[t - n_layers]), buckets.offsets[t]
        while at >= 0:
            buckets.pool[place], place = product.values[at], place + 1
            at = advance(
                product,
                domains,
                buckets.axes[buckets.first_scope[t] : buckets.first_scope[t + 1]],
                spare.digits,
                at,
            )
        log_total += _rescale(buckets.pool[buckets.offsets[t] : place])
    for v in range(n_layers - 1, 0, -1):
        if log_total == -math.inf:
            break
        if _visit(domains, buckets, flat, spare, v, np.bool_(False)) and strict:
            return UNDERFLOW, log_total
        log_total += _rescale(buckets.pool[buckets.offsets[v] : buckets.offsets[v + 1]])
    if log_total == -math.inf:
        return IMPOSSIBLE, log_total
    flat.values[0], flat.entries[0], flat.nodes[0], n_values, n_entries, n_nodes = 1.0, 0, 1, 1, 1, 0
    for v in range(1, n_layers):
        flat.nodes[v] = _number_nodes(buckets, flat, spare, v, spare.contexts[n_nodes:])
        cells = flat.nodes[v] * flat.states[v]
        flat.first_value[v], n_values, n_nodes = n_values, n_values + cells, n_nodes + flat.nodes[v]
        for t in buckets.inputs[buckets.first_input[v] : buckets.first_input[v + 1]]:
            if t < n_layers:
                flat.first_entry[t], n_entries = n_entries, n_entries + cells
        if n_values > len(flat.values) or n_entries > len(flat.entries):
            return FULL, log_total
        _visit(domains, buckets, flat, spare, v, np.bool_(True))
    return DONE, log_total


@step
def _rescale(table: Floats) -> float:
    """Divide by the largest value, and give its log."""
    top = 0.0
    for value in table:
        top = value if value > top else top
    for i in range(len(table) if top > 0 else 0):
        table[i] /= top
    return math.log(top)


@step
def _number_nodes(buckets: Buckets, flat: Flat, spare: Spare, v: int, contexts: Ints) -> int:
    """Number the contexts that the parent's edges lead to, and point those edges at the numbers."""
    parent, size, count = flat.parents[v], buckets.offsets[v + 1] - buckets.offsets[v], 0
    entry = flat.entries[flat.first_entry[v] : flat.first_entry[v] + flat.nodes[parent] * flat.states[parent]]
    for context in range(size):
        spare.numbers[context] = -1
    for context in entry:
        if context >= 0:
            spare.numbers[context] = 0
    for context in range(size):
        if spare.numbers[context] == 0:
            spare.numbers[context], contexts[count], count = count, context, count + 1
    for edge in range(len(entry)):
        entry[edge] = spare.numbers[entry[edge]] if entry[edge] >= 0 else 0
    return count


@step
def _visit(domains: Domains, buckets: Buckets, flat: Flat, spare: Spare, v: int, down: Flag) -> bool:
    """Multiply a bucket's inputs in each context: for its message, or going `down` for its nodes.

    Says whether a product underflowed.
    """
    inputs = buckets.inputs[buckets.first_input[v] : buckets.first_input[v + 1]]
    scope = buckets.scopes[buckets.first_scope[v] : buckets.first_scope[v + 1]]
    k, row, places, underflow = domains.sizes[buckets.variables[v]], spare.row, spare.places, False
    _set_jumps(domains, buckets, spare, inputs, scope, k)
    for context in range(buckets.offsets[v + 1] - buckets.offsets[v]):
        if not down or spare.numbers[context] >= 0:
            total = 0.0
            for s in range(k):
                value, positive = 1.0, True
                for i in range(len(inputs)):
                    factor = buckets.pool[np.uint64(places[i] + s)]
                    value, positive = value * factor, positive & (factor > 0)
                row[s], total, underflow = value, total + value, underflow | (positive & (value < _TINY))
            if down:
                _write_node(domains, buckets, flat, spare, v, inputs, spare.numbers[context], total)
            else:
                buckets.pool[buckets.offsets[v] + context] = total
        for axis in range(len(scope) - 1, -1, -1):
            spare.digits[axis] += 1
            if spare.digits[axis] < domains.sizes[buckets.variables[scope[axis]]]:
                for i in range(len(inputs)):
                    places[i] += spare.jumps[axis * len(inputs) + i]
                break
            spare.digits[axis] = 0
    return underflow


@step
def _set_jumps(domains: Domains, buckets: Buckets, spare: Spare, inputs: Ints, scope: Ints, k: int) -> None:
    """How far each input's place moves when one axis of the context counts up and the later ones start over."""
    for i in range(len(inputs)):
        t = inputs[i]
        spare.places[i], own, stride, rewind = buckets.offsets[t], buckets.first_scope[t + 1] - 2, k, 0
        for axis in range(len(scope) - 1, -1, -1):
            size = domains.sizes[buckets.variables[scope[axis]]]
            has_axis = own >= buckets.first_scope[t] and buckets.scopes[own] == scope[axis]
            spare.jumps[axis * len(inputs) + i] = stride * has_axis - rewind
            if has_axis:
                own, rewind, stride = own - 1, rewind + stride * (size - 1), stride * size


@inlined
def _write_node(
    domains: Domains,
    buckets: Buckets,
    flat: Flat,
    spare: Spare,
    v: int,
    inputs: Ints,
    node: int,
    total: float,
) -> None:
    """A node's probabilities, and for each child the context that each of its edges leads to."""
    variable, first = buckets.variables[v], node * flat.states[v]
    choices = domains.choices[domains.first[variable] : domains.first[variable] + domains.sizes[variable]]
    for state in range(flat.states[v]):
        flat.values[flat.first_value[v] + first + state] = 0.0
    for s in range(len(choices)):
        flat.values[flat.first_value[v] + first + choices[s]] = spare.row[s] / total
    for i in range(len(inputs)):
        if inputs[i] < len(flat.nodes):
            entry, context = flat.first_entry[inputs[i]] + first, spare.places[i] - buckets.offsets[inputs[i]]
            for state in range(flat.states[v]):
                flat.entries[entry + state] = -1
            for s in range(len(choices)):
                flat.entries[entry + choices[s]] = context + s if spare.row[s] > 0 else -1
