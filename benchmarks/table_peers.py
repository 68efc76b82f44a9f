"""The peers' figures on the drawn tables. If `CGPDG_PEERS` names a folder, each is measured once and kept there."""

import os
import sys

import numpy as np
from joblib import Memory

from benchmarks import imputers, synthesisers
from benchmarks.drawn_tables import drawn
from benchmarks.predictors import linear, scored

IMPUTERS = {"missForest": imputers.miss_forest, "miceforest": imputers.mice_forest}
SYNTHESISERS = {"CART": synthesisers.cart_synthesis}
SYNTHESISERS |= {"arfpy": synthesisers.adversarial_forest} if synthesisers.ARF_PYTHON else {}

kept = Memory(os.environ.get("CGPDG_PEERS"), verbose=0).cache


@kept
def imputed_by(peer, name, seed):
    """miceforest fails where a mask leaves a column one state."""
    try:
        return imputers.imputed(IMPUTERS[peer], drawn()[name].rows, seed)
    except Exception as error:
        if peer != "miceforest":
            raise
        print(f"miceforest failed on a mask of {name}: {error!r}", file=sys.stderr)
        return np.nan, np.nan, np.nan


@kept
def hyperimputed(name, seed):
    return imputers.hyperimputed(drawn()[name].rows, seed)


@kept
def predicted_by_linear(name, is_class, seed):
    table = drawn()[name]
    return scored(linear(is_class), table.rows, table.label if is_class else table.number, is_class, seed)


@kept
def sampled_by(peer, name, seed):
    return synthesisers.judged(SYNTHESISERS[peer], drawn()[name].rows, seed)
