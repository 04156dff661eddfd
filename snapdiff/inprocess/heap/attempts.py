"""Asks about an object in a way that cannot end the walk."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from snapdiff.inprocess.system.threads import is_from_signal_handler


def attempt(question: Callable[[Any], Any], obj: object) -> Any:
    """Return the answer, or None if the question raises."""
    try:
        return question(obj)
    except Exception as error:  # a closed, deleted or half-built object must not cost the whole snapshot
        if is_from_signal_handler(error):
            raise
        return None
