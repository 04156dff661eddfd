"""Finds the GPU memory behind CuPy's arrays, and the totals of its pool. Nothing here calls the driver."""

from __future__ import annotations

import contextlib
import gc
from typing import Any

from snapdiff.inprocess.heap.context import Context, Described, Extension
from snapdiff.inprocess.interpreter import classes
from snapdiff.inprocess.interpreter.origins import loaded_module
from snapdiff.storage.schema import Trait


def cupy_arrays(context: Context, cupy: dict[str, Any]) -> Described:
    """Yield the extensions for CuPy's arrays, and for the pointers through which they keep their memory."""
    memory = loaded_module("cupy.cuda.memory")
    block_of = classes.getter(memory["MemoryPointer"], "mem")
    fields = [classes.getter(memory["BaseMemory"], name) for name in ("ptr", "size", "device_id")]

    def inspect(pointer: Any) -> None:
        if (block := block_of(pointer)) is not None:
            address, size_bytes, device = (field(block) for field in fields)
            context.buffers.use(pointer, address, size_bytes, "CuPy buffer", f"cuda:{device}")

    yield cupy["ndarray"], Extension(traits=Trait.COMMON | Trait.WRAPPER)
    yield memory["MemoryPointer"], Extension(inspectors=(inspect,), traits=Trait.PLUMBING)
    yield memory["BaseMemory"], Extension(traits=Trait.PLUMBING, hides_references=True)


def cupy_stats() -> dict[str, int]:
    """Return the totals of CuPy's default pool, if it is in use.

    Its own methods would initialise CUDA, so those of its parts are asked. There is one for each device. Before
    CuPy 14.1 they take a lock, which a paused thread may hold.
    """
    with contextlib.suppress(KeyError, AttributeError, ValueError):  # not imported, or laid out in another way
        if tuple(map(int, loaded_module("cupy")["__version__"].split(".")[:2])) < (14, 1):
            return {}
        kind = loaded_module("cupy.cuda.memory")["SingleDeviceMemoryPool"]
        fields = gc.get_referents(loaded_module("cupy")["_default_memory_pool"])
        if pools := [pool for field in fields if type(field) is tuple for pool in field if type(pool) is kind]:
            return {
                "cupy_reserved_bytes": sum(pool.total_bytes() for pool in pools),
                "cupy_used_bytes": sum(pool.used_bytes() for pool in pools),
            }
    return {}
