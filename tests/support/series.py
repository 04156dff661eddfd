"""A generated corpus of synthetic series whose truth is known: shape by length by spacing by noise."""

import math
from typing import NamedTuple

import numpy as np

LENGTHS = (2, 3, 4, 5, 7, 10, 16, 30, 60, 120, 500, 2000)
SPACINGS = ("even", "jittered", "widening", "random")
NOISES = (0, 0.002, 0.02, 0.08)  # of the size of the shape
BASE, DAY_S = 1e9, 86400


def ramp(x, start=0.0, end=1.0):
    return np.clip((x - start) / (end - start), 0, 1)


def teeth(x, r, count):
    starts = np.append(0, np.cumsum(r.uniform(0.8, 1.2, 2 * count))) / count
    return count * (x - starts[np.searchsorted(starts, x, "right") - 1])


def bursts(x, r, count):
    moments = (np.arange(count) + r.uniform(0.3, 1, count)) / count
    return np.searchsorted(moments, x) / count


def wave(x, r, count):
    return 0.5 * np.sin(math.tau * (count * x + r.random()))


# Each gives the memory above the base, where 1 is the size of the shape, and the number of cycles or phases that
# readings must resolve before anyone could tell what the shape is.
def _leaks(x, r):
    n, late, end = int(r.choice([3, 5, 9])), r.uniform(0.3, 0.8), r.uniform(0.75, 0.95)
    return {
        "steady": (x, 0),
        "accelerating": (x**2, 0),
        "after a warm-up": (ramp(x, end=0.15) + r.uniform(0.3, 1) * x, 1),
        "after a slow warm-up": (1 - np.exp(-x / 0.12) + r.uniform(0.4, 1) * x, 1),
        "late start": (ramp(x, late), 1),
        "quiet end": (ramp(x, end=end), 1),
        "bursts": (bursts(x, r, n + 2), 1),
        "with a step": (x + (x > late), 1),
        "with a peak": (x + 2 * (abs(x - late) < 0.03), 1),
        "under a sawtooth": (x + r.uniform(0.3, 1) * teeth(x, r, n + 1), n + 1),
        "under a daily cycle": (x + r.uniform(0.3, 1) * wave(x, r, n), n),
        "killed and restarted": (8 * (x * (n - r.uniform(0.05, 0.5)) % 1), n),
    }


def _harmless(x, r):
    n, at = int(r.choice([3, 5, 9])), r.uniform(0.1, 0.85)
    return {
        "level": (0 * x, 0),
        "falling": (-x, 0),
        "warm-up": (ramp(x, end=r.uniform(0.05, 0.5)), 1),
        "buffer that is just full": (ramp(x, end=r.uniform(0.7, 0.85)), 1),
        "filling cache": (1 - np.exp(-x / r.uniform(0.05, 0.25)), 1),
        "step": (1.0 * (x > at), 1),
        "warm-up and a step": (ramp(x, end=0.08) + 0.3 * (x > at), 2),
        "peak": (2.0 * (abs(x - at) < 0.05), 1),
        "spikes": (r.uniform(0.3, 2, len(x)) * (r.random(len(x)) < 0.05), 1),
        "sawtooth": (teeth(x, r, n + 1), n + 1),
        "warm-up and a sawtooth": (ramp(x, end=0.2) + 0.5 * teeth(x, r, n + 1), n + 1),
        "daily cycle": (wave(x, r, n), n),
        "restarted": (8 * ramp(x * n * 0.999 % 1, end=0.15), n),
    }


class Case(NamedTuple):
    name: str
    leaks: bool
    spacing: str
    noise: float
    is_resolved: bool  # there are four readings for each cycle or phase, and no long gap
    times_s: np.ndarray
    values: np.ndarray


def corpus(seed):
    r = np.random.default_rng(seed)
    for length in LENGTHS:
        for spacing in SPACINGS:
            for noise in NOISES:
                gaps = {
                    "even": np.ones(length - 1),
                    "jittered": r.uniform(0.5, 1.5, length - 1),
                    "widening": np.linspace(1, 4, length - 1),
                    "random": 0.05 + r.exponential(1, length - 1),
                }[spacing]
                x = np.append(0, np.cumsum(gaps)) / gaps.sum()
                for leaks, shapes in ((True, _leaks(x, r)), (False, _harmless(x, r))):
                    for name, (shape, cycles) in shapes.items():
                        values = BASE * (1 + 0.4 * (shape + r.normal(0, noise, length)))
                        is_resolved = 4 * cycles * np.diff(x).max() <= 1 + 1e-9
                        yield Case(name, leaks, spacing, noise, is_resolved, x * 2 * DAY_S, values)
