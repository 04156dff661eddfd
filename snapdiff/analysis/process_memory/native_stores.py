"""Finds the objects with which a program has asked a framework to keep things in native memory."""

from __future__ import annotations

import re
from typing import Any

from snapdiff.analysis.process_memory.unattributed import UnattributedGrowth
from snapdiff.graph.members import instances_of, members_of
from snapdiff.model.snapshot import Snapshot
from snapdiff.model.stacks import shared_library_of

_PROFILER = {
    "title": "A torch profiler is still recording",
    "advice": (
        "It keeps an event for each operation until it stops. Profile only a few steps: end its with block or call "
        "its stop(), or give it a torch.profiler.schedule() and call its step() in your loop."
    ),
}
_MEMORY_HISTORY = {
    "title": "torch may be recording its memory history without a limit",
    "advice": (
        "Your code mentions _record_memory_history(), which keeps a stack for each allocation on the GPU. Give it "
        "max_entries, or end it with enabled=None. If the growth goes on without it, the leak may be in torch."
    ),
}
_DATASET_CACHE = {
    "title": "The cache of a TensorFlow dataset may still be filling",
    "advice": (
        "cache() keeps every element in memory, and stops growing after the first whole pass over the data. If that "
        "does not fit, give it a file name. If the growth goes on after that pass, take cache() out and run again."
    ),
    "trend": "unknown",
}


def asked_for(snapshot: Snapshot, gained: UnattributedGrowth) -> dict[str, Any]:
    """Return the fields of a finding, if the library that allocates the memory has been asked to keep some."""
    library = shared_library_of(gained.sites[0].stack) if gained.sites else ""
    if re.search(r"lib(c10|torch_)", library):
        if snapshot.about.metrics.gpu_reserved_bytes and "_record_memory_history" in snapshot.about.code_names:
            return _MEMORY_HISTORY
        flag = members_of(snapshot, "torch.autograd.profiler").get("_is_profiler_enabled")
        return _PROFILER if flag is not None and flag == members_of(snapshot, "builtins").get("True") else {}
    # A cache goes with its dataset, so it cannot be what is left after shutdown.
    if "tensorflow" in library and gained.was_freed is not False:
        caches = instances_of(snapshot, "tensorflow.python.data.ops.cache_op.CacheDataset")
        return _DATASET_CACHE if len(caches) else {}
    return {}
