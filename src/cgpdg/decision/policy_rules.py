"""A policy as rules that a person can read."""

from typing import NamedTuple

import numpy as np

from cgpdg.core.variables import State
from cgpdg.decision.solution import Solution


class Rule(NamedTuple):
    """Take the `option` in the case that is `given`, which comes about with some `probability`."""

    given: dict[str, State]
    option: State
    probability: float


def rules_of(solution: Solution, decision: str, limit: int | None = None) -> tuple[list[Rule], int]:
    """Every row of a policy or, with a `limit`, the likeliest of those that come about. And how many do."""
    odds = solution.frequencies(decision).to_numpy()
    n_possible = int(np.count_nonzero(odds))
    rows = (
        np.arange(len(odds)) if limit is None else np.sort(np.argsort(-odds, kind="stable")[: min(limit, n_possible)])
    )
    policy = solution.policies[decision].iloc[rows]
    columns = {str(name): policy.index.get_level_values(str(name)).tolist() for name in policy.index.names if name}
    rules = [
        Rule({name: states[i] for name, states in columns.items()}, option, probability)
        for i, (option, probability) in enumerate(zip(policy[decision].tolist(), odds[rows].tolist(), strict=True))
    ]
    return rules, n_possible
