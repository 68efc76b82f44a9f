"""A Gaussian that is written with a step, bounds or dates is the same variable when it has a child."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import cgpdg
from cgpdg import Between, Continuous, Gaussian, Network


def with_child(mean, std, support):
    return Network({"x": Gaussian(mean, std, support=support), "y": Gaussian(-mean, std, {"x": 1}, ["x"])})


@pytest.mark.parametrize("seen", [{}, {"y": 0.1}])
@pytest.mark.parametrize("support", [Continuous(step=0.1), Continuous(0, 0.7, 0.1), Continuous(0.05, step=0.1)])
def test_answers_and_draws_lie_on_the_grid(support, seen):
    tenths = np.arange(-30, 31) / 10
    values = tenths.clip(support.low, support.high)
    masses = stats.norm.cdf(tenths + 0.05, 0.3, 0.2) - stats.norm.cdf(tenths - 0.05, 0.3, 0.2)
    masses *= stats.norm.pdf(seen["y"], values - 0.3, 0.2) if seen else 1
    masses /= masses.sum()
    net = with_child(0.3, 0.2, support)
    posterior = net.query(seen)
    answer = posterior["x"]
    assert answer.variable == support
    assert answer.mean == pytest.approx(masses @ values, abs=1e-5)
    points = [0.29, 0.3, 0.31, 0.6]
    assert answer.cdf(points) == pytest.approx([masses[values <= x].sum() for x in points], abs=1e-5)
    levels = [0.1, 0.5, 0.9]
    assert answer.quantile(levels).tolist() == values[masses.cumsum().searchsorted(levels)].tolist()
    between = net.query(seen | {"x": Between(0.1, 0.3)}).log_evidence - posterior.log_evidence
    assert np.exp(between) == pytest.approx(masses[(values >= 0.1) & (values <= 0.3)].sum(), abs=1e-5)
    draws = net.sample(2000, seen, seed=0)["x"]
    assert draws.isin(values).all()
    assert draws.mean() == pytest.approx(answer.mean, abs=0.02)
    assert net.impute({"x": [np.nan], "y": [0.1]})["x"][0] in values


def test_dates_stay_dates():
    day = pd.Timestamp("2024-03-18")
    net = with_child(19800.3, 0.8, Continuous(step=1, dates="iso"))
    answer = net.query()["x"]
    assert "2024-03-18" in repr(answer)
    assert answer.cdf("2024-03-18") == pytest.approx(stats.norm.cdf(0.5, 0.3, 0.8))
    assert net.query({"x": day})["y"].mean == pytest.approx(-0.3)
    assert net.predict({"y": [0.0]}).to_frame()["x"][0] == day
    assert net.sample(200, {"x": Between(day, day + pd.Timedelta(days=1))}, seed=0)["x"].min() == day
    estimate = cgpdg.likelihood_weighting(net, {"x": Between(day, day + pd.Timedelta(days=9))}, n=20_000, seed=0)
    assert np.exp(estimate.log_evidence) == pytest.approx(stats.norm.sf(-0.5, 0.3, 0.8), abs=0.02)
