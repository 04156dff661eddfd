"""One heap at one moment, of any runtime, as columns."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from snapdiff.model.arrays import NONE, Ints, Mask
from snapdiff.model.notes import ReportNote
from snapdiff.model.query_results import Gpu
from snapdiff.model.stacks import Stacks, is_import
from snapdiff.model.values import Values
from snapdiff.storage.schema import Frame, Label, Library, Note, Origin, Root, SiteTotal, Trait, Trigger, TypeInfo

RESUMABLE = ("coroutine", "generator", "async_generator")  # the types of calls that can wait


class ProcessStats(NamedTuple):
    """The memory statistics that the system and the allocators gave for the process. None is unknown."""

    resident_bytes: int | None = None
    committed_bytes: int | None = None  # private memory that it has asked for, touched or not
    allocated_bytes: int | None = None  # what its allocators have handed out
    free_bytes: int | None = None  # what they hold besides
    profiler_bytes: int | None = None  # a profiler's native tables
    capture_bytes: int | None = None  # what earlier captures in the same process have left behind
    limit_bytes: int | None = None  # the machine's or the container's memory
    collector_enabled: int | None = None
    full_collections: int | None = None
    collected_objects: int | None = None
    collector_ns: int | None = None  # the time that it has taken since it was first measured
    shared_memory_bytes: int | None = None  # the part of the resident memory that is mapped to be shared
    segment_bytes: int | None = None  # named segments of shared memory, mapped or not
    inherited_bytes: int | None = None  # what a forked worker still shares with its parent
    sampler_bytes: int | None = None  # the tables of snapdiff's sampler, which no allocator counts
    peak_bytes: int | None = None  # the most that it has had resident
    heap_left_bytes: int | None = None  # under the runtime's own limit on its heap
    loaded_modules: int | None = None  # where the graph does not show which objects a module's loading made
    exit_hooks: int | None = None  # how many functions atexit keeps
    interned_bytes: int | None = None  # Python's table of interned strings, or 0 if it is older than the sampler
    tensors: int | None = None  # that TensorFlow.js counts as not disposed, whether or not anything refers to them
    tensor_bytes: int | None = None
    gpu_reserved_bytes: int | None = None  # what PyTorch's CUDA allocator has taken from all devices
    gpu_requested_bytes: int | None = None  # how much of that its live tensors have asked for
    file_bytes: int | None = None  # the part of the resident memory that is pages of mapped files
    repeated_mappings: int | None = None  # of parts of data files that are mapped already
    cupy_reserved_bytes: int | None = None  # what CuPy's default pool has taken from all devices
    cupy_used_bytes: int | None = None

    @property
    def gpu_pools(self) -> dict[str, tuple[int, int]]:
        """The bytes that each library's pool has taken from the GPU, and how many of those are in use."""
        return {
            "PyTorch": (self.gpu_reserved_bytes or 0, self.gpu_requested_bytes or 0),
            "CuPy": (self.cupy_reserved_bytes or 0, self.cupy_used_bytes or 0),
        }


class SnapshotInfo(NamedTuple):
    """What can be known of a snapshot without loading its objects."""

    source: str
    runtime: str
    runtime_version: str = ""
    process: str | None = None  # equal for snapshots of one process
    taken_at: float | None = None
    tracing_since: float | None = None
    metrics: ProcessStats = ProcessStats()
    gpu: Gpu | None = None  # a GPU allocator's own totals
    gpu_in_process: bool = False  # the process's statistics include GPU memory
    has_graph: bool = True  # or else every object is a root, labelled with what tells it from others
    has_ids: bool = True  # an object that lives on keeps its id
    parts: tuple[str, ...] = ()  # the optional parts that were recorded; each is among the bases of its types
    cutoff: tuple[int, int] | None = None  # a type of at most this count or these bytes may have been left out
    footprint: tuple[tuple[str, int], ...] = ()  # by type, the objects that the tool's own last result takes
    is_exact: bool = False  # it is at the very same point of a loop as the others, so one more object is growth
    report_notes: tuple[ReportNote, ...] = ()
    warnings: tuple[str, ...] = ()  # each continues a sentence that begins with the file's name
    pid: int | None = None
    every_s: float | None = None  # the interval of the timer that took it
    is_window: bool = False  # tracing began a moment before it, so only the newest objects have stacks
    malloc_sites: tuple[SiteTotal, ...] | None = None  # allocated since the snapshot before, and not freed
    dropped_bytes_per_s: int | None = None  # what was allocated and freed again since the snapshot before
    churn_sites: tuple[SiteTotal, ...] = ()
    floor_bytes: int | None = None  # the least estimated bytes that were allocated since the snapshot before
    floor_sites: tuple[SiteTotal, ...] = ()  # the same for each line
    ceiling_sites: tuple[SiteTotal, ...] = ()  # and the most that each line had
    bytes_per_sample: int | None = None  # about the most bytes that one of the samples behind those stands for
    is_redacted: bool = False
    cpu_share: float | None = None  # the program's CPU time since the snapshot before, as a share of that time
    is_sampled: bool = False  # only a sample of the allocations has stacks, with weights
    native_sites: tuple[SiteTotal, ...] = ()  # the estimated bytes that are allocated and belong to no object
    live_sites: tuple[SiteTotal, ...] = ()  # the estimated bytes that are allocated, where objects have no stacks
    trigger: Trigger | None = None  # why a scheduler took it
    peak_at: float | None = None  # when the sampled memory was highest so far
    peak_stacks: tuple[SiteTotal, ...] = ()  # the estimated bytes that were allocated then
    libraries: tuple[tuple[str, Library], ...] = ()  # each after a package, module or namespace that is its own
    compiled_libraries: tuple[str, ...] = ()  # the names of those that have loaded an extension module
    line_names: tuple[tuple[str, int, tuple[str, ...]], ...] = ()  # a file, a line, and the names that it uses
    code_names: tuple[str, ...] = ()  # the globals and attributes that the user's Python functions mention
    users_names: frozenset[str] | None = None  # every property that the user's JavaScript mentions
    has_values: bool = False  # it was captured with samples of the program's keys and values

    @property
    def follows_events(self) -> bool:
        """Whether its scheduler chose the moments itself."""
        return self.trigger not in (None, "interval")

    @property
    def has_partial_stacks(self) -> bool:
        return self.is_window or self.is_sampled


class Roots(NamedTuple):
    objects: Ints
    labels: Ints
    kinds: Ints


class Notes(NamedTuple):
    objects: Ints
    values: Ints


NO_NOTES = Notes(np.zeros(0, np.int32), np.zeros(0, np.int64))


class Births(Protocol):
    """A column, or something that works out its values when they are asked for."""

    def __getitem__(self, objects: Ints | slice, /) -> Ints: ...

    def max(self, *, initial: int) -> Any: ...


@dataclass(frozen=True, eq=False, repr=False)
class Snapshot:
    """The objects and references of one heap.

    Objects are row numbers. Object o refers to `ref_targets[ref_starts[o]:ref_starts[o + 1]]`.
    """

    about: SnapshotInfo
    ids: Ints
    type_of: Ints
    sizes: Ints
    ref_starts: Ints
    ref_targets: Ints
    ref_labels: Ints
    roots: Roots
    types: list[TypeInfo]
    labels: list[Label]
    names: list[str] = field(default_factory=list)
    notes: dict[Note, Notes] = field(default_factory=dict)
    stack_of: Ints | None = None  # None if allocation sites were not recorded
    stacks: Stacks = field(default_factory=lambda: Stacks(np.zeros(2, np.int64), np.zeros(0, np.int32), []))
    counts: Ints | None = None  # how many objects each row stands for, where rows are totals or samples
    # Where a runtime has its own rules for retained sizes: the sources and targets that count, and the roots.
    retention: Callable[[Snapshot], tuple[Ints, Ints, Ints]] | None = None
    values: Values | None = None  # the keys and plain values, where the file has any
    # For each object, a number that is higher than all those of the snapshots before it was made; 0 if that is unknown.
    births: Births | None = None

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        return f"<Snapshot of {len(self):,} objects from {self.about.source!r}>"

    @cached_property
    def label_flags(self) -> Ints:
        return np.array([label.flags for label in self.labels], np.uint8)

    @cached_property
    def _traits(self) -> Ints:
        return np.array([info.traits for info in self.types], np.int64)

    def types_with(self, trait: Trait) -> Mask:
        return np.asarray(self._traits & trait != 0)

    def noted(self, kind: Note, objects: Ints) -> Ints:
        """Return that note's value for each of `objects`, or NONE. Notes are sorted by object."""
        noted, values = self.notes.get(kind, NO_NOTES)
        if not len(noted):
            return np.full(len(objects), NONE, np.int64)
        at = np.minimum(np.searchsorted(noted, objects), len(noted) - 1)
        return np.where(noted[at] == objects, values[at], NONE)

    def used_sizes(self, objects: Ints) -> Ints:
        """Return sizes without spare capacity, which comes in steps and would hide steady growth."""
        sizes = self.sizes[objects]
        return np.asarray(sizes - np.clip(self.noted(Note.SPARE_BYTES, objects), 0, sizes))

    @cached_property
    def made_outside_imports(self) -> Ints | None:
        """For each object that the user's code made outside any import, how many it stands for; else 0.

        It is None if stacks were not recorded all along.
        """
        if self.stack_of is None or self.about.is_window:
            return None
        stacks = self.stacks
        are_imports = np.array(list(map(is_import, stacks.frames)), np.bool_)
        import_frames = np.diff(np.append(0, are_imports[stacks.entries].cumsum())[stacks.starts])
        is_users = np.array([*(frame.origin == Origin.USER for frame in stacks.frames), False])
        weights = 1 if stacks.weights is None else stacks.weights
        return np.asarray(((is_users[stacks.sites] & (import_frames == 0)) * weights)[self.stack_of])

    @property
    def lost_objects(self) -> Ints:
        """The rows that are samples of objects to which nothing on the heap refers."""
        return self.notes.get(Note.COUNT, NO_NOTES).objects

    def library_of(self, name: str) -> Library | None:
        """Return the library of a module, a type or a file, by the longest start of its name that a library has."""
        name = name.replace("/", ".")
        while name and name not in self._libraries:
            name = name.rpartition(".")[0]
        return self._libraries.get(name)

    @cached_property
    def _libraries(self) -> dict[str, Library]:
        return {name.replace("/", "."): library for name, library in self.about.libraries}

    def names_on(self, frame: Frame) -> tuple[str, ...]:
        """Return the globals and attributes that a line of the user's code uses, if they were recorded."""
        return next((names for *place, names in self.about.line_names if place == [frame.file, frame.line]), ())

    @cached_property
    def roots_by_label(self) -> dict[str, list[int]]:
        """The modules, classes and other named roots of the user's code and of libraries."""
        named = np.flatnonzero(self.roots.kinds <= Root.LIBRARY)
        found: dict[str, list[int]] = {}
        for obj, label in zip(self.roots.objects[named].tolist(), self.roots.labels[named].tolist(), strict=True):
            found.setdefault(self.labels[label].text, []).append(obj)
        return found

    def sources_of(self, refs: Ints) -> Ints:
        return np.searchsorted(self.ref_starts, refs, "right") - 1


Loader = Callable[[], Snapshot]
