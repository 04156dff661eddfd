"""Finds the recorders of torch that keep every event in native memory until the program stops them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from snapdiff.graph.members import attributes_of
from snapdiff.model.snapshot import Snapshot
from snapdiff.model.stacks import shared_library_of
from snapdiff.storage.schema import Frame

_PROFILER = {
    "title": "A torch profiler is still recording",
    "advice": (
        "It keeps an event for each operation until it stops. Profile only a few steps: end its with block or call "
        "its stop(), or give it a torch.profiler.schedule() and call its step() in your loop."
    ),
}


def running_recorder(snapshot: Snapshot, stack: Sequence[Frame]) -> dict[str, str] | None:
    """Return the title and the advice, if torch allocates with this stack while its profiler has no results yet."""
    if "torch" not in shared_library_of(tuple(stack)):
        return None
    is_profiler = np.array([info.is_a("torch.autograd.profiler.profile") for info in snapshot.types], np.bool_)
    for profiler in np.flatnonzero(is_profiler[snapshot.type_of]).tolist():
        results = attributes_of(snapshot, profiler).get("kineto_results")
        if results is None or snapshot.types[snapshot.type_of[results]].name == "NoneType":
            return _PROFILER
    return None
