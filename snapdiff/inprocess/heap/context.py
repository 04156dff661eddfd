"""The state that the parts of one heap walk share, and the types in which they describe objects."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from types import CodeType
from typing import Any, NamedTuple, Protocol

from snapdiff.inprocess.heap.duplicate_buffers import DuplicateBuffers
from snapdiff.inprocess.heap.recorder import Recorder
from snapdiff.inprocess.heap.shared_buffers import SharedBuffers
from snapdiff.inprocess.interpreter.object_layout import Layout
from snapdiff.inprocess.interpreter.origins import Origins
from snapdiff.storage.schema import Trait

Labelled = list[tuple[int, Any]]


class References(NamedTuple):
    """The references of a batch of objects, one object after another."""

    degrees: list[int]
    labels: array[int]
    targets: list[Any]

    @classmethod
    def of(cls, objects: Iterable[Labelled]) -> References:
        """Join one list of (label, target) pairs per object into the references of a batch."""
        joined = cls([], array("I"), [])
        for references in objects:
            joined.degrees.append(len(references))
            for label, target in references:
                joined.labels.append(label)
                joined.targets.append(target)
        return joined


@dataclass(frozen=True)
class Extension:
    """Extra knowledge of one class and its subclasses, beyond what the garbage collector reports."""

    size: Callable[[Any], int] | None = None  # bytes besides the object's own struct
    inspectors: tuple[Callable[[Any], Labelled | None], ...] = ()  # each takes notes, or returns further references
    traits: Trait = Trait.NONE
    space: str = "heap"
    hides_references: bool = False  # its struct holds objects that the collector is not told of
    family: str = ""  # a base class to record for types that are alike but have none
    least_bytes: int = 0  # the inspectors have nothing to say of a smaller instance


Described = Iterator[tuple[type, Extension]]


class Frontier(Protocol):
    """The objects that a walk has seen, and those of them that it has yet to describe."""

    def add(self, objects: Iterable[Any]) -> None:
        """Queue those of the objects that have not been seen before."""

    def add_namespace(self, scope: object) -> None:
        """Queue a dict, and note that its keys are attribute names."""

    def is_namespace(self, address: int) -> bool: ...


@dataclass
class Context:
    """The state that all parts of one heap walk share."""

    recorder: Recorder
    buffers: SharedBuffers
    duplicates: DuplicateBuffers
    frontier: Frontier
    alone: bool  # no other thread runs Python code
    layout: Layout = field(default_factory=Layout)
    origins: Origins = field(default_factory=Origins)
    running_frames: set[int] = field(default_factory=set)
    users_code: list[tuple[str, CodeType]] = field(default_factory=list)  # each after its file
