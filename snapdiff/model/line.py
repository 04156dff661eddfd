"""Fits a straight line to readings, with the uncertainty of its slope."""

from __future__ import annotations

from typing import NamedTuple

from snapdiff.model.arrays import Floats


class Line(NamedTuple):
    rate: float
    standard_error: float
    scatter: float  # the standard deviation of the readings around the line
    readings: int
    since: float  # the line begins at this time,
    start_value: float  # at this height

    def error(self, confidence: float) -> float:
        """Return half the width of the rate's confidence interval. It needs three readings."""
        if not self.standard_error:
            return 0
        from scipy.special import stdtrit  # here, because exact series never need it and it is slow to import

        return float(stdtrit(self.readings - 2, (1 + confidence) / 2)) * self.standard_error


def fit_line(times: Floats, values: Floats) -> Line:
    """Return the least-squares line. Its error is widened where neighbouring readings deviate together."""
    offsets, mean = times - times.mean(), values.mean()
    spread = float(offsets @ offsets)
    rate = float(offsets @ (values - mean)) / spread
    residuals = values - mean - rate * offsets
    squares = float(residuals @ residuals)
    scatter = (squares / max(len(values) - 2, 1)) ** 0.5
    correlation = max(float(residuals[1:] @ residuals[:-1]) / squares, 0) if squares else 0
    error = scatter * ((1 + correlation) / (1 - correlation) / spread) ** 0.5
    return Line(rate, error, scatter, len(values), float(times[0]), float(mean + rate * offsets[0]))
