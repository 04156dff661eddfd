"""Turns the results of commands into the data of the JSON output."""

from __future__ import annotations

import dataclasses
from typing import Any

SCHEMA = 1
PRIVATE = {"private": True}  # the metadata of a field that is no key of the JSON output


def as_data(value: Any) -> Any:
    """Return a result as dicts, lists, strings and numbers, without its private fields."""
    if dataclasses.is_dataclass(value):
        public = (entry.name for entry in dataclasses.fields(value) if entry.metadata != PRIVATE)
        return {name: as_data(getattr(value, name)) for name in public}
    if isinstance(value, dict):
        return {key: as_data(item) for key, item in value.items()}
    return [as_data(item) for item in value] if isinstance(value, list | tuple) else value
