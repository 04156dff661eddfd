"""Saves a picture of the recent losses after every epoch, and leaves the latest one open."""

import io
import random

import matplotlib.pyplot as plt

STEPS = 2
rng = random.Random(0)


def save_plot(losses):
    plt.close("all")
    fig, ax = plt.subplots(figsize=(3, 2), dpi=80)
    ax.plot(losses)
    ax.set(xticks=[0, 50], yticks=[0, 1])
    picture = io.BytesIO()
    fig.savefig(picture, format="png")
    return picture.getvalue()


def setup():
    plt.switch_backend("agg")


def step():
    save_plot([rng.random() for _ in range(50)])
