"""Lays out allocation stacks as a flame graph, with the outermost frames on top."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from snapdiff.model.stacks import site_key
from snapdiff.storage.schema import Frame, Origin, SiteTotal

_NARROWEST_SHARE, _DEEPEST = 0.005, 30


class Box(NamedTuple):
    """One frame. Its place and its width are in percent of the whole."""

    frame: Frame
    size_bytes: int
    depth: int
    left: float
    width: float
    is_users: bool


def flame_boxes(stacks: Sequence[SiteTotal]) -> list[Box]:
    whole = sum(stack.size_bytes for stack in stacks)
    trimmed = [stack._replace(stack=_from_the_program(stack.stack)) for stack in stacks]
    return list(_boxes(trimmed, 0, 0, whole)) if whole else []


def _from_the_program(stack: tuple[Frame, ...]) -> tuple[Frame, ...]:
    """Leave out the frames that merely lead to the user's code."""
    users = [depth for depth, frame in enumerate(stack) if frame.origin == Origin.USER]
    return stack[: users[-1] + 1] if users else stack


def _boxes(stacks: Sequence[SiteTotal], depth: int, left_bytes: int, whole: int) -> Iterator[Box]:
    callees: defaultdict[Frame, list[SiteTotal]] = defaultdict(list)
    for stack in stacks:
        if depth < min(len(stack.stack), _DEEPEST):
            callees[stack.stack[-1 - depth]].append(stack)
    totals = {frame: sum(stack.size_bytes for stack in own) for frame, own in callees.items()}
    for frame, size_bytes in sorted(totals.items(), key=lambda entry: -entry[1]):
        if size_bytes >= _NARROWEST_SHARE * whole:
            left, width = round(100 * left_bytes / whole, 2), round(100 * size_bytes / whole, 2)
            yield Box(site_key(frame), size_bytes, depth, left, width, frame.origin == Origin.USER)
            yield from _boxes(callees[frame], depth + 1, left_bytes, whole)
        left_bytes += size_bytes
