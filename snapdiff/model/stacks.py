"""Allocation stacks, and the one frame that stands for each."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from snapdiff.model.arrays import NONE, Ints, Mask
from snapdiff.storage.schema import Frame, Origin


def site_text(frame: Frame) -> str:
    place = f"{frame.file}:{frame.line}" if frame.line or not frame.function else f"({frame.file})"
    return f"{frame.function} {place}" if frame.function else place


def is_import(frame: Frame) -> bool:
    return frame.file.startswith("<frozen importlib._bootstrap")


def site_key(frame: Frame) -> Frame:
    """Return the frame without its origin and tool, so that frames which read the same are one site."""
    return Frame(frame.file, frame.line, frame.function)


def site_of(stack: tuple[Frame, ...]) -> Frame:
    """Return the innermost frame of the user's code, or else of a library, or else of any code."""
    return min(stack, key=_rank)


def _rank(frame: Frame) -> int:
    """Order frames by how well they stand for a stack. A shared library has no line, and comes last."""
    return frame.origin + (frame.origin == Origin.RUNTIME and not frame.line) * len(Origin)


@dataclass(frozen=True, eq=False)
class Stacks:
    """The allocation stacks of a snapshot.

    Stack s is `frames[entries[starts[s]:starts[s + 1]]]`, innermost first. An empty stack is an unknown one.
    """

    starts: Ints
    entries: Ints
    frames: list[Frame]
    are_inherited: bool = True  # an object without a stack was most likely made along with its holder
    is_by_line: bool = False  # a site is the innermost frame, whoever's code that is
    weights: Ints | None = None  # for each stack, how many objects a sample with it stands for

    def __getitem__(self, stack: int) -> list[Frame]:
        return [self.frames[entry] for entry in self.entries[self.starts[stack] : self.starts[stack + 1]]]

    @cached_property
    def sites(self) -> Ints:
        """For each stack its innermost frame of user or profiler code, or else of a library, or else of any code."""
        origins = np.array(list(map(_rank, self.frames)), np.int64)
        ranks = np.where(origins == Origin.PROFILER, Origin.USER, origins)[self.entries] * (not self.is_by_line)
        known = np.flatnonzero(np.diff(self.starts))
        sites = np.full(len(self.starts) - 1, NONE, np.int32)
        if len(known):
            best = np.minimum.reduceat(ranks * len(ranks) + np.arange(len(ranks)), self.starts[known])
            sites[known] = self.entries[best % len(ranks)]
        return sites

    @cached_property
    def is_cut_short(self) -> Mask:
        """The stacks that reached the tracer's limit before any frame of the user's."""
        has_line = np.array([frame.line > 0 for frame in self.frames], np.bool_)
        depths = np.diff(np.append(0, has_line[self.entries].cumsum())[self.starts])
        is_library = np.array([*(frame.origin in (Origin.LIBRARY, Origin.RUNTIME) for frame in self.frames), False])
        return np.asarray((depths == depths.max(initial=0)) & is_library[self.sites])

    @cached_property
    def by_profiler(self) -> Mask:
        is_profiler = np.array([*(frame.origin == Origin.PROFILER for frame in self.frames), False])
        return is_profiler[self.sites]


def shared_library_of(stack: Sequence[Frame]) -> str:
    """Return the shared library that made an allocation, or "" if Python did."""
    return "" if stack[0].line else stack[0].file
