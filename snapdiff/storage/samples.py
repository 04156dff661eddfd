"""How a sample of a value is written, both inside the measured program and from a file's own strings."""

from __future__ import annotations

SAMPLES_PER_CONTAINER = 3
LONGEST_SAMPLE = 60  # characters of a string, or bytes


def sample_text(start: str | bytes) -> str:
    """Return a string as a quoted literal, cut short. Its first `LONGEST_SAMPLE` + 1 characters are enough."""
    longest = LONGEST_SAMPLE if type(start) is str else LONGEST_SAMPLE // 4  # a byte may take four characters
    return repr(start[:longest]) + "..." * (len(start) > longest)
