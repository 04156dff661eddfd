"""Tracks native buffers that wrappers may share. Each becomes one object, so that its bytes count once."""

from __future__ import annotations

from array import array
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from snapdiff.inprocess.heap.recorder import Recorder
from snapdiff.inprocess.system.page_stats import untouched_bytes
from snapdiff.storage.schema import Note, Origin, Ref, Trait, TypeInfo

HOST = "cpu"


class Buffer(NamedTuple):
    """A block of native or GPU memory, which the snapshot lists as an object."""

    id: int
    type: int
    size_bytes: int
    stack: int


class SharedBuffers:
    """Collects the memory ranges that wrappers use, and merges those that overlap."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._label = recorder.label("", Ref.HIDDEN | Ref.UNCOUNTED)
        self._used: defaultdict[str, list[tuple[int, int, int, str]]] = defaultdict(list)
        self.owned = array("Q")  # the address, the size and the owner of each
        self.stacks: dict[int, int] = {}  # of the used memory that was sampled, by address
        self._next_unreal_address = 1 << 64

    def use(self, wrapper: object, address: int, size_bytes: int, kind: str, device: str = HOST) -> None:
        """Record that `wrapper` keeps the memory at `address` alive."""
        if address and size_bytes > 0:
            self._used[device].append((address, -size_bytes, id(wrapper), kind))

    def use_unshared(self, wrapper: object, size_bytes: int, kind: str, device: str) -> None:
        """Record that `wrapper` keeps memory alive whose address is unknown.

        The memory is given an address above all real ones, so that it overlaps nothing.
        """
        self.use(wrapper, self._next_unreal_address, size_bytes, kind, device)
        self._next_unreal_address += size_bytes

    def own(self, owner: object, address: int, size_bytes: int) -> None:
        """Record that the memory at `address` already counts in the size of `owner`. Others may borrow it."""
        self.owned.extend((address, size_bytes, id(owner)))

    def note_untouched(self, object_id: int, address: int, size_bytes: int) -> bool:
        """Note how much of this memory has never been written to, and return whether there is any."""
        if untouched := untouched_bytes(address, size_bytes):
            self._recorder.note(object_id, Note.UNTOUCHED_BYTES, untouched)
        return bool(untouched)

    def block_finder(self) -> Callable[[int, int], tuple[list[int], int]]:
        """Return a function that takes the address and the size of an allocated block, and finds the used memory in it.

        It returns where each use begins, and how many bytes they cover together.
        """
        uses = sorted(self._used.get(HOST, ()))

        def find(block: int, block_bytes: int) -> tuple[list[int], int]:
            inside = uses[bisect_left(uses, (block,)) : bisect_left(uses, (block + block_bytes,))]
            used_bytes = end = 0
            for address, negative_size, *_ in inside:
                used_bytes += max(address - negative_size - max(address, end), 0)
                end = max(end, address - negative_size)
            return [use[0] for use in inside], used_bytes

        return find

    def resolve(self) -> Iterator[Buffer]:
        """Yield the distinct buffers, and link each wrapper to the buffer or the owner behind it."""
        number = 0
        for device, uses in self._used.items():
            uses.sort()
            lenders = self._lenders(uses) if device == HOST else {}
            end = 0
            for position, (address, negative_size, wrapper, kind) in enumerate(uses):
                if position not in lenders and address - negative_size > end:
                    number += 1
                    space = "native" if device == HOST else "gpu"
                    info = TypeInfo(kind, space, Origin.LIBRARY, Trait.PLUMBING)
                    # No object has an odd address.
                    size_bytes = address - negative_size - max(address, end)
                    stack = self.stacks.get(address, 0) if device == HOST else 0
                    yield Buffer(2 * number + 1, self._recorder.types[info], size_bytes, stack)
                    if device == HOST and address >= end:
                        self.note_untouched(2 * number + 1, address, -negative_size)
                    end = address - negative_size
                self._recorder.link(wrapper, lenders.get(position, 2 * number + 1), self._label)

    def _lenders(self, uses: list[tuple[int, int, int, str]]) -> dict[int, int]:
        """Return the owner of each use that starts inside owned memory, by the use's position."""
        starts = [use[0] for use in uses]
        fields = iter(self.owned)
        return {
            position: owner
            for address, size_bytes, owner in zip(fields, fields, fields, strict=True)
            for position in range(bisect_left(starts, address), bisect_left(starts, address + size_bytes))
        }
