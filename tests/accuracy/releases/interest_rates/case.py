"""Compounds interest at high precision."""
import gmpy2

STEPS = 2000
state = {}


def setup():
    state["total"] = gmpy2.mpfr(0)


def step():
    rates = [gmpy2.mpfr(day) / 36500 for day in range(30)]
    state["total"] = gmpy2.fsum(rates)
