"""Checks that random filter designs are stable."""
import numpy as np
from scipy import signal

STEPS = 500
generator = np.random.default_rng(0)
outcomes = np.zeros(2, int)


def setup():
    outcomes[:] = 0


def step():
    numerator, denominator = generator.normal(size=(2, 5))
    _, poles, _ = signal.tf2zpk(numerator, denominator)
    outcomes[int(np.all(np.abs(poles) < 1))] += 1
