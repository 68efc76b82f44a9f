"""Rough costs of the ways to answer, in seconds. Only their ratios matter."""

from cgpdg.engine.circuit import Circuit
from cgpdg.engine.layout import WIDTH
from cgpdg.network.compile.compiler import Plan
from cgpdg.network.compile.contest import TRIES
from cgpdg.tables.coded import padded

COMPILE = 80e-9  # for each table entry
_BUILD = 15e-9  # the same, with no search for an order
_ABSORB_CONTEXT = 12e-9
_ABSORB_ENTRY = 4e-9  # of the model's own tables
_RUN = 6e-9  # for each edge and tile
_RUN_OUT_OF_CACHE = 7e-9  # once fused
CACHED_EDGES = 1e6
_FUSE_GATE = 3e-5
_FUSE_EDGE = 5e-8
_ROW = 3e-4  # taking rows out of their table, and reading off their answers
_PLAN = 4e-4
_PLAN_PER_VARIABLE = 5e-6


def planning(n_variables: int) -> float:
    """Of making one plan."""
    return _PLAN + _PLAN_PER_VARIABLE * n_variables


def planning_apart(n_variables: int, n_at_once: int) -> float:
    """For each row that gets its own plan, when so many are planned side by side."""
    return (_ROW + planning(n_variables * n_at_once)) / n_at_once


def absorbing(plan: Plan) -> float:
    """Of taking the posterior from a plan, without a graph."""
    return _ABSORB_CONTEXT * plan.n_contexts + _ABSORB_ENTRY * plan.n_entries


def running(edges: float, n_rows: int) -> float:
    """Of both passes."""
    return edges * (_RUN if edges < CACHED_EDGES else _RUN_OUT_OF_CACHE) * padded(n_rows) / WIDTH


def fusing(circuit: Circuit) -> float:
    """Of rewriting its gates."""
    return _FUSE_GATE * len(circuit.tables.gates) + _FUSE_EDGE * len(circuit.tables.edges)


def one_round(plan: Plan, circuit: Circuit) -> float:
    """Of the contest, whose first leader is this plan with this circuit."""
    return planning((1 + TRIES) * plan.compiler.n_variables) + _BUILD * plan.size + fusing(circuit)
