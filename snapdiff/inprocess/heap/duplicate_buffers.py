"""Finds buffers with identical contents. Only group numbers reach the file, never contents or their hashes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from snapdiff.inprocess.heap.recorder import Recorder
from snapdiff.inprocess.system.threads import is_from_signal_handler
from snapdiff.storage.interning import Table
from snapdiff.storage.schema import Note

_FEWEST_OF_A_SIZE = 4
_MOST_OF_A_SIZE = 2000
_BYTES_PER_SIZE = 64 << 20
_BYTES_IN_ALL = 512 << 20

Reader = Callable[[Any], bytes]


class DuplicateBuffers:
    """Collects buffers during the walk, and afterwards groups those whose contents are equal."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._by_size: defaultdict[tuple[int, Reader], list[Any]] = defaultdict(list)

    def offer(self, obj: object, size_bytes: int, read: Reader) -> None:
        """Add a buffer as a candidate for comparison. `read` returns its contents.

        `read` must copy: a memoryview would stop other threads from resizing the buffer.
        """
        self._by_size[size_bytes, read].append(obj)

    def record(self) -> None:
        """Compare the candidates, and note each one's group.

        An even sample of each size is compared, within a budget. The sizes that take most memory go first.
        """
        groups: Table[tuple[int, int]] = Table({(-1, 0): 0})
        budget = _BYTES_IN_ALL
        for (size, read), objects in sorted(self._by_size.items(), key=lambda item: -item[0][0] * len(item[1])):
            affordable = min(_MOST_OF_A_SIZE, min(budget, _BYTES_PER_SIZE) // max(size, 1))
            if min(len(objects), affordable) < _FEWEST_OF_A_SIZE:
                continue
            stride = -(-len(objects) // affordable)
            budget -= size * len(objects) // stride
            for position, obj in enumerate(objects):
                try:
                    group = 0 if position % stride else groups[size, hash(read(obj))]
                except Exception as error:  # closed, locked or of a kind that the library cannot export
                    if is_from_signal_handler(error):
                        raise
                    group = 0
                self._recorder.note(id(obj), Note.COPY_GROUP, group)
        self._by_size.clear()
