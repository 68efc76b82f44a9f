import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

from cgpdg.engine.normal_mixtures import Mixtures, distributions, quantiles


def one_row(weights, means, stds):
    return Mixtures(*(np.array(field, float)[:, None] for field in (weights, means, stds)))


def at(mixtures, x):
    return distributions(mixtures, np.zeros(len(x), int), np.asarray(x, float))


def test_one_normal_keeps_its_digits_far_into_the_tail():
    x = np.r_[np.linspace(-37, 9, 5000), -np.inf, np.inf]
    cdf, pdf = at(one_row([1], [0], [1]), x)
    assert_allclose(cdf, special.ndtr(x), rtol=5e-13)
    assert_allclose(cdf[np.abs(x) < 3], special.ndtr(x[np.abs(x) < 3]), rtol=4e-15)
    assert_allclose(pdf, stats.norm.pdf(x), rtol=5e-13)
    q = np.r_[np.logspace(-300, -1, 300), 0.5, 1 - np.logspace(-16, -1, 30)]
    assert_allclose(quantiles(one_row([1], [0], [1]), np.zeros(len(q), int), q), special.ndtri(q), 1e-14, 1e-15)


def test_a_point_mass_is_a_step_and_is_left_to_another_search():
    mixtures = one_row([0.25, 0.75], [1, 0], [0, 1])
    cdf, pdf = at(mixtures, [np.nextafter(1, 0), 1])
    assert_allclose(cdf, 0.75 * special.ndtr(1) + np.array([0, 0.25]))
    assert_allclose(pdf, [0.75 * stats.norm.pdf(1), np.inf])
    assert np.isnan(quantiles(mixtures, np.zeros(1, int), np.array([0.5])))


@pytest.mark.parametrize("n", [2, 16, 17, 300])
@pytest.mark.parametrize("centre", [0, 1e9])
def test_awkward_mixtures_agree_with_scipy(n, centre):
    rng = np.random.default_rng(n)
    weights = rng.dirichlet(np.full(n, 0.1), 20).T
    means = centre + 30 * rng.standard_t(2, weights.shape)
    stds = np.exp(rng.normal(0, 3, weights.shape))
    mixtures, rows = Mixtures(weights, means, stds), np.arange(20)
    q = rng.choice([1e-12, 0.05, 0.5, 0.9], 20)
    found = quantiles(mixtures, rows, q)
    for row in rows:

        def excess(x, row=row):
            return weights[:, row] @ special.ndtr((x - means[:, row]) / stds[:, row]) - q[row]

        expected = optimize.bisect(excess, centre - 1e8, centre + 1e8, xtol=1e-13, maxiter=500)
        assert found[row] == pytest.approx(expected, rel=1e-11 if centre == 0 else 2e-15, abs=1e-9)
    cdf, pdf = distributions(mixtures, rows, found)
    assert_allclose(cdf, (weights * special.ndtr((found - means) / stds)).sum(axis=0), rtol=1e-12)
    assert_allclose(pdf, (weights * stats.norm.pdf(found, means, stds)).sum(axis=0), rtol=1e-12)
