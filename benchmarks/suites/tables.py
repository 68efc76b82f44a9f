"""`learn` on public tables, beside the specialists: imputation, prediction, intervals, samples and more."""

import resource
import sys
import warnings

import numpy as np
import pandas as pd
from sklearn.ensemble import IsolationForest
from sklearn.metrics import adjusted_rand_score, roc_auc_score
from sklearn.mixture import GaussianMixture

import cgpdg
from benchmarks import table_peers
from benchmarks.drawn_tables import part
from benchmarks.harness import print_table, timed
from benchmarks.imputers import HYPERIMPUTE_PYTHON, imputed
from benchmarks.predictors import boosting, scored
from benchmarks.public_tables import MOST_ROWS, continuous, encoded, punched, split
from benchmarks.synthesisers import judged
from benchmarks.table_peers import IMPUTERS, SYNTHESISERS
from cgpdg.analysis.anomalies import anomalies
from cgpdg.sklearn import Classifier, Clusterer, Regressor

JOBS = ("imputation", "classification", "regression", "intervals", "samples", "anomalies", "clusters")
LARGE_JOBS = ("wide", "scale")
SEEDS = (0, 1, 2)
"""Each is a mask or a split."""
HYPERIMPUTE_SECONDS = 900
ENOUGH_CELLS = 250  # held out of a column, for its coverage to be judged


def run(wanted):
    """`--only` takes the names of tables, of jobs, or both. With `tuning`, it takes the tables for that."""
    is_everything = wanted("")
    tables = part(for_tuning=wanted("tuning") and not is_everything)
    if not any(map(wanted, (*tables, *JOBS, *LARGE_JOBS, "tuning"))):
        sys.exit("--only names no table or job of this suite. Put spaces between the names.")
    tables = {name: table for name, table in tables.items() if wanted(name)} or tables
    jobs = [job for job in (*JOBS, *LARGE_JOBS) if wanted(job) and not is_everything] or JOBS
    with warnings.catch_warnings(action="ignore"):
        warm = punched(cgpdg.example("penguins"), 0.2)
        cgpdg.learn(warm, members=1).impute(warm)
        for job in jobs:
            globals()[f"_{job}"](tables)


def _measured(title, header, tables, measure):
    """Print a row for each table as it is measured, and give the columns of figures."""
    rows = []

    def measured():
        for name, table in tables.items():
            rows.append(measure(name, table))
            yield [name, *("" if np.isnan(value) else float(value) for value in rows[-1])]

    print_table(f"{title} (at most {MOST_ROWS:,} rows of each table)", ["Table", *header], measured())
    return np.array(rows, float).T


def _targets(rows):
    print_table("Targets", ["Measure", "Result", "Target"], rows)


def _count(holds):
    return f"{holds.sum()} of {len(holds)}"


def _ours(holed, _truth):
    """A column that is left out gets its mean or its mode."""
    usual = {name: cells.mean() if name in continuous(holed) else cells.mode()[0] for name, cells in holed.items()}
    return cgpdg.learn(holed).impute(holed).fillna(usual)


def _imputation(tables):
    first_mask = {}

    def measure(name, table):
        found = [
            [imputed(_ours, table.rows, seed), *(table_peers.imputed_by(peer, name, seed) for peer in IMPUTERS)]
            for seed in SEEDS
        ]
        first_mask[name] = found[0][0]
        return np.nanmean(found, axis=0).T.ravel()

    methods = ("cgpdg", *IMPUTERS)
    header = [f"{what}: {method}" for what in ("RMSE", "Wrong states", "Seconds") for method in methods]
    numbers, states, seconds = _measured("Imputing a fifth of the cells", header, tables, measure).reshape(3, 3, -1)
    targets = []
    for kind, (ours, *peers) in (("continuous", numbers), ("discrete", states)):
        ratios = ours / np.nanmin(peers, axis=0)
        targets.append([f"Tables with the lowest {kind} error", _count(ratios < 1), "85%"])
        targets.append([f"Worst {kind} error over the better peer's", float(ratios.max()), "at most 1.1"])
    _targets([*targets, ["Time over missForest's", float(seconds[0].sum() / seconds[1].sum()), "at most 0.1"]])
    _beside_hyperimpute(first_mask)


def _beside_hyperimpute(ours):
    """HyperImpute is slow, so it gets one mask of each table, until its time is spent, or those that are kept."""
    both = {}
    spent = 0.0
    for name, own in ours.items():
        is_kept = table_peers.hyperimputed.check_call_in_cache(name, SEEDS[0])
        is_due = is_kept or (HYPERIMPUTE_PYTHON and spent < HYPERIMPUTE_SECONDS)
        if is_due and (theirs := table_peers.hyperimputed(name, SEEDS[0])):
            both[name] = own, theirs
            spent += theirs[-1]
    if not both:
        return
    header = [f"{what}: {who}" for what in ("RMSE", "Wrong states", "Seconds") for who in ("cgpdg", "HyperImpute")]
    title = f"The same on one mask of {len(both)} of {len(ours)} tables"
    numbers, states, seconds = _measured(title, header, both, lambda _, pair: np.ravel(pair, "F")).reshape(3, 2, -1)
    _targets(
        [
            ["Tables with a lower continuous error than HyperImpute's", _count(numbers[0] < numbers[1]), ""],
            ["Tables with a lower discrete error", _count(states[0] < states[1]), ""],
            ["Time over HyperImpute's", float(seconds[0].sum() / seconds[1].sum()), ""],
        ]
    )


def _classification(tables):
    _prediction(tables, "AUC", Classifier)


def _regression(tables):
    _prediction(tables, "R²", Regressor)


def _prediction(tables, score, ours):
    is_class = ours is Classifier

    def measure(name, table):
        job = table.rows, table.label if is_class else table.number, is_class
        found = [
            [
                scored(ours(), *job, seed, False),
                table_peers.predicted_by_linear(name, is_class, seed),
                scored(boosting(is_class), *job, seed),  # not kept: it is quick, and our time is set beside its own
            ]
            for seed in SEEDS
        ]
        return np.mean(found, axis=0).T.ravel()

    header = [f"{what}: {who}" for what in (score, "30% removed", "Seconds") for who in ("cgpdg", "linear", "boosting")]
    whole, holed, seconds = _measured(f"{score} on 30% of the rows", header, tables, measure).reshape(3, 3, -1)
    leads = whole[0] - whole[1:].max(axis=0)
    _targets(
        [
            [f"Mean {score} over the better peer's, table by table", float(leads.mean()), "at least 0"],
            ["The same on the median table", float(np.median(leads)), ""],
            ["The same on the worst table", float(leads.min()), "at least -0.03"],
            ["Tables that are over 0.03 behind", _count(leads < -0.03), "none"],
            [f"Mean {score} over the linear model's", float(np.mean(whole[0] - whole[1])), ""],
            [f"Mean {score} over boosting's", float(np.mean(whole[0] - whole[2])), ""],
            [
                "With 30% of the test cells removed: over the linear model's",
                float(np.mean(holed[0] - holed[1])),
                "over 0",
            ],
            ["The same over boosting's", float(np.mean(holed[0] - holed[2])), "over 0"],
            ["Time over boosting's", float(seconds[0].sum() / seconds[2].sum()), "at most 5"],
        ]
    )


def _intervals(tables):
    columns = []

    def measure(_name, table):
        inside = {}
        for seed in SEEDS:
            train, test = split(table.rows, seed)
            model = cgpdg.learn(train)
            for name in continuous(table.rows):
                if isinstance(variable := model.variables.get(name), cgpdg.Continuous):
                    rows = test[test[name].notna()][:100]
                    answer = model.predict(rows, [name], unknown="missing")[name]
                    inside.setdefault(name, []).append((_inside(answer, rows[name].to_numpy(float)), variable.has_flag))
        covered = {name: np.concatenate([cells for cells, _ in found]) for name, found in inside.items()}
        plain = [name for name, found in inside.items() if not any(has_atoms for _, has_atoms in found)]
        judged = [100 * covered[name].mean(axis=0) for name in plain if len(covered[name]) >= ENOUGH_CELLS]
        columns.extend(judged)
        cells = np.concatenate([np.empty((0, 2)), *covered.values()])
        ends = [np.min(judged, axis=0), np.max(judged, axis=0)] if judged else np.full((2, 2), np.nan)
        return len(cells), *np.c_[cells.sum(axis=0), *ends].ravel()

    counts = ["Inside", "Least percent of a column with no atoms", "Greatest"]
    header = ["Cells", *counts, "Inside, with ties shared", "Least", "Greatest"]
    cells, inside, _, _, shared, _, _ = _measured(
        "Central 90% intervals, given the rest of the row", header, tables, measure
    )
    is_right = (np.array(columns) >= 80) & (np.array(columns) <= 97)
    _targets(
        [
            ["Percent of all cells inside", float(100 * inside.sum() / cells.sum()), "87 to 93"],
            ["Columns with no atoms and 80 to 97% inside", _count(is_right[:, 0]), "all"],
            ["The first, with ties shared", float(100 * shared.sum() / cells.sum()), "87 to 93"],
            ["The second, with ties shared", _count(is_right[:, 1]), "all"],
        ]
    )


def _inside(answer, cells):
    """For each cell, whether its closed interval holds it, and the share of its value's probability that is central.

    A value with a probability of its own, such as a count or an exact total, makes a closed interval hold more than
    90%. The second figure is the mean of the randomised probability integral transform's, and a true model gets 90%.
    """
    low, high = answer.quantile([0.05, 0.95]).T
    reach = answer.variable.step / 4 or 1e-9 * np.abs(cells).mean()  # numbers that agree to nine digits tie
    below, up_to = answer.cdf(cells - reach), answer.cdf(cells + reach)
    central = np.clip(up_to, 0.05, 0.95) - np.clip(below, 0.05, 0.95)
    shared = np.divide(central, up_to - below, out=1.0 * (np.abs(below - 0.5) <= 0.45), where=up_to - below > 1e-9)
    return np.c_[(low <= cells) & (cells <= high), shared]


def _sampled(train, n):
    return cgpdg.learn(train).sample(n, seed=0)


def _samples(tables):
    ways = ("cgpdg", *SYNTHESISERS)

    def measure(name, table):
        found = [
            [judged(_sampled, table.rows, seed), *(table_peers.sampled_by(peer, name, seed) for peer in SYNTHESISERS)]
            for seed in SEEDS
        ]
        return np.nanmean(found, axis=0).T.ravel()

    header = [f"{what}: {who}" for what in ("AUC", "Distance") for who in ways]
    title = "Telling samples from held-out rows, and their distance to the training rows over those rows'"
    (ours, *peers), (distances, *_) = _measured(title, header, tables, measure).reshape(2, len(ways), -1)
    wins = [
        [f"Harder to tell than {who}'s", _count((ours < aucs)[~np.isnan(aucs)]), "most"]
        for who, aucs in zip(SYNTHESISERS, peers, strict=True)
    ]
    _targets([*wins, ["Least distance", float(distances.min()), "at least 1"]])


def _anomalies(tables):
    def measure(_name, table):
        rows = table.rows
        rng = np.random.default_rng(0)
        swapped = rows.copy()
        odd = rng.random(len(rows)) < 0.05
        for name in rows:
            swap = np.flatnonzero(odd & (rng.random(len(rows)) < 0.3))
            swapped.loc[swap, name] = rows[name].to_numpy()[rng.integers(len(rows), size=len(swap))]
        holed = punched(swapped, 0.1, seed=1)
        matrix = encoded(holed, rows)
        theirs = -IsolationForest(random_state=0).fit(matrix).score_samples(matrix)
        return [roc_auc_score(odd, scores) for scores in (anomalies(holed)["score"], theirs)]

    title = "AUC at finding the 5% of rows with 30% of their cells from other rows, when a tenth of all are missing"
    ours, theirs = _measured(title, ["cgpdg", "IsolationForest"], tables, measure)
    _targets([["Mean AUC", float(ours.mean()), f"over {theirs.mean():.3f}"]])


def _clusters(tables):
    def measure(_name, table):
        rows, target = table.rows.dropna(subset=table.label), table.label
        features = rows.drop(columns=target)
        size = rows[target].nunique()
        theirs = GaussianMixture(size, n_init=3, random_state=0).fit_predict(encoded(features, features))
        return [adjusted_rand_score(rows[target], found) for found in (Clusterer(size).fit_predict(features), theirs)]

    ours, theirs = _measured("Adjusted Rand index of clusters", ["cgpdg", "GaussianMixture"], tables, measure)
    _targets([["Mean index", float(ours.mean()), f"at least {theirs.mean():.3f}"]])


def _scale(_):
    def results():
        before = np.nan
        for n_rows in (1000, 10_000, 100_000, 1_000_000):
            rows = _synthetic(n_rows)
            seconds = timed(lambda rows=rows: cgpdg.learn(rows))[0]
            yield [n_rows, seconds, seconds / before if before > 0 else "", _peak_gigabytes()]
            before = seconds

    header = [
        "Rows",
        "Seconds (target for 100,000: 20)",
        "Over the row above (target: at most 12)",
        "Peak GB of the process (target: under 4)",
    ]
    print_table("Learning 10 discrete and 10 continuous columns, with 5% of the cells missing", header, results())


def _wide(_):
    rng = np.random.default_rng(0)
    cells = 0.3 * rng.normal(size=(1500, 10)) @ rng.normal(size=(10, 2000)) + rng.normal(size=(1500, 2000))
    seconds = timed(lambda: cgpdg.learn(pd.DataFrame(cells)))[0]
    header = ["Seconds", "Peak GB of the process (target: under 2)"]
    print_table("Learning 1,500 rows of 2,000 continuous columns", header, [[seconds, _peak_gigabytes()]])


def _peak_gigabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)


def _synthetic(n_rows):
    """Columns that are bent, skewed or cut views of four factors."""
    loadings, rng = np.random.default_rng(0).normal(size=(4, 20)), np.random.default_rng(n_rows)
    factors, columns = rng.normal(size=(n_rows, 4)), {}
    for j in range(20):
        x = factors @ loadings[:, j] + rng.normal(size=n_rows)
        cells = np.digitize(x, [-1.5, 0, 2]) if j < 10 else np.exp(x / 3) if j < 15 else x
        columns[f"c{j}"] = np.where(rng.random(n_rows) < 0.05, np.nan, cells)
    return pd.DataFrame(columns)
