"""The verdict on synthetic series of known shape, at several lengths and with noise."""

import numpy as np
import pytest

from snapdiff.analysis.timeline.trend_fit import fit_trend
from snapdiff.model.timeline import Series

HOUR_S, MB = 3600, 1e6

# Megabytes at each share of the time; for a leak, also its rate in megabytes an hour.
LEAKS = {
    "line": (lambda t: 500 + 300 * t, 300),
    "slow line on a large base": (lambda t: 8000 + 200 * t, 200),
    "warm-up, then a line": (lambda t: 900 * (1 - np.exp(-25 * t)) + 100 + 200 * t, 200),
    "late start": (lambda t: 500 + 600 * np.maximum(t - 0.5, 0), 600),
    "stairs": (lambda t: 500 + 50 * np.floor(8 * t), 400),
    "line with a step": (lambda t: 500 + 300 * t + 800 * (t > 0.7), 300),
    "start-up spike, then a line": (lambda t: 500 + 300 * t + 900 * ((t > 0.03) & (t < 0.08)), 300),
    "line, and the program ends": (lambda t: np.where(t < 1, 500 + 300 * t, 20), 300),
    "sawtooth on a rising floor": (lambda t: 500 + 300 * t + 400 * (6.3 * t % 1), 300),
    "fine sawtooth on a rising floor": (lambda t: 500 + 300 * t + 40 * (19.3 * t % 1), 300),
}
HARMLESS = {
    "level": (lambda t: 500 + 0 * t, "flat"),
    "warm-up": (lambda t: 100 + 900 * (1 - np.exp(-12 * t)), "plateau"),
    "slow warm-up": (lambda t: 100 + 900 * (1 - np.exp(-4 * t)), "plateau"),
    "buffer that is full at half time": (lambda t: 100 + 900 * np.minimum(t, 0.5), "plateau"),
    "buffer that is full late": (lambda t: 100 + 900 * np.minimum(t, 0.8), "plateau"),
    "early step": (lambda t: 500 + 400 * (t > 0.2), "plateau"),
    "late step": (lambda t: 500 + 400 * (t > 0.88), "plateau"),
    "sawtooth": (lambda t: 500 + 400 * (6.3 * t % 1), "flat"),
    "sawtooth that ends at its top": (lambda t: 500 + 400 * (2.98 * t % 1), "flat"),
    "two teeth": (lambda t: 500 + 400 * (1.98 * t % 1), "flat"),
    "warm-up, then a sawtooth": (lambda t: 900 * (1 - np.exp(-25 * t)) + 100 + 300 * (5.5 * t % 1), "flat"),
    "daily wave": (lambda t: 700 + 200 * np.sin(20 * t), "flat"),
    "fall": (lambda t: 900 - 400 * t, "flat"),
}


def judged(megabytes, length, noise, seed=0):
    shares = np.linspace(0, 1, length)
    values = MB * (megabytes(shares) + np.random.default_rng(seed).normal(0, noise, length))
    return fit_trend(Series(shares * HOUR_S, values))


@pytest.mark.parametrize("name", LEAKS)
def test_leak_is_found_with_its_rate(name):
    megabytes, rate = LEAKS[name]
    for length, noise, seed in [(n, noise, seed) for n in (60, 200, 3000) for noise in (0, 3) for seed in range(3)]:
        fit = judged(megabytes, length, noise, seed)
        assert fit.is_rising and fit.trend == "linear", (length, noise, seed, fit.shape, fit.trend)
        assert fit.rate * HOUR_S / MB == pytest.approx(rate, rel=0.25), (length, noise, seed)


@pytest.mark.parametrize("name", HARMLESS)
def test_harmless_shape_is_no_leak(name):
    megabytes, trend = HARMLESS[name]
    for length, noise, seed in [(n, noise, seed) for n in (30, 60, 200, 3000) for noise in (0, 3) for seed in range(3)]:
        fit = judged(megabytes, length, noise, seed)
        assert fit.trend == trend, (length, noise, seed, fit.shape)


@pytest.mark.parametrize("length", [5, 8, 20, 100, 2000])
def test_noise_alone_is_seldom_a_leak(length):
    assert sum(judged(lambda t: 500 + 0 * t, length, 10, seed).is_rising for seed in range(200)) <= 4


def test_leak_beneath_the_noise_is_found_and_its_error_covers_the_truth():
    fits = [judged(lambda t: 500 + 40 * t, 2000, 20, seed) for seed in range(40)]
    assert all(fit.is_rising for fit in fits)
    assert sum(abs(fit.rate - 40 * MB / HOUR_S) <= fit.error for fit in fits) >= 34


def test_growth_that_speeds_up_is_accelerating_at_its_latest_rate():
    fit = judged(lambda t: 500 + 600 * t**2, 200, 1)
    assert fit.trend == "accelerating" and fit.rate * HOUR_S / MB > 900


@pytest.mark.parametrize(
    ("gigabytes", "trend"),
    [
        ([2, 4], "unknown"),
        ([2, 3, 4], "linear"),
        ([2, 2.9, 4.2, 5], "linear"),
        ([2, 2.4, 2.3, 3.1, 3.4, 3.9], "linear"),
        ([2, 4, 4], "plateau"),
        ([2, 2, 4], "plateau"),
        ([2, 2, 4, 4], "plateau"),
        ([1, 3, 3.8, 4, 4], "plateau"),
        ([2, 4, 2, 4, 2, 4], "flat"),
        ([2, 2.01, 1.99, 2], "flat"),
    ],
)
def test_few_readings(gigabytes, trend):
    assert fit_trend(Series(np.arange(len(gigabytes)) * 600.0, np.array(gigabytes) * 1e9)).trend == trend


def test_uneven_times_give_the_true_rate():
    times = np.array([0, 60, 300, 4000, 4100, 30000.0])
    fit = fit_trend(Series(times, 2e9 + 1e5 * times))
    assert (fit.trend, fit.rate) == ("linear", pytest.approx(1e5))
