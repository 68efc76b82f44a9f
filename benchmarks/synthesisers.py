"""The makers of synthetic rows that we are compared with, and the scores that all are judged by."""

import io
import os
import subprocess
import sys

import numpy as np
import pandas as pd
from sklearn.metrics import pairwise_distances_argmin_min, roc_auc_score
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from benchmarks.predictors import boosting
from benchmarks.public_tables import categorised, continuous, encoded, split

ARF_PYTHON = os.environ.get("CGPDG_ARF_PYTHON")
"""A Python that has arfpy, which needs NumPy below 2.4 and pandas below 3."""

_ARF = """
import contextlib, sys, numpy, pandas
from arfpy.arf import arf
rows = pandas.read_csv(sys.stdin).astype(dict.fromkeys(sys.argv[2:], "category"))
numpy.random.seed(0)
with contextlib.redirect_stdout(sys.stderr):
    forest = arf(rows)
    forest.forde()
    drawn = forest.forge(int(sys.argv[1]))
drawn.to_csv(sys.stdout, index=False)
"""


def _with(rows, columns):
    """`assign` would fail on a column named self."""
    return pd.DataFrame(dict(rows) | columns)


def _codes(rows):
    """Discrete columns as the positions of their states, and those states."""
    states = {name: np.sort(rows[name].unique()) for name in rows.columns.drop(continuous(rows))}
    return _with(rows, {name: own.searchsorted(rows[name]) for name, own in states.items()}), states


def adversarial_forest(train, n):
    """arfpy with its defaults (Watson et al., 2023). Its numbers are rounded as the column's are."""
    codes, states = _codes(train)
    words = [ARF_PYTHON, "-c", _ARF, str(n), *states]
    done = subprocess.run(words, input=codes.to_csv(index=False), capture_output=True, text=True, check=True)
    drawn = pd.read_csv(io.StringIO(done.stdout))
    for name in continuous(train):
        decimals = next((k for k in range(6) if np.allclose(train[name].round(k), train[name], 0, 1e-9)), 15)
        drawn[name] = drawn[name].round(decimals).clip(train[name].min(), train[name].max())
    return _with(drawn, {name: own[drawn[name].astype(int)] for name, own in states.items()})


def cart_synthesis(train, n):
    """As in synthpop (Nowok, Raab and Dibben, 2016): each cell is a donor's, from a tree on the columns before it."""
    rng = np.random.default_rng(0)
    codes, states = _codes(train)
    cells = codes.to_numpy(float)
    donors = rng.integers(len(train), size=(n, 1))
    for j, name in list(enumerate(train))[1:]:
        kind = DecisionTreeClassifier if name in states else DecisionTreeRegressor
        tree = kind(min_samples_leaf=5, random_state=0).fit(cells[:, :j], cells[:, j])
        leaves = tree.apply(cells[:, :j])
        reached = tree.apply(cells[donors, np.arange(j)])
        donors = np.c_[donors, [rng.choice(np.flatnonzero(leaves == leaf)) for leaf in reached]]
    return pd.DataFrame({name: train[name].to_numpy()[own] for name, own in zip(train, donors.T, strict=True)})


def judged(synthesiser, whole, seed):
    """Detection and nearness, on one split of the rows that have no gaps, which the peers need."""
    rows = whole.dropna()
    train, test = split(rows, seed)
    try:
        fake = synthesiser(train, len(test))
    except subprocess.CalledProcessError as error:  # arfpy fails where a leaf's numbers have no spread
        print(f"A peer failed on a split: {error.stderr.splitlines()[-1]}", file=sys.stderr)
        return np.nan, np.nan
    return detection(fake, test, rows), nearness(fake, test, train, rows)


def detection(fake, real, like):
    """The AUC of boosting at telling samples from real rows, over two folds."""
    both = pd.concat(
        [categorised(part.reindex(columns=like.columns), like) for part in (real, fake)], ignore_index=True
    )
    both = both.loc[:, both[len(real) :].notna().any()]
    is_fake = np.arange(len(both)) >= len(real)
    half = np.arange(len(both)) % 2 == 0
    chances = [boosting(True).fit(both[own], is_fake[own]).predict_proba(both[~own])[:, 1] for own in (half, ~half)]
    return np.mean([roc_auc_score(is_fake[~own], found) for own, found in zip((half, ~half), chances, strict=True)])


def nearness(fake, real, train, like):
    """The mean distance from a sample to its nearest training row, over that from a held-out row."""
    targets = encoded(train, like)
    fakes, reals = (encoded(part.reindex(columns=like.columns), like) for part in (fake, real))
    return (
        pairwise_distances_argmin_min(fakes, targets)[1].mean()
        / pairwise_distances_argmin_min(reals, targets)[1].mean()
    )
