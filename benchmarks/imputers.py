"""The imputers that we are compared with, and the errors that all are judged by."""

import io
import os
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from benchmarks.harness import timed
from benchmarks.public_tables import categorised, continuous, punched

HYPERIMPUTE_PYTHON = os.environ.get("CGPDG_HYPERIMPUTE_PYTHON")
"""A Python that has HyperImpute, which needs NumPy below 2 and scikit-learn below 1.4."""

_REMOVED = 0.2  # of the cells

# It writes its processor seconds, and then the filled cells.
_HYPERIMPUTE = """
import contextlib, sys, time, pandas
from hyperimpute.plugins.imputers import Imputers
rows = pandas.read_csv(sys.stdin)
imputer = Imputers().get("hyperimpute")
start = time.process_time()
with contextlib.redirect_stdout(sys.stderr):
    filled = imputer.fit_transform(rows)
print(time.process_time() - start)
filled.to_csv(sys.stdout, index=False)
"""


def imputed(imputer, rows, seed):
    """The two errors on one mask, and the seconds."""
    holed = punched(rows, _REMOVED, seed)
    seconds, filled = timed(lambda: imputer(holed, rows))
    return *errors(rows, holed, filled), seconds


def hyperimputed(rows, seed):
    """The same for HyperImpute (Jarrett et al., 2022) with its defaults. It takes states as numbers, and may fail."""
    holed = punched(rows, _REMOVED, seed)
    frame = categorised(holed, rows)
    cells = pd.DataFrame(_cells(frame)).to_csv(index=False)
    words = [HYPERIMPUTE_PYTHON, "-c", _HYPERIMPUTE]
    done = subprocess.run(words, input=cells, capture_output=True, text=True, check=False)
    if done.returncode:
        print(f"HyperImpute failed on a mask: {done.stderr.splitlines()[-1]}", file=sys.stderr)
        return None
    seconds, filled = done.stdout.split("\n", 1)
    return *errors(rows, holed, _like(frame, pd.read_csv(io.StringIO(filled)).to_numpy())), float(seconds)


def _cells(frame):
    """A matrix with each state as its position."""
    return np.column_stack([c.cat.codes.mask(c.isna()) if c.dtype == "category" else c for _, c in frame.items()])


def _like(frame, cells):
    """The reverse of `_cells`, with the nearest state."""
    filled = pd.DataFrame(cells, columns=frame.columns)
    for name, column in frame.select_dtypes("category").items():
        states = column.cat.categories
        filled[name] = states[filled[name].round().clip(0, len(states) - 1).astype(int)]
    return filled


def errors(truth, holed, filled):
    """Over the removed cells: the root mean square of standardised errors, and the share of wrong states."""
    removed = holed.isna() & truth.notna()
    numeric = continuous(truth)
    gaps = [((filled[n].astype(float) - truth[n]) / truth[n].std())[removed[n]] for n in numeric]
    wrong = [(filled[n].astype(object) != truth[n].astype(object))[removed[n]] for n in truth if n not in numeric]
    return float(np.sqrt(np.mean(np.concatenate(gaps) ** 2))) if gaps else np.nan, float(np.concatenate(wrong).mean())


def miss_forest(holed, truth):
    """MissForest (Stekhoven and Bühlmann, 2012) with 100 trees, until its changes grow or for five rounds."""
    frame = categorised(holed, truth)
    numeric = holed.columns.isin(continuous(truth))
    cells = _cells(frame)
    blank = np.isnan(cells)
    spread = np.nanstd(cells, axis=0)
    cells = np.where(blank, np.where(numeric, np.nanmean(cells, axis=0), pd.DataFrame(cells).mode().iloc[0]), cells)
    last = np.full(2, np.inf)
    for _ in range(5):
        before = cells.copy()
        for j in np.argsort(blank.sum(axis=0)):
            kind = RandomForestRegressor if numeric[j] else RandomForestClassifier
            others = np.delete(cells, j, axis=1)
            gaps = blank[:, j]
            forest = kind(100, max_features="sqrt", random_state=0).fit(others[~gaps], cells[~gaps, j])
            cells[gaps, j] = forest.predict(others[gaps])
        moved = cells - before
        change = np.array([((moved[:, numeric] / spread[numeric]) ** 2).sum(), (moved[:, ~numeric] != 0).sum()])
        if (change >= last).all():
            cells = before
            break
        last = change
    return _like(frame, cells)


def mice_forest(holed, truth):
    """miceforest for three rounds. Mean matching is off, since it adds noise to a single best guess."""
    import miceforest

    frame = categorised(holed, truth)
    frame = frame.apply(lambda column: column.cat.remove_unused_categories() if column.dtype == "category" else column)
    with warnings.catch_warnings(action="ignore"):
        kernel = miceforest.ImputationKernel(frame, mean_match_candidates=0, random_state=0)
        kernel.mice(3, num_threads=1)
        return kernel.complete_data()
