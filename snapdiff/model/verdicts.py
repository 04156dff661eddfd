"""The verdicts and trends that results report. These words are values in the JSON output."""

from typing import Literal

Verdict = Literal["leak", "suspect", "no-leak"]
Severity = Literal["high", "medium", "low"]
Trend = Literal["linear", "accelerating", "plateau", "flat", "unknown"]
