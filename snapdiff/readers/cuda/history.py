"""Replays the trace of a CUDA snapshot. It may begin at any time, so only the final state is known for certain."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from snapdiff.model.arrays import Ints
from snapdiff.readers.cuda.allocator import Allocator, Block, size_of
from snapdiff.readers.cuda.stacks import UNKNOWN, Stack, StackTable

_RESERVING = {"segment_alloc": 1, "segment_map": 1, "segment_free": -1, "segment_unmap": -1}
_BEFORE_THE_TRACE = -1
_FEWEST_STEPS, _MOST_POINTS = 3, 12


class Failure(NamedTuple):
    """A request that ran out of memory."""

    time: int
    request: Block
    device_free_bytes: int | None


class History:
    """The lifetime of every block in a trace.

    A time is a position in the trace, and the state at a time is the state before that event.
    """

    def __init__(self, traces: list[Any], allocator: Allocator, stacks: StackTable) -> None:
        self._allocator, self._stacks = allocator, stacks
        self.events = _merged(traces)
        self.failures: list[Failure] = []
        self.blocks: list[Block] = []
        self._reserving: list[tuple[int, int, int]] = []
        self._born, self._died = self._replay()

    def live_at(self, time: int) -> Ints:
        """Return the numbers of the blocks that are allocated at a time."""
        return np.flatnonzero((self._born < time) & (self._died >= time))

    def reserved_at(self, time: int, *devices: int) -> int:
        """Return the bytes reserved at a time on the given devices, or on all."""
        later = (size for at, device, size in self._reserving if at >= time and device in (devices or (device,)))
        return (self._allocator.totals(*devices).reserved or 0) - sum(later)

    def loop_points(self, annotations: list[Any]) -> tuple[list[int], int]:
        """Return times at the same point of the program's loop, and the number of steps between them.

        The first step is left out, since it sets up the optimizer.
        """
        points = self._after_optimizer_steps(annotations)
        if len(points) < _FEWEST_STEPS:
            points = max(points, self._returns_to_a_line()[1:], key=len)
        stride = max((len(points) - 1) // (_MOST_POINTS - 1), 1)
        return points[::-stride][:_MOST_POINTS][::-1], stride

    def _replay(self) -> tuple[Ints, Ints]:
        actions = {event["action"] for _, event in self.events}
        freeing = "free_completed" if "free_completed" in actions else "free_requested"
        born: list[int] = []
        died: list[int] = []
        latest: dict[tuple[int, int], int] = {}

        def add(block: Block, start: int, end: int) -> None:
            self.blocks.append(block)
            born.append(start)
            died.append(end)

        for time, (device, event) in enumerate(self.events):
            action, place = event["action"], (device, int(event.get("addr", 0)))
            if action in _RESERVING:
                self._reserving.append((time, device, _RESERVING[action] * size_of(event["size"])))
            elif action == "oom":
                request = Block(*place, int(event["size"]), self._stacks.number(event.get("frames")))
                self.failures.append(
                    Failure(time, request, int(event["device_free"]) if "device_free" in event else None)
                )
            elif action == "alloc":
                # One whose free is not in the trace, and that is gone in the end, never counts as live.
                latest[place] = len(born)
                add(Block(*place, size_of(event["size"]), self._stacks.number(event.get("frames"))), time, time)
            elif action == freeing and place in latest:
                died[latest.pop(place)] = time
            elif action == "free_requested" and place in latest:  # it may still wait for another stream in the end
                died[latest[place]] = time
            elif action == freeing and "alloc" in actions:
                add(Block(*place, size_of(event["size"]), UNKNOWN), _BEFORE_THE_TRACE, time)
        for block in self._allocator.blocks:
            if block[:2] in latest:
                died[latest[block.device, block.address]] = len(self.events)
            else:
                add(block, _BEFORE_THE_TRACE, len(self.events))
        return np.array(born, np.int64), np.array(died, np.int64)

    def _after_optimizer_steps(self, annotations: list[Any]) -> list[int]:
        """Return the times at which optimizer steps end. Of several optimizers, use the one that steps least often."""
        times = [event.get("time_us") for _, event in self.events]
        if not times or None in times:
            return []
        ends: defaultdict[str, list[int]] = defaultdict(list)
        for note in annotations:
            if note["stage"] == "END" and note["name"].startswith("Optimizer.step") and note["time_us"] >= times[0]:
                ends[note["name"]].append(bisect_right(times, note["time_us"]))
        rarest = sorted(ends.values(), key=len)[:1]
        return sorted({time for times in rarest for time in times})

    def _returns_to_a_line(self) -> list[int]:
        """Return the times at which the program comes back to one line of its outermost loop."""
        made = [(int(self._born[n]), self.blocks[n]) for n in np.flatnonzero(self._born != _BEFORE_THE_TRACE)]
        places = {stack: self._stacks.place_in_loop(stack) for stack in {block.stack for _, block in made}}
        made = [(time, block) for time, block in made if places[block.stack]]
        visits: defaultdict[Stack, list[int]] = defaultdict(list)
        opening: dict[Stack, tuple[int, int]] = {}
        reopenings: defaultdict[Stack, list[int]] = defaultdict(list)
        previous = None
        for time, block in made:
            place = places[block.stack]
            if place != previous:
                visits[place].append(time)
            if opening.setdefault(place, block[2:]) == block[2:]:
                reopenings[place].append(time)
            previous = place
        # A loop of one line never leaves it, but begins each step with the same allocation.
        for candidates in (visits, reopenings):
            loops = [
                times for times in candidates.values() if len(times) >= _FEWEST_STEPS and self._is_main_loop(times)
            ]
            if loops:
                return min(loops, key=len)
        return []

    def _is_main_loop(self, times: list[int]) -> bool:
        """Return whether the steps between these times are about equally long, and cover most of the trace."""
        lengths = np.diff(times)
        usual = float(np.median(lengths))
        return bool(
            usual * len(times) >= len(self.events) / 2 and (np.abs(lengths[1:] / usual - 1) < 0.5).mean() >= 0.75
        )


def _merged(traces: list[Any]) -> list[tuple[int, Any]]:
    """Merge the devices' traces into (device, event) pairs. Without timestamps, only the longest is kept."""
    events = [(device, event) for device, trace in enumerate(traces) for event in trace]
    if sum(map(bool, traces)) <= 1:
        return events
    if all("time_us" in event for _, event in events):
        return sorted(events, key=lambda entry: entry[1]["time_us"])
    longest = max(range(len(traces)), key=lambda device: len(traces[device]))
    return [entry for entry in events if entry[0] == longest]
