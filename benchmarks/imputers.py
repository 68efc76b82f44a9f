"""The imputers that we are compared with, and the errors that all are judged by."""

import warnings

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from benchmarks.public_tables import categorised, continuous


def errors(truth, holed, filled):
    """Over the removed cells: the root mean square of standardised errors, and the share of wrong states."""
    removed, numeric = holed.isna() & truth.notna(), continuous(truth)
    gaps = [((filled[n].astype(float) - truth[n]) / truth[n].std())[removed[n]] for n in numeric]
    wrong = [(filled[n].astype(object) != truth[n].astype(object))[removed[n]] for n in truth if n not in numeric]
    return float(np.sqrt(np.mean(np.concatenate(gaps) ** 2))) if gaps else np.nan, float(np.concatenate(wrong).mean())


def miss_forest(holed, truth):
    """MissForest (Stekhoven and Bühlmann, 2012) with 100 trees, until its changes grow or for five rounds."""
    frame, numeric = categorised(holed, truth), holed.columns.isin(continuous(truth))
    cells = np.column_stack([c.cat.codes.mask(c.isna()) if c.dtype == "category" else c for _, c in frame.items()])
    blank, spread = np.isnan(cells), np.nanstd(cells, axis=0)
    cells = np.where(blank, np.where(numeric, np.nanmean(cells, axis=0), pd.DataFrame(cells).mode().iloc[0]), cells)
    last = np.full(2, np.inf)
    for _ in range(5):
        before = cells.copy()
        for j in np.argsort(blank.sum(axis=0)):
            kind = RandomForestRegressor if numeric[j] else RandomForestClassifier
            others, gaps = np.delete(cells, j, axis=1), blank[:, j]
            forest = kind(100, max_features="sqrt", random_state=0).fit(others[~gaps], cells[~gaps, j])
            cells[gaps, j] = forest.predict(others[gaps])
        moved = cells - before
        change = np.array([((moved[:, numeric] / spread[numeric]) ** 2).sum(), (moved[:, ~numeric] != 0).sum()])
        if (change >= last).all():
            cells = before
            break
        last = change
    columns = zip(frame.items(), numeric, cells.T, strict=True)
    return pd.DataFrame({name: x if n else c.cat.categories[x.astype(int)] for (name, c), n, x in columns})


def mice_forest(holed, truth):
    """miceforest for three rounds. Mean matching is off, since it adds noise to a single best guess."""
    import miceforest

    frame = categorised(holed, truth)
    frame = frame.apply(lambda column: column.cat.remove_unused_categories() if column.dtype == "category" else column)
    with warnings.catch_warnings(action="ignore"):
        kernel = miceforest.ImputationKernel(frame, mean_match_candidates=0, random_state=0)
        kernel.mice(3, num_threads=1)
        return kernel.complete_data()
