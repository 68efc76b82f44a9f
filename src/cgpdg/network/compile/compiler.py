"""From a product of factors to a decision graph, for the whole model or for what some evidence leaves of it."""

import copy
from collections.abc import Sequence

import numpy as np

from cgpdg.core.arrays import Array, Bools, Floats, Ints, lengths, starts
from cgpdg.core.errors import ModelError
from cgpdg.core.limits import check_memory, memory_limit
from cgpdg.core.variables import Discrete
from cgpdg.engine.circuit import Circuit
from cgpdg.engine.elimination.buckets import (
    BUILD,
    COUNT,
    FLOW,
    FULL,
    SEND,
    UNDERFLOW,
    Spare,
    compile_buckets,
    make_spare,
)
from cgpdg.engine.elimination.domains import Domains, TableProduct, narrow
from cgpdg.engine.elimination.ordering import RULES, WEIGHTED_FILL, Cliques, Order, eliminate
from cgpdg.engine.elimination.pool import Buckets, lay_buckets, products
from cgpdg.engine.flat import Flat
from cgpdg.engine.parts import Block, Part
from cgpdg.graph.reduction import merge_nodes, parts_of
from cgpdg.network.compile.arrangement import Outline, outlines
from cgpdg.network.compile.factors import Factors

_BYTES_PER_CELL = 48  # of a node's table, in the graph and then in its circuit
_RUNNING_BYTES = 32  # more for each cell that is not 0, once the circuit has its program
_SEARCH_STEP = 300  # trying one more order costs about as much for each variable as so many table entries
_MOST_ORDERS = 400
_PATIENCE = 40  # orders, after which one that is far too large and still the best is given up
_JITTERS = 0.1, 0.4, 1.0  # how much a variable's score may be raised at random
_SHAKEN = 0.2, 0.5, 1.0  # the share of the variables that get a new jitter
_HOPELESS = 1e24  # a plan with more table entries has an infinite size
_REMEDY = "Observe more variables or name fewer targets, ask for an estimate with likelihood_weighting"


class UnderflowError(ModelError):
    """Elimination met a probability too small for a double."""


class Compiler:
    """A model's factors as arrays, from which any number of graphs can be compiled.

    Each block takes part as one more variable, of one state, that must go before its discrete parents.
    """

    def __init__(self, factors: Factors) -> None:
        self.factors = factors
        self.n_variables = len(factors.variables)
        self.ids = {name: i for i, name in enumerate(factors.variables)}
        self.outlines = outlines(factors.regressions)
        states = [len(v.states) if isinstance(v, Discrete) else 0 for v in factors.variables.values()]
        self.states = np.array(states + [1] * len(self.outlines), np.int64)
        self.first_state: Ints = starts(self.states.tolist())
        stand_ins = range(self.n_variables, len(self.states))
        scopes = [f.scope for f in factors.tables] + [
            (*o.scope, v) for o, v in zip(self.outlines, stand_ins, strict=True)
        ]
        tables = [np.asarray(f.table, order="C") for f in factors.tables]
        strides = [stride // 8 for table in tables for stride in table.strides]
        self.product = TableProduct(
            starts(map(len, scopes)),
            np.array([v for scope in scopes for v in scope], np.int64),
            np.array(strides + [0] * sum(len(o.scope) + 1 for o in self.outlines), np.int64),
            starts([table.size for table in tables] + [1] * len(self.outlines)),
            np.concatenate([*tables, np.ones(len(self.outlines))], axis=None),
        )
        self.children = np.array([f.child for f in factors.tables] + list(stand_ins), np.int64)
        self.owners = np.arange(len(scopes)).repeat(lengths(self.product.first_axis))
        self.has_zero = (
            np.minimum.reduceat(self.product.values, self.product.first_value[:-1]) == 0
            if scopes
            else np.zeros(0, bool)
        )
        self.variable_of = np.arange(len(self.states)).repeat(self.states)
        self.directed = factors.directed
        self.n_copies = 1

    def repeated(self, n_copies: int) -> "Compiler":
        """So many copies of a discrete model, which share nothing but their numbers. It is only for making plans."""

        def tiled(array: Array, shift: int = 0) -> Array:
            """Each copy's entries are `shift` more than those before."""
            return np.add.outer(shift * np.arange(n_copies), array).ravel()

        def tiled_starts(first: Ints, shift: int) -> Ints:
            return np.append(tiled(first[:-1], shift), shift * (n_copies - 1) + first[-1])

        product = self.product
        twin = copy.copy(self)
        twin.n_copies = n_copies
        twin.n_variables = n_copies * self.n_variables
        twin.states = tiled(self.states)
        twin.first_state = tiled_starts(self.first_state, len(self.variable_of))
        twin.variable_of = tiled(self.variable_of, self.n_variables)
        twin.children = np.where(tiled(self.children) < 0, -1, tiled(self.children, self.n_variables))
        twin.owners = tiled(self.owners, len(self.children))
        twin.has_zero = np.tile(self.has_zero, n_copies)
        twin.product = product._replace(
            first_axis=tiled_starts(product.first_axis, len(product.axes)),
            axes=tiled(product.axes, self.n_variables),
            strides=tiled(product.strides),
            first_value=tiled_starts(product.first_value, 0),
        )
        return twin

    def plan(
        self, allowed: Bools | None = None, needed: Bools | None = None, children_first: bool = False
    ) -> "Plan | None":
        """A plan for the `allowed` states (laid out by `first_state`), or `None` if they are impossible.

        Only the `needed` variables are kept, which must include their ancestors.
        """
        present = self.states > 0
        if needed is not None:
            present[: self.n_variables] &= needed
        allowed = np.ones(len(self.variable_of), bool) if allowed is None else allowed
        sizes = np.bincount(self.variable_of[allowed], minlength=len(self.states))
        # A stable sort brings each variable's allowed states to the front of its run.
        choices = np.argsort(2 * self.variable_of + ~allowed, kind="stable") - self.first_state[self.variable_of]
        domains = Domains(self.first_state, sizes, choices)
        used = (self.children < 0) | present[self.children]
        if not sizes[present].all():
            return None
        if (zeroed := np.flatnonzero(used & self.has_zero)).size:
            times = np.zeros(len(sizes), np.int64), np.zeros(len(used), np.int64)
            if not narrow(self.product, domains, zeroed, np.zeros(len(choices), bool), *times, np.zeros((2, 65), int)):
                return None
        return Plan(self, domains, present, used, children_first)


class Plan:
    """An elimination order, and so the size of the graph before anything is allocated."""

    def __init__(self, compiler: Compiler, domains: Domains, present: Bools, used: Bools, children_first: bool) -> None:
        self.compiler = compiler
        self.domains = domains
        self.present = present
        self.children_first = children_first
        self.tables = np.flatnonzero(used)
        product = compiler.product
        # A variable with one state left links nothing.
        is_block = np.arange(len(present)) >= compiler.n_variables
        self.axes = np.flatnonzero(used[compiler.owners] & ((domains.sizes > 1) | is_block)[product.axes])
        first = compiler.owners[self.axes].searchsorted(np.append(self.tables, len(used)))
        children = compiler.children[self.tables]
        leads = is_block[children] & (children >= 0) | (children_first & (domains.sizes[children] > 1))
        self._cliques = Cliques(first, product.axes[self.axes], np.where(leads, children, -1))
        self._weights = domains.sizes.copy()
        self._weights[is_block] = [4 * outline.context_size for outline in compiler.outlines]
        self.order = self._try(WEIGHTED_FILL, None, _HOPELESS)
        self.first_size = self.order.size
        self._tries = 0
        self._recipe = WEIGHTED_FILL, np.ones(len(present))  # the rule and the jitter that gave the order

    @property
    def size(self) -> float:
        """The entries of all buckets' tables: the work of compiling, and a bound on the graph's edges."""
        return self.order.size

    def without_evidence(self, children_first: bool = False) -> "Plan":
        """A plan for the same variables, with all their states allowed."""
        plan = self.compiler.plan(None, self.present[: self.compiler.n_variables], children_first)
        assert plan is not None  # it allows more than this plan does
        return plan

    def improve(self, effort: float = 1.0) -> "Plan":
        """Try other orders, until that has cost about `effort` times what compiling will."""
        one_try = _SEARCH_STEP * (len(self.order.variables) + 10)
        while self._tries < min(effort * self.size / one_try - 1, _MOST_ORDERS) and not self._is_hopeless():
            rng = np.random.default_rng(self._tries)
            jitter = 1 + rng.random(len(self.present)) * rng.choice(_JITTERS) * (self._tries >= len(RULES) - 1)
            self._tries += 1
            rule = (WEIGHTED_FILL + self._tries) % len(RULES)
            order = self._try(rule, jitter, min(self.size, _HOPELESS))
            if order.size < self.size:
                self.order = order
                self._recipe = rule, jitter
        return self

    def varied(self, rng: np.random.Generator, bound: float) -> "Plan":
        """The same plan with an order that is near this one, and whose size is infinite if it passes `bound`."""
        rule, jitter = self._recipe
        is_shaken = rng.random(len(jitter)) < rng.choice(_SHAKEN)
        jitter = np.where(is_shaken, 1 + rng.random(len(jitter)) * rng.choice(_JITTERS), jitter)
        twin: Plan = copy.copy(self)
        twin.order = self._try(rule, jitter, bound)
        twin._recipe = rule, jitter
        return twin

    def _is_hopeless(self) -> bool:
        """Whether no order will fit in memory: the best is far too large, or none has beaten the first."""
        if self._tries >= _PATIENCE and self.size == self.first_size:
            return 16 * self.size > memory_limit()
        return self._tries >= 2 * len(RULES) and self.size > 300 * memory_limit()

    def _try(self, rule: int, jitter: Floats | None, bound: float) -> Order:
        """One order. One table that passes `bound` by itself spares the search, which is quadratic in its scope."""
        logs = np.append(0, np.log(self._weights[self._cliques.members]).cumsum())[self._cliques.first]
        if lengths(logs).max(initial=0) > np.log(max(bound, 1)):
            return Order(np.empty(0, np.int64), np.zeros(1, np.int64), np.empty(0, np.int64), np.inf)
        return eliminate(self._cliques, self._weights, self.present, rule, jitter, bound)

    @property
    def n_contexts(self) -> float:
        """The entries of all messages."""
        return float(self._messages().sum())

    @property
    def n_entries(self) -> float:
        """The entries of the model's own tables, at the allowed states."""
        return float(products(self.domains.sizes[self._cliques.members], self._cliques.first).sum())

    def _messages(self) -> Array:
        return products(self.domains.sizes[self.order.contexts], self.order.first_context)

    @property
    def memory(self) -> float:
        """The bytes that compiling needs before it builds a node. No plan may have more table entries than that."""
        order = self.order
        if self.size > 1e18:
            return self.size
        messages = self._messages()
        copies = (messages * self._weights[order.variables])[order.variables >= self.compiler.n_variables].sum()
        return float(max(16 * messages.sum() + 8 * copies, self.size))

    @property
    def most_memory(self) -> float:
        """The bytes that compiling and running need if no entry is 0."""
        return self.memory + (_BYTES_PER_CELL + _RUNNING_BYTES) * self.size

    def compile(self) -> "Compiled | None":
        """The graph, not yet merged, or `None` if the allowed states are impossible."""
        log_total, flat, buckets, spare = self._eliminate(BUILD)
        if log_total == -np.inf:
            return None
        return Compiled(self, flat, buckets._replace(pool=np.empty(0)), spare.contexts, log_total)

    def log_total(self) -> float:
        """The log of the product's sum over the allowed states."""
        return self._eliminate(SEND)[0]

    def marginals(self) -> tuple[float, Floats]:
        """`log_total`, and the probability of each state (laid out by `first_state`) given the allowed ones."""
        log_total, _, _, spare = self._eliminate(FLOW)
        return log_total, self._probabilities(spare)

    def of_each_copy(self, with_marginals: bool) -> tuple[Floats, Floats]:
        """`log_total` and the marginals, or zeros, with a row for each of the compiler's copies."""
        compiler = self.compiler
        _, _, buckets, spare = self._eliminate(FLOW if with_marginals else SEND)
        layer_copies = buckets.variables[1:] * compiler.n_copies // compiler.n_variables
        table_copies = buckets.tables * compiler.n_copies // max(len(compiler.children), 1)
        with np.errstate(divide="ignore"):
            logs = np.log(spare.tops[1:])
        log_totals = np.bincount(np.append(layer_copies, table_copies), logs, compiler.n_copies)
        return log_totals.astype(float), self._probabilities(spare).reshape(compiler.n_copies, -1)

    def _probabilities(self, spare: Spare) -> Floats:
        """Each variable's flows are divided by their sum, so that rounding takes none past 1, nor a sure one below."""
        domains = self.domains
        probabilities = np.zeros(len(domains.choices))
        places = spare.flows[: len(probabilities)].nonzero()[0]
        owners = self.compiler.variable_of[places]
        flows = spare.flows[places]
        probabilities[domains.first[owners] + domains.choices[places]] = flows / np.bincount(owners, flows)[owners]
        return probabilities

    def expected_counts(self) -> tuple[float, Floats]:
        """`log_total`, and the posterior of each table's entries, laid out as the product's values.

        A table that the plan leaves out gets zeros. Odds below 1e-290 count as 0, where the other methods raise.
        """
        log_total, _, _, spare = self._eliminate(COUNT)
        return log_total, spare.counts

    def _eliminate(self, goal: int) -> tuple[float, Flat, Buckets, Spare]:
        limit = memory_limit()
        if 64 * self.size > limit:
            check_memory(self.memory, "Exact inference", _REMEDY)
        buckets, parents = lay_buckets(
            self.compiler.product, self.domains, self.order, self.tables, self.axes, self._cliques.first
        )
        states = self.compiler.states[buckets.variables]
        states[0] = 1
        contexts = buckets.offsets[1 : len(states) + 1] - buckets.offsets[: len(states)]
        room = int(min(limit / _BYTES_PER_CELL, 2**31 - 1)) if goal == BUILD else 1
        cells = contexts * states
        nodes, first_value, first_entry = np.zeros((3, len(states)), np.int64)
        values = np.empty(min(cells.sum(), room))
        entries = np.empty(min(1 + cells[parents[1:]].sum(), 2 * room), np.int32)
        values[0] = nodes[0] = 1  # layer 0's
        entries[0] = 0
        flat = Flat(parents, nodes, states, first_value, first_entry, values, entries)
        spare = make_spare(self.compiler.product, self.domains, buckets, goal)
        strict = not (self.children_first or goal == COUNT)
        outcome, log_total = compile_buckets(self.compiler.product, self.domains, buckets, flat, spare, goal, strict)
        if outcome == UNDERFLOW:
            raise UnderflowError("The factors give some states odds below 1e-290. Bring their values closer, or use 0.")
        if outcome == FULL:
            check_memory(max(self.most_memory, 2 * memory_limit()), "At worst, exact inference", _REMEDY)
        return log_total, flat, buckets, spare


class Compiled:
    """The model given the allowed states, whose probability is `exp(log_total)`. Part i has `variables[i]`."""

    def __init__(self, plan: Plan, flat: Flat, buckets: Buckets, contexts: Ints, log_total: float) -> None:
        self.plan = plan
        self.flat = flat
        self.log_total = log_total
        self.variables = buckets.variables[1:]
        self._buckets = buckets
        self._contexts = contexts
        self._first_node = np.append(0, flat.nodes[1:].cumsum())
        n = plan.compiler.n_variables
        self.outlines = {
            int(i): plan.compiler.outlines[self.variables[i] - n] for i in np.flatnonzero(self.variables >= n)
        }
        self.blocks = {i: self._block(i, outline) for i, outline in self.outlines.items()}

    def states(self, part: int, variables: Sequence[int]) -> list[Array]:
        """Before `merge`: at each node of a part, the state of each of these variables of its context."""
        buckets = self._buckets
        domains = self.plan.domains
        scope = buckets.variables[buckets.scopes[buckets.first_scope[part + 1] : buckets.first_scope[part + 2]]]
        contexts = self._contexts[self._first_node[part] : self._first_node[part + 1]]
        digits = dict(
            zip(
                scope.tolist(),
                np.unravel_index(contexts, domains.sizes[scope]) if len(scope) else (),
                strict=True,
            )
        )
        return [domains.choices[domains.first[v] + digits.get(v, 0 * contexts)] for v in variables]

    def merge(self) -> "Compiled":
        """Merge equivalent nodes, in place."""
        self.blocks = merge_nodes(self.flat, self.blocks)
        return self

    def circuit(self) -> Circuit:
        """The graph as the engine runs it."""
        return Circuit(self.flat, self.variables, self.blocks, self.plan.compiler.n_variables)

    def parts(self) -> list[Part]:
        """The graph's layers and blocks."""
        return parts_of(self.flat, self.variables.tolist(), self.blocks)

    def _block(self, part: int, outline: Outline) -> Block:
        states = dict(zip(outline.scope, self.states(part, outline.scope), strict=True))
        return outline.block(
            int(self.flat.parents[part + 1]) - 1, self.flat.entry(part + 1), states, self.flat.nodes[part + 1]
        )
