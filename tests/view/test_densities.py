import numpy as np
import pytest
from hypothesis import given
from scipy import stats

from cgpdg import Between, Categorical, Continuous, Gaussian, Network
from cgpdg.view import style
from cgpdg.view.density_curves import Density, shared_range, shift
from tests import models


def curve(answer):
    density = Density(answer)
    return density.curve(*shared_range(density))


def test_the_curve_is_the_mixture_and_not_one_gaussian():
    x, y, masses, _ = curve(models.delivery().query({"OnTime": "no"})["Fuel"])
    expected = (1 - 0.6283488) * stats.norm(5, 1).pdf(x) + 0.6283488 * stats.norm(10, 1.2).pdf(x)
    np.testing.assert_allclose(y, expected, rtol=1e-6)
    assert masses == []


def test_narrow_peaks_and_point_masses_are_all_drawn():
    net = Network(
        {
            "K": Categorical(range(4), [0.1, 0.2, 0.3, 0.4]),
            "X": Gaussian([1234.5, 0, 7, 7], [1e-4, 100, 0, 0], parents=["K"]),
        }
    )
    x, y, masses, _ = curve(net.query()["X"])
    assert max(y) == pytest.approx(0.1 * stats.norm(0, 1e-4).pdf(0), rel=1e-6)
    assert np.trapezoid(y, x) == pytest.approx(0.3, abs=0.01)
    assert masses == [(7, pytest.approx(0.7))]


def test_an_interval_cuts_the_curve_sharply():
    x, y, *_ = map(np.array, curve(Network({"X": Gaussian(0, 1)}).query({"X": Between(0.5, 2)})["X"]))
    np.testing.assert_allclose(y, stats.truncnorm(0.5, 2).pdf(x), atol=1e-9)
    assert np.trapezoid(y, x) == pytest.approx(1, abs=1e-3)


def test_an_interval_on_a_parent_skews_the_curve():
    net = Network({"X": Gaussian(0, 1), "Y": Gaussian(0, 0.2, {"X": 1}, ["X"])})
    x, y, *_ = curve(net.query({"X": Between(low=0)})["Y"])
    np.testing.assert_allclose(y, stats.skewnorm(1 / 0.2, scale=np.hypot(1, 0.2)).pdf(x), atol=1e-9)
    assert np.trapezoid(y, x) == pytest.approx(1, abs=0.01)


def test_a_spike_and_a_long_tail_do_not_flatten_the_rest():
    shares, fare = Categorical(range(3), [0.3, 0.695, 0.005]), Gaussian([8, 30, 5000], [0.01, 10, 500], parents=["K"])
    x, y, _, top = curve(Network({"K": shares, "Fare": fare}).query()["Fare"])
    assert max(x) < 200
    assert top < max(y) / 20


@given(models.generators)
def test_a_curve_holds_nearly_all_the_probability(rng):
    model = models.degenerate_network(rng)
    for name, answer in model.query().items():
        if isinstance(model.variables[name], Continuous):
            x, y, masses, _ = curve(answer)
            assert np.trapezoid(y, x) + sum(p for _, p in masses) == pytest.approx(1, abs=0.02)


def test_a_shift_is_the_largest_change_in_a_probability():
    before, now = models.delivery().query(), models.delivery().query({"Route": "A-B"})
    assert shift(before["Route"], now["Route"]) == pytest.approx(0.7)
    assert shift(before["Fuel"], now["Fuel"]) == pytest.approx(0.7, abs=0.02)


def test_numbers_keep_the_digits_that_matter():
    assert [style.percent(p) for p in (0, 1e-9, 0.6283, 0.99999, 1)] == ["0%", "<0.1%", "62.8%", ">99.9%", "100%"]
    assert style.moments(1e9 + 0.52, 1.0) == "1000000000.5 ± 1"
    assert style.moments(42017.3, 1801.9) == "42017 ± 1802"
    assert style.moments(1e-17, 1.0) == "0 ± 1"
    assert style.moments(9.51234, 0.0) == "9.51234"


@pytest.mark.parametrize(("share", "height"), [(0.5, 1.0), (0.1, 1.0), (0.005, 0.05)])
def test_a_trace_of_density_does_not_tower_over_a_stem(share, height):
    net = Network({"K": Categorical(range(2), [share, 1 - share]), "X": Gaussian([0, 1], [1, 0], parents=["K"])})
    _, y, _, top = curve(net.query()["X"])
    assert max(y) / top == pytest.approx(height)
