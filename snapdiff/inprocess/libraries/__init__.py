"""Finds the native memory and the hidden references behind the objects of well-known libraries.

Each function in `_LIBRARIES` takes a module's globals, and yields an `Extension` for each class that it knows. It is
called only if the program has imported that module. `registry` holds the user's own descriptions.
"""

from __future__ import annotations

import contextlib

from snapdiff.inprocess.heap.context import Context, Extension
from snapdiff.inprocess.interpreter.origins import loaded_module
from snapdiff.inprocess.libraries import arrays, gpu_arrays, images, pytorch, stdlib
from snapdiff.inprocess.libraries.registry import registered

# A module that must be loaded, and the function that describes its classes.
_LIBRARIES = (
    ("builtins", stdlib.buffers),
    ("builtins", stdlib.containers),
    ("builtins", stdlib.functions),
    ("threading", stdlib.threads),
    ("_asyncio", stdlib.futures),
    ("mmap", stdlib.memory_maps),
    ("re", stdlib.pattern_cache),
    ("_sqlite3", stdlib.sqlite_connections),
    ("numpy", arrays.numpy_arrays),
    ("pyarrow.lib", arrays.arrow_arrays),
    ("jax._src.array", arrays.jax_arrays),
    ("tensorflow.python.framework.ops", arrays.tensorflow_tensors),
    ("tensorflow.python.ops.resource_variable_ops", arrays.tensorflow_variables),
    ("torch._C", pytorch.tensors),
    ("cupy", gpu_arrays.cupy_arrays),
    ("PIL.Image", images.pillow_images),
    ("pygame.surface", images.pygame_surfaces),
)


def find_extensions(context: Context) -> dict[int, Extension]:
    """Return the extensions for all loaded libraries, by the address of their class. The user's own win."""
    extensions = {}
    for name, describe in _LIBRARIES:
        if module := loaded_module(name):
            # Half imported, or a version laid out in another way: its objects are then recorded like any others.
            with contextlib.suppress(Exception):
                for cls, extension in describe(context, module):
                    extensions[id(cls)] = extension
    return extensions | registered(context)
