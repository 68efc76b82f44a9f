"""Bucket elimination, which turns a product of tables into a decision graph.

Going up, each variable's bucket sums it out and sends the result to its parent. Going down, each context
of positive probability becomes a node that holds P(variable | context). No bucket's full table is stored.
A graph that has absorbed all the evidence is the posterior, so its flows can be taken without storing it either.
"""

import math
from typing import NamedTuple

import numpy as np

from cgpdg.core.arrays import Floats, Ints, lengths
from cgpdg.engine.elimination.domains import Domains, TableProduct, advance, last_axis, origin
from cgpdg.engine.elimination.messages import MOST_ROWS, Kept, visit
from cgpdg.engine.elimination.pool import ZERO, Buckets, Walk, begin, count_up, first_lanes, make_walk, row_product
from cgpdg.engine.flat import Flat
from cgpdg.engine.layout import TINY, WIDTH
from cgpdg.engine.run import aligned
from cgpdg.engine.simd.jit import Flag, checkpoint, inlined, kernel, step
from cgpdg.engine.simd.loops import few
from cgpdg.engine.simd.vector import larger, load, smaller, splat, store, total, where

DONE, UNDERFLOW, FULL = range(3)
# The goal: to send the messages, and then to build the nodes or pass their flows on. To COUNT is to pass them to the
# tables as well.
SEND, BUILD, FLOW, COUNT = range(4)


class Spare(NamedTuple):
    """Scratch memory, and four results.

    `tops` has what each input was divided by. `contexts` has each node's index in its layer's message, layer by
    layer. `flows` has the posterior of each state, laid out as the domains, and then room for that of each context,
    laid out as the pool. `counts` has that of each entry of a table, laid out as the product's values.
    """

    walk: Walk
    kept: Kept
    row: Floats
    numbers: Ints
    lows: Floats  # each input's least positive value, once divided
    tops: Floats
    contexts: Ints
    flows: Floats
    counts: Floats


def make_spare(product: TableProduct, domains: Domains, buckets: Buckets, goal: int) -> Spare:
    """The memory that a goal needs."""
    n_layers = len(buckets.variables)
    n_contexts = buckets.offsets[n_layers]
    n_flows = buckets.offsets[-1] if goal == COUNT else n_contexts * (goal == FLOW)
    rows, sums = aligned(2 * MOST_ROWS * WIDTH).reshape(2, MOST_ROWS, WIDTH)
    lows, tops = np.empty((2, len(buckets.offsets) - 1))
    return Spare(
        walk=make_walk(lengths(buckets.first_input)[1:].max(initial=0), lengths(buckets.first_scope).max()),
        kept=Kept(rows, sums, np.empty(MOST_ROWS, np.int64)),
        row=np.empty(domains.sizes.max() + 2 * WIDTH),
        numbers=np.empty(lengths(buckets.offsets)[:n_layers].max() if goal == BUILD else 0, np.int32),
        lows=lows,
        tops=tops,
        contexts=np.empty(n_contexts * (goal == BUILD), np.int32),
        flows=np.zeros(len(domains.choices) + n_flows + WIDTH),
        counts=np.zeros(len(product.values) * (goal == COUNT)),
    )


@kernel
def compile_buckets(
    product: TableProduct, domains: Domains, buckets: Buckets, flat: Flat, spare: Spare, goal: int, strict: bool
) -> tuple[int, float]:
    """SEND the messages, and then BUILD `flat` or take each FLOW or COUNT, if that is the `goal`.

    Gives how it went, and the log of the product's sum. `strict` refuses an underflow.
    """
    n_layers = len(flat.nodes)
    log_total = 0.0
    for t in range(n_layers, n_layers + len(buckets.tables)):
        checkpoint()
        _copy_table(product, domains, buckets, spare, t, buckets.tables[t - n_layers], np.bool_(False))
        log_total += _rescale(buckets, spare, t)
    for v in range(n_layers - 1, 0, -1):
        checkpoint()
        least = 1.0
        for t in buckets.inputs[buckets.first_input[v] : buckets.first_input[v + 1]]:
            least *= spare.lows[t]
        if strict and least < TINY and _underflows(domains, buckets, spare, v):
            return UNDERFLOW, log_total
        visit(domains, buckets, spare.walk, spare.kept, v, spare.flows, ZERO)
        log_total += _rescale(buckets, spare, v)
    for t in buckets.inputs[buckets.first_input[0] : buckets.first_input[1]]:  # those with no variable left
        if goal == COUNT or (goal == FLOW and t < n_layers):
            spare.flows[len(domains.choices) + buckets.offsets[t]] = 1.0
    n_values = n_entries = 1  # layer 0's
    n_nodes = 0
    for v in range(1, n_layers if goal != SEND and log_total > -math.inf else 0):
        checkpoint()
        if goal == BUILD:
            flat.nodes[v] = _number_nodes(buckets, flat, spare, v, spare.contexts[n_nodes:])
            cells = flat.nodes[v] * flat.states[v]
            flat.first_value[v] = n_values
            n_values += cells
            n_nodes += flat.nodes[v]
            for t in buckets.inputs[buckets.first_input[v] : buckets.first_input[v + 1]]:
                if t < n_layers:
                    flat.first_entry[t] = n_entries
                    n_entries += cells
            if n_values > len(flat.values) or n_entries > len(flat.entries):
                return FULL, log_total
            _build(domains, buckets, flat, spare, v)
        else:
            _share(buckets, spare.flows[len(domains.choices) :], v, spare.tops[v])
            n_flowing = len(spare.tops) if goal == COUNT else n_layers
            visit(domains, buckets, spare.walk, spare.kept, v, spare.flows, n_flowing)
    for t in range(n_layers, n_layers + len(buckets.tables) if goal == COUNT and log_total > -math.inf else 0):
        _copy_table(product, domains, buckets, spare, t, buckets.tables[t - n_layers], np.bool_(True))
    return DONE, log_total


@step
def _copy_table(
    product: TableProduct, domains: Domains, buckets: Buckets, spare: Spare, t: int, f: int, back: Flag
) -> None:
    """Make input t of table f's entries at the allowed states, or copy its flows `back` as the table's counts."""
    axes = buckets.axes[buckets.first_scope[t] : buckets.first_scope[t + 1]]
    at = origin(product, domains, f)
    place = buckets.offsets[t]
    choices, stride = last_axis(product, domains, axes)
    while at >= 0:
        checkpoint()
        for s in few(0, len(choices)):
            entry = np.uint64(at + (choices[s] - choices[0]) * stride)
            if back:
                spare.counts[entry] = spare.flows[len(domains.choices) + place + s]
            else:
                buckets.pool[np.uint64(place + s)] = product.values[entry]
        place += len(choices)
        at = advance(product, domains, axes[:-1], spare.walk.digits, at)


@step
def _rescale(buckets: Buckets, spare: Spare, t: int) -> float:
    """Divide an input by its largest value, and give that value's log."""
    table = buckets.pool[buckets.offsets[t] : buckets.offsets[t + 1]]
    tops, lows = splat(0.0), splat(math.inf)
    for s in range(0, len(table), WIDTH):
        values = first_lanes(spare.walk, len(table) - s) * load(table, s)
        tops, lows = larger(tops, values), smaller(lows, where(values > 0.0, values, math.inf))
    store(spare.row, 0, tops)
    store(spare.row, WIDTH, lows)
    top, low = 0.0, math.inf
    for lane in few(0, len(table) if len(table) < WIDTH else WIDTH):
        top = spare.row[lane] if spare.row[lane] > top else top
        low = spare.row[WIDTH + lane] if spare.row[WIDTH + lane] < low else low
    for i in range(len(table) if 0 < top != 1 else 0):
        table[i] /= top
    spare.tops[t] = top
    spare.lows[t] = low / top
    return math.log(top)


@step
def _number_nodes(buckets: Buckets, flat: Flat, spare: Spare, v: int, contexts: Ints) -> int:
    """Number the contexts that the parent's edges lead to, and point those edges at the numbers."""
    parent = flat.parents[v]
    size = buckets.offsets[v + 1] - buckets.offsets[v]
    count = 0
    entry = flat.entries[flat.first_entry[v] : flat.first_entry[v] + flat.nodes[parent] * flat.states[parent]]
    for context in range(size):
        spare.numbers[context] = -1
    for context in entry:
        if context >= 0:
            spare.numbers[context] = 0
    for context in range(size):
        if spare.numbers[context] == 0:
            spare.numbers[context] = count
            contexts[count] = context
            count += 1
    for edge in range(len(entry)):
        entry[edge] = spare.numbers[entry[edge]] if entry[edge] >= 0 else 0
    return count


@step
def _share(buckets: Buckets, flows: Floats, v: int, top: float) -> None:
    """Divide each context's flow by the sum of its row. Times a state's entry, that gives the edge's flow."""
    message = buckets.pool[buckets.offsets[v] : buckets.offsets[v + 1]]
    shares = flows[buckets.offsets[v] :]
    for context in range(len(message)):
        shares[context] /= message[context] * top if shares[context] > 0 else 1.0


@step
def _underflows(domains: Domains, buckets: Buckets, spare: Spare, v: int) -> bool:
    """Whether positive entries of a bucket's inputs have a tiny product anywhere."""
    inputs = buckets.inputs[buckets.first_input[v] : buckets.first_input[v + 1]]
    walk = spare.walk
    n_axes = begin(domains, buckets, walk, v, inputs)
    row = spare.row[: domains.sizes[buckets.variables[v]]]
    for _ in range(buckets.offsets[v + 1] - buckets.offsets[v]):
        checkpoint()
        _multiply(buckets.pool, walk, len(inputs), row)
        for s in few(0, len(row)):
            is_lost = row[s] < TINY
            for i in few(0, len(inputs) if is_lost else 0):
                is_lost &= buckets.pool[walk.places[i] + s] > 0
            if is_lost:
                return True
        count_up(walk, ZERO, n_axes, ZERO, len(inputs))
    return False


@step
def _build(domains: Domains, buckets: Buckets, flat: Flat, spare: Spare, v: int) -> None:
    """Write a node for each context that has a number."""
    inputs = buckets.inputs[buckets.first_input[v] : buckets.first_input[v + 1]]
    n_axes = begin(domains, buckets, spare.walk, v, inputs)
    row = spare.row[: domains.sizes[buckets.variables[v]]]
    for node in spare.numbers[: buckets.offsets[v + 1] - buckets.offsets[v]]:
        checkpoint()
        if node >= 0:
            mass = _multiply(buckets.pool, spare.walk, len(inputs), row)
            _write_node(domains, buckets, flat, spare, v, inputs, node, mass)
        count_up(spare.walk, ZERO, n_axes, ZERO, len(inputs))


@inlined
def _multiply(pool: Floats, walk: Walk, n_inputs: int, row: Floats) -> float:
    """Write the product of the inputs' rows, and give its sum. The row has a tile of room past its end."""
    sums = splat(0.0)
    for tile in few(0, (len(row) + WIDTH - 1) // WIDTH):
        state = tile * WIDTH
        product = row_product(pool, walk, ZERO, n_inputs, state, first_lanes(walk, len(row) - state))
        store(row, state, product)
        sums += product
    return float(total(sums))


@inlined
def _write_node(
    domains: Domains,
    buckets: Buckets,
    flat: Flat,
    spare: Spare,
    v: int,
    inputs: Ints,
    node: int,
    mass: float,
) -> None:
    """A node's probabilities, and for each child the context that each of its edges leads to."""
    variable = buckets.variables[v]
    first = node * flat.states[v]
    choices = domains.choices[domains.first[variable] : domains.first[variable] + domains.sizes[variable]]
    for state in range(flat.states[v]):
        flat.values[flat.first_value[v] + first + state] = 0.0
    for s in range(len(choices)):
        flat.values[flat.first_value[v] + first + choices[s]] = spare.row[s] / mass
    for i in range(len(inputs)):
        if inputs[i] < len(flat.nodes):
            entry = flat.first_entry[inputs[i]] + first
            context = spare.walk.places[i] - buckets.offsets[inputs[i]]
            for state in range(flat.states[v]):
                flat.entries[entry + state] = -1
            for s in range(len(choices)):
                flat.entries[entry + choices[s]] = context + s if spare.row[s] > 0 else -1
