"""The call stacks of native allocations, which a player records only when it is asked to."""

from __future__ import annotations

import re

import numpy as np

from snapdiff.graph.hashing import Index
from snapdiff.model.arrays import Ints
from snapdiff.readers.common.builder import Builder
from snapdiff.readers.unity.container import Container
from snapdiff.readers.unity.ownership import EDITOR, owner_of
from snapdiff.storage.schema import Frame, Origin

_SITE_ID, _SITE_STACK, _SYMBOL_ADDRESS, _SYMBOL_TEXT = 53, 55, 56, 57
_SYMBOL = re.compile(r"\w+ \((.*?)\) (.+?)(?: \(at (.*):(\d{1,9})\))?").fullmatch
_IS_ALLOCATOR = re.compile(r"MemoryManager::|Allocator.*::|UnsafeUtility|^operator new|^\w*malloc|^\w*realloc").search
_LONGEST_SYMBOL = 1000


def _frame(text: str) -> Frame | None:
    match = _SYMBOL(text.strip()[:_LONGEST_SYMBOL])
    if match is None:
        return None
    module, function, path, line = match.groups("")
    function, path = function.partition(" (")[0], path.replace("\\", "/").removeprefix("./")
    is_script = path.endswith(".cs") or module == "Mono JIT Code"
    if _IS_ALLOCATOR(function) and not is_script:  # the same in every stack
        return None
    origin, tool = owner_of(function) if is_script and not function.startswith("(") else (Origin.RUNTIME, "")
    if origin == Origin.USER and ("Packages/" in path or "PackageCache/" in path):
        origin = Origin.LIBRARY
    if tool == EDITOR:  # it calls the game's code, and loads the game's assets
        origin, tool = Origin.RUNTIME, ""
    return Frame(path or module, int(line or 0), function, int(origin), tool)


def stacks_of_sites(container: Container, builder: Builder, site_ids: Ints) -> Ints:
    """Add the file's call stacks to the builder, and return the stack of each site id."""
    ids, addresses = (container.numbers(entry, signed=False) for entry in (_SITE_ID, _SYMBOL_ADDRESS))
    texts = container.texts(_SYMBOL_TEXT, len(addresses))
    frames = dict(zip(addresses.tolist(), map(_frame, texts), strict=True))
    stacks = [
        builder.stack(filter(None, map(frames.get, np.frombuffer(blob, "<i8", len(blob) // 8).tolist())))
        for blob in container.blobs(_SITE_STACK, len(ids))
    ]
    return np.where(site_ids == 0, 0, np.array([*stacks, 0], np.int32)[Index(ids).find(site_ids)])
