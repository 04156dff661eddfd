"""Lays out trial cells of a chip, and keeps the smallest area."""
import itertools

import gdspy

STEPS = 150
trials = itertools.count()
best = {"area": float("inf")}


def setup():
    gdspy.library.use_current_library = False


def step():
    number = next(trials)
    cell = gdspy.Cell(f"trial{number}", exclude_from_current=True)
    for row in range(8):
        cell.add(gdspy.Rectangle((0, row), (1 + number % 7, row + 0.5)))
    (left, bottom), (right, top) = cell.get_bounding_box()
    best["area"] = min(best["area"], (right - left) * (top - bottom))
