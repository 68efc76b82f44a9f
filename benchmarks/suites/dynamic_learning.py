"""Whole fits of published time series models, from a default start, beside statsmodels.

Each log likelihood is given the rows that only serve as lags, and ours must be at least statsmodels'. Hamilton's and
Filardo's lags act on deviations from a regime's mean. No fit of ours holds that constraint, so those rows compare
models of the same order, and the others the same model but for how the chain starts.
"""

import warnings

import numpy as np
import pandas as pd

import cgpdg
from benchmarks.harness import best_time, data, print_table

BUDGET = 1.0
VAGUE = 1e7  # the variance of a first level or slope
SLACK = 1e-3  # of a log likelihood, within which two optimisers have found the same maximum


def hamilton_structure():
    """A step that depends on five regimes, at rough values. The lags' weights and the std are shared."""
    lags = [f"growth[-{k}]" for k in range(1, 5)]
    regimes = ["regime", *(f"regime[-{k}]" for k in range(1, 5))]
    step = {
        "regime": cgpdg.Categorical([0, 1], [[0.9, 0.1], [0.1, 0.9]], ["regime[-1]"]),
        "growth": cgpdg.Gaussian(np.indices([2] * 5)[0], 1, dict.fromkeys(lags, 0), regimes + lags),
    }
    return cgpdg.DynamicNetwork(step, {"regime": cgpdg.Categorical([0, 1], [0.5, 0.5]), "growth": cgpdg.Gaussian(0, 1)})


def local_level():
    level = cgpdg.Gaussian(0, 1, {"level[-1]": 1}, ["level[-1]"])
    flow = cgpdg.Gaussian(0, 1, {"level": 1}, ["level"])
    return cgpdg.DynamicNetwork({"level": level, "flow": flow}, {"level": cgpdg.Gaussian(0, VAGUE**0.5)})


def local_trend():
    vague = cgpdg.Gaussian(0, VAGUE**0.5)
    step = {
        "slope": cgpdg.Gaussian(0, 1, {"slope[-1]": 1}, ["slope[-1]"]),
        "level": cgpdg.Gaussian(0, 1, {"level[-1]": 1, "slope[-1]": 1}, ["level[-1]", "slope[-1]"]),
        "flow": cgpdg.Gaussian(0, 1, {"level": 1}, ["level"]),
    }
    return cgpdg.DynamicNetwork(step, {"slope": vague, "level": vague})


def factor_model(columns):
    step = {"factor": cgpdg.Gaussian(0, 1, {"factor[-1]": 0.5}, ["factor[-1]"])}
    step |= dict.fromkeys(columns, cgpdg.Gaussian(0, 1, {"factor": 1}, ["factor"]))
    return cgpdg.DynamicNetwork(step, {"factor": cgpdg.Gaussian(0, 1)})


def known_start(peer, variance):
    peer.initialize_known(np.zeros(peer.k_states), variance * np.eye(peer.k_states))
    peer.loglikelihood_burn = 0
    return peer


def state_space_cases():
    from statsmodels.datasets import macrodata
    from statsmodels.tsa.api import DynamicFactor, UnobservedComponents

    def structural(rows, make, kind):
        stays = [f"{name}.{part}" for name in make().variables for part in ("intercept", "weights")]
        values = rows["flow"].to_numpy(float)
        return (
            rows,
            0,
            lambda: cgpdg.fit(make(), rows, fixed=stays),
            lambda: known_start(UnobservedComponents(values, kind), VAGUE),
            "",
        )

    nile = read("nile", "flow")
    rng = np.random.default_rng(0)
    walk = pd.DataFrame({"flow": rng.normal(rng.normal(0, 0.1, 5000).cumsum())})
    growth = 100 * np.log(macrodata.load_pandas().data[["realgdp", "realcons", "realinv", "realdpi"]]).diff()[1:]
    growth -= growth.mean()
    stays = ["factor.std", *(f"{name}.intercept" for name in ("factor", *growth))]
    return {
        "Nile": structural(nile, local_level, "local level"),
        "Nile, local trend": structural(nile, local_trend, "local linear trend"),
        "Local level, 5,000 steps": structural(walk, local_level, "local level"),
        "One factor of four growth rates": (
            growth,
            0,
            lambda: cgpdg.fit(factor_model(growth), growth, fixed=stays),
            lambda: known_start(DynamicFactor(growth.to_numpy(), 1, 1, enforce_stationarity=False), 1.0),
            "",
        ),
    }


def read(name, *columns):
    return pd.read_csv(data() / "dynamic" / f"{name}.csv")[list(columns)]


def switching_cases():
    """For each: the rows, how many are only lags, our fit, statsmodels' model, and the target."""
    from statsmodels.tsa.api import MarkovAutoregression, MarkovRegression

    gnp = read("hamilton_gnp", "growth")
    funds = read("fedfunds", "fedfunds")
    output = read("mar_filardo", "dlip", "dmdlleading")
    growth = gnp["growth"].to_numpy()
    past = np.column_stack([growth[4 - k : -k] for k in range(1, 5)])
    leading = np.column_stack([np.ones(len(output) - 1), output["dmdlleading"][:-1]])
    moved = {"inputs": ["dmdlleading[-1]"], "inputs_on": "transition"}

    def learn(rows, **options):
        return lambda: cgpdg.learn_hmm(rows, 2, covariance="tied", **options)

    def hamilton():
        return MarkovAutoregression(growth, 2, 4, switching_ar=False)

    def filardo():
        return MarkovAutoregression(output["dlip"].to_numpy()[1:], 2, 4, switching_ar=False, exog_tvtp=leading)

    return {
        "Hamilton, fit of five regimes": (gnp, 4, lambda: cgpdg.fit(hamilton_structure(), gnp), hamilton, 5),
        "Hamilton, learn_hmm": (gnp, 4, learn(gnp, lags=4), hamilton, 5),
        "GNP, switching regression": (
            gnp,
            4,
            learn(gnp, lags=4),
            lambda: MarkovRegression(growth[4:], 2, exog=past),
            "",
        ),
        "Federal funds": (funds, 0, learn(funds), lambda: MarkovRegression(funds["fedfunds"].to_numpy(), 2), ""),
        "Filardo": (output, 5, learn(output, lags=4, **moved), filardo, ""),
    }


def rows(wanted):
    for name, (table, n_lags, ours, peer, target) in (switching_cases() | state_space_cases()).items():
        if not wanted(name):
            continue
        ours()
        seconds, model = best_time(ours, BUDGET)
        with warnings.catch_warnings(action="ignore"):
            other, result = best_time(lambda peer=peer: peer().fit(disp=False), BUDGET)
        found = (model.log_prob(table) - (model.log_prob(table[:n_lags]) if n_lags else 0)).item()
        assert found >= result.llf - SLACK, (name, found, result.llf)
        yield name, seconds * 1e3, other * 1e3, other / seconds, target, f"{found:.3f}", f"{result.llf:.3f}"


def run(wanted):
    header = ["model", "cgpdg (ms)", "statsmodels (ms)", "times faster", "target", "our log likelihood", "its own"]
    print_table("Fitting time series", header, rows(wanted))
