"""Records that the program ran out of memory, on the host or on a GPU."""

from __future__ import annotations

import contextlib
import os
import sys
from time import monotonic

from snapdiff.inprocess.interpreter.origins import loaded_module
from snapdiff.inprocess.scheduler.run_folder import RunFolder
from snapdiff.storage import timeline

_BETWEEN_DUMPS_S = 30
_XLA_OUT_OF_MEMORY = " with allocator GPU_"  # as JAX names the pool that is full


class OomRecorder:
    """Adds out-of-memory events to the timeline, and dumps PyTorch's CUDA state when a GPU is full."""

    def __init__(self, folder: RunFolder) -> None:
        self._folder, self._pid = folder, os.getpid()
        self._is_observing = self._is_latest_dumped = False
        self._dumped_at = -float("inf")

    def observe_cuda(self) -> None:
        """Ask PyTorch to report failed GPU allocations, if the program has initialised CUDA.

        Asking any earlier would initialise it.
        """
        if not self._is_observing and loaded_module("torch.cuda").get("_initialized") is True:
            self._is_observing = True
            with contextlib.suppress(Exception):  # a build without the hook; the check at exit remains
                loaded_module("torch._C")["_cuda_attach_out_of_memory_observer"](self._on_gpu_failure)

    def at_exit(self) -> None:
        """Record an event if the program is ending with an uncaught out-of-memory error."""
        error = getattr(sys, "last_value", None)
        if isinstance(error, MemoryError):
            is_on_gpu = type(error) is loaded_module("cupy.cuda.memory").get("OutOfMemoryError")
            self._folder.record(timeline.GPU_OUT_OF_MEMORY if is_on_gpu else timeline.MEMORY_ERROR)
        elif isinstance(error, RuntimeError) and _XLA_OUT_OF_MEMORY in str(error.args[:1]):
            self._folder.record(timeline.GPU_OUT_OF_MEMORY)
        elif isinstance(error, RuntimeError) and (
            type(error).__name__ == "OutOfMemoryError" or "CUDA out of memory" in str(error.args[:1])
        ):
            self._folder.record(timeline.GPU_OUT_OF_MEMORY)
            if not self._is_latest_dumped:
                self._dump_cuda_state()

    def _on_gpu_failure(self, *_: object) -> None:
        """Record a failed GPU allocation, and dump the CUDA state unless that was done recently.

        A search for the largest batch, or for cuDNN's workspace, fails many times and carries on.
        """
        if os.getpid() == self._pid:
            self._folder.record(timeline.GPU_OUT_OF_MEMORY)
            self._is_latest_dumped = False
            if monotonic() - self._dumped_at > _BETWEEN_DUMPS_S:
                self._dump_cuda_state()

    def _dump_cuda_state(self) -> None:
        self._is_latest_dumped, self._dumped_at = True, monotonic()
        with contextlib.suppress(Exception):  # the program must get its own error, and no other
            dump = loaded_module("torch.cuda.memory")["_dump_snapshot"]
            folder = os.path.join(self._folder.path, timeline.GPU_DUMPS)
            os.makedirs(folder, 0o700, exist_ok=True)
            dump(os.path.join(folder, f"{self._pid}.pickle"))
