"""Finds the recorders of torch that keep every event in native memory until the program stops them."""

from __future__ import annotations

from collections.abc import Sequence

from snapdiff.graph.members import instances_of, is_set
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
    profilers = instances_of(snapshot, "torch.autograd.profiler.profile")
    return None if all(is_set(snapshot, profiler, "kineto_results") for profiler in profilers) else _PROFILER
