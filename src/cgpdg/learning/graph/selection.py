"""Choosing the regressors of one variable."""

import numpy as np

from cgpdg.core.arrays import Bools, Floats

_EXPLAINED = 1e-7  # a regressor with less than this share of its variance left adds nothing


def select(
    covariances: Floats, counts: Floats, target: int, allowed: Bools, penalty: float, most: int, floor: float = 1e-6
) -> tuple[int, ...]:
    """Add the best regressor while it gains more log likelihood than it costs, up to `most` of them.

    `covariances[0]` is over all `counts[0]` rows, and a weight costs `penalty`. Any others are those of groups of
    the rows, in which a regressor may instead have its own weights at that cost each.
    """
    variances = np.einsum("gkk->gk", covariances)
    left = variances.copy()
    towards = covariances[:, target].copy()
    allowed = allowed.copy()
    factors = np.zeros((len(covariances), most, len(allowed)))
    chosen: list[int] = []
    while len(chosen) < most:
        inverses = np.divide(1, left, out=np.zeros_like(left), where=left > _EXPLAINED * variances + 1e-30)
        before = left[:, [target]]
        after = np.maximum(before - towards * towards * inverses, floor)
        freedom = np.maximum(counts[:, None] - len(chosen) - 2, 0)
        gains = freedom / 2 * np.log(np.maximum(before, floor) / after) - penalty
        gains = np.where(allowed, np.maximum(gains[0], gains[1:].sum(axis=0)), 0.0)
        if gains[best := int(gains.argmax())] <= 0:
            break
        # One more column of the Cholesky factor takes this regressor out of all the others.
        known = factors[:, : len(chosen)]
        column = (covariances[:, best] - (known[:, None, :, best] @ known)[:, 0]) * np.sqrt(inverses[:, [best]])
        factors[:, len(chosen)] = column
        allowed[best] = False
        left = left - column * column
        towards = towards - column * column[:, [target]]
        chosen.append(best)
    return tuple(sorted(chosen))
