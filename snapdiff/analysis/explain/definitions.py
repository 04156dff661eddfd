"""Finds where leaked JavaScript functions and classes are defined. That needs no allocation stacks."""

from __future__ import annotations

import numpy as np

from snapdiff.analysis.detect.authors import constructor_of, script_of
from snapdiff.analysis.detect.leaks import Leak
from snapdiff.graph.hashing import pair
from snapdiff.model.arrays import NONE
from snapdiff.storage.schema import Frame, Note, Origin

_MOST_EXAMINED = 200


def leaked_functions(leak: Leak) -> list[Frame]:
    """Return the definitions of which the leak has several new functions, those nearest to the holder first."""
    growth, snapshot = leak.growth, leak.growth.snapshot
    functions = leak.objects[snapshot.noted(Note.SCRIPT, leak.objects) != NONE]
    functions = functions[growth.row_of[growth.node_of[functions]] != NONE]
    if growth.births is not None:
        functions = functions[growth.births[functions] > growth.heaps[0].latest_birth]
    places = pair(growth.node_of[functions], pair(*(snapshot.noted(k, functions) for k in (Note.SCRIPT, Note.LINE))))
    _, firsts, counts = np.unique(places, return_index=True, return_counts=True)
    examples = functions[np.sort(firsts[counts > 1])[:_MOST_EXAMINED]]
    return list(dict.fromkeys(frame for obj in examples.tolist() if (frame := script_of(snapshot, obj))))


def users_definitions(leak: Leak) -> list[Frame]:
    """Return the user's lines that define the class of the entries, and the functions among the leaked objects."""
    constructor = None if leak.main.grows_in_size else constructor_of(leak.growth.snapshot, leak.main.example)
    frames = (frame for frame in (constructor, *leaked_functions(leak)) if frame)
    return [frame for frame in frames if frame.line and frame.origin == Origin.USER]
