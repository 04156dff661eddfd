"""Names the lists that the interpreter keeps for itself, and that no Python object refers to."""

from __future__ import annotations

import functools
import os

from snapdiff.inprocess.heap.recorder import Recorder
from snapdiff.storage.schema import Note

# A hook that does nothing and runs no Python code. The list that holds it is that of all such hooks.
_FORK_HOOKS = {moment: functools.partial(int) for moment in ("before", "after_in_parent", "after_in_child")}
if hasattr(os, "register_at_fork"):
    os.register_at_fork(**_FORK_HOOKS)


def name_fork_hooks(recorder: Recorder) -> None:
    for moment, hook in _FORK_HOOKS.items():
        recorder.note(id(hook), Note.NAMES_HOLDER, recorder.names[f"os.register_at_fork({moment})"])
