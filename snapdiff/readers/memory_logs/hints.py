"""The user's hints for reading an ambiguous log, and the error that asks for them."""

from __future__ import annotations

from typing import NamedTuple


class Hints(NamedTuple):
    """The values of --column, --unit, --dates and --decimal."""

    column: str | None = None
    unit: str | None = None
    dates: str | None = None  # "dmy" or "mdy"
    decimal: str | None = None  # "point" or "comma"


class Unclear(Exception):
    """The log cannot be read without guessing. The message continues a sentence that begins with the file's name."""
