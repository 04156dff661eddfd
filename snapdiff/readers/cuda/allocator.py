"""The state of PyTorch's caching allocator when a snapshot was written."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import Any, NamedTuple

from snapdiff.model.query_results import Gpu
from snapdiff.readers.common.reader import require
from snapdiff.readers.cuda.stacks import StackTable


class Block(NamedTuple):
    """One allocation of GPU memory."""

    device: int
    address: int
    size_bytes: int  # as requested
    stack: int


class Allocator:
    """The live blocks and the totals of each device, read from a snapshot's segments."""

    def __init__(self, segments: list[Any], stacks: StackTable) -> None:
        self.blocks: list[Block] = []
        self.is_expandable = any(segment.get("is_expandable") for segment in segments)
        self._totals: defaultdict[int, Counter[str]] = defaultdict(Counter)
        for segment in segments:
            self._add(segment, stacks)

    @property
    def devices(self) -> list[int]:
        return sorted(self._totals)

    def totals(self, *devices: int) -> Gpu:
        """Return the memory totals of the given devices, or of all if none is given."""
        counters = [self._totals.get(device, Counter()) for device in devices or self.devices]
        names = ("reserved", "allocated", "requested", "cached", "fragmented")
        sums = {name: sum(counter[name] for counter in counters) for name in names}
        return Gpu(**sums, largest_free=max((counter["largest_free"] for counter in counters), default=0))

    def _add(self, segment: Any, stacks: StackTable) -> None:
        device, address = int(segment.get("device", 0)), int(segment["address"])
        totals = self._totals[device]
        totals["reserved"] += size_of(segment["total_size"])
        # Free pages of an expandable segment can be given back one by one.
        can_return = segment.get("is_expandable") or all(block["state"] == "inactive" for block in segment["blocks"])
        for block in segment["blocks"]:
            size_bytes = size_of(block["size"])
            if block["state"] == "inactive":
                totals["cached" if can_return else "fragmented"] += size_bytes
                totals["largest_free"] = max(totals["largest_free"], size_bytes)
            elif block["state"] == "active_allocated":
                past = (block.get("history") or [{}])[0]  # the old layout
                requested = size_of(past.get("real_size", block.get("requested_size", size_bytes)))
                stack = stacks.number(block.get("frames") or past.get("frames"))
                self.blocks.append(Block(device, int(block.get("address", address)), requested, stack))
                totals["allocated"] += size_bytes
                totals["requested"] += requested
            address += size_bytes


def size_of(value: Any) -> int:
    """Return a size from the file, after checking that it is plausible."""
    require(type(value) is int and 0 <= value < 1 << 48, "a size is not real")
    return int(value)
