"""Keeps a moving average over a feed of prices."""

import numpy as np
import pandas as pd

STEPS = 20
WINDOW = 35000
COLUMNS = ["bid", "ask", "size", "last"]
rng = np.random.default_rng(0)
ticker = None


class Ticker:
    def __init__(self):
        self.ticks = pd.DataFrame(np.zeros((1, 4)), columns=COLUMNS)

    def update(self, batch):
        self.ticks = pd.concat([self.ticks, batch], ignore_index=True).tail(WINDOW)
        return self.ticks["last"].mean()


def setup():
    global ticker
    ticker = Ticker()


def step():
    ticker.update(pd.DataFrame(rng.random((1000, 4)), columns=COLUMNS))
