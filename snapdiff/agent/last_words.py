"""Records that the program ran out of memory, on the host or on a GPU."""

from __future__ import annotations

import contextlib
import os
import sys

from snapdiff.agent.folder import Folder
from snapdiff.format import timeline
from snapdiff.probe.origins import loaded_module


class LastWords:
    def __init__(self, folder: Folder) -> None:
        self._folder, self._pid = folder, os.getpid()
        self._is_observing = self._has_dumped = False

    def observe_cuda(self) -> None:
        """Only once the program has initialised CUDA, since asking earlier would initialise it."""
        if not self._is_observing and loaded_module("torch.cuda").get("_initialized") is True:
            self._is_observing = True
            with contextlib.suppress(Exception):  # a build without the hook; the check at exit remains
                loaded_module("torch._C")["_cuda_attach_out_of_memory_observer"](self._dump_cuda_state)

    def at_exit(self) -> None:
        error = getattr(sys, "last_value", None)
        if isinstance(error, MemoryError):
            self._folder.record(timeline.MEMORY_ERROR)
        elif isinstance(error, RuntimeError) and (
            type(error).__name__ == "OutOfMemoryError" or "CUDA out of memory" in str(error.args[:1])
        ):
            self._dump_cuda_state()

    def _dump_cuda_state(self, *_: object) -> None:
        """The dump is of the first failure: a search for the largest batch fails many times."""
        if os.getpid() != self._pid:
            return
        self._folder.record(timeline.GPU_OUT_OF_MEMORY)
        if not self._has_dumped:
            self._has_dumped = True
            with contextlib.suppress(Exception):  # the program must get its own error, and no other
                dump = loaded_module("torch.cuda.memory")["_dump_snapshot"]
                folder = os.path.join(self._folder.path, timeline.GPU_DUMPS)
                os.makedirs(folder, 0o700, exist_ok=True)
                dump(os.path.join(folder, f"{self._pid}.pickle"))
