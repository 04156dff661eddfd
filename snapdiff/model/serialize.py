"""What the results of all commands share, and how they become the JSON output."""

from __future__ import annotations

import dataclasses
from typing import Any, Literal

SCHEMA = 1
Verdict = Literal["leak", "suspect", "no-leak"]
Trend = Literal["linear", "accelerating", "plateau", "flat", "unknown"]
PRIVATE = {"private": True}  # the metadata of a field that is no key of the JSON output


def as_data(value: Any) -> Any:
    """A result as dicts, lists, strings and numbers."""
    if dataclasses.is_dataclass(value):
        public = (entry.name for entry in dataclasses.fields(value) if entry.metadata != PRIVATE)
        return {name: as_data(getattr(value, name)) for name in public}
    if isinstance(value, dict):
        return {key: as_data(item) for key, item in value.items()}
    return [as_data(item) for item in value] if isinstance(value, list | tuple) else value
