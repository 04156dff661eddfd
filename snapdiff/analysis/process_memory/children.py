"""Finds the line that starts child processes, by the objects that stand for them in their parent."""

from __future__ import annotations

import numpy as np

from snapdiff.analysis.detect.storing import making_stack
from snapdiff.analysis.series.growth import Growth
from snapdiff.graph.members import attributes_of
from snapdiff.storage.schema import Frame

_HANDLES = ("subprocess.Popen", "multiprocessing.popen_fork.Popen", "multiprocessing.popen_spawn_win32.Popen")
_MOST_EXAMINED = 5000


def stack_that_starts_processes(growth: Growth) -> tuple[Frame, ...]:
    """Return the usual stack of the handles that have no exit status yet, if there are ever more handles."""
    snapshot, is_handle = growth.snapshot, np.array([info.is_a(*_HANDLES) for info in growth.types], np.bool_)
    if growth.by_type.count_delta[is_handle[growth.by_type.keys]].sum() <= 0:
        return ()
    handles = np.flatnonzero(is_handle[growth.type_numbers][snapshot.type_of])[-_MOST_EXAMINED:]
    statuses = [attributes_of(snapshot, handle).get("returncode", handle) for handle in handles.tolist()]
    is_running = [snapshot.types[number].name == "NoneType" for number in snapshot.type_of[statuses]]
    return tuple(making_stack(growth, handles[np.array(is_running, np.bool_)]))
