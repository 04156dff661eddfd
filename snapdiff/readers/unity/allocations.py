"""Reads native and graphics memory, by the root that it is booked to: a native object, or a part of the engine."""

from __future__ import annotations

import numpy as np

from snapdiff.graph.hashing import Index, factorize, pair
from snapdiff.model.arrays import NONE, Ints, mask_of, sum_by
from snapdiff.model.name_patterns import NO_HOLDER
from snapdiff.model.unity_bases import CONTAINER_MEMORY, GRAPHICS_BUFFER, NATIVE_ALLOCATIONS
from snapdiff.readers.common.builder import Builder
from snapdiff.readers.unity.container import Container
from snapdiff.readers.unity.managed import Readings
from snapdiff.readers.unity.ownership import MEMORY_PROFILER, PROFILER
from snapdiff.readers.unity.sites import stacks_of_sites
from snapdiff.storage.schema import Origin, Ref, Root, Trait, TypeInfo

_ROOT_ID, _ROOT_AREA, _ROOT_NAME, _ROOT_SIZE = range(35, 39)
_ROOT, _SITE, _ADDRESS, _SIZE, _OVERHEAD, _PADDING = range(40, 46)
_GRAPHICS_ID, _GRAPHICS_SIZE, _GRAPHICS_ROOT = range(70, 73)
_MOST_OPEN, _BUFFERS_EACH = 2, 8  # the window compares two snapshots
_SMALLEST_OPENED_BYTES = 1 << 20
_GRAPHICS_IDS, _ROOT_IDS = 1 << 60, 1 << 59  # above every address


class Allocations:
    """The native allocations and graphics resources of a capture."""

    def __init__(self, container: Container, builder: Builder) -> None:
        self._builder = builder
        root_ids = container.numbers(_ROOT_ID)
        areas, names = (container.texts(entry, len(root_ids)) for entry in (_ROOT_AREA, _ROOT_NAME))
        self._root_names = [*(f"{area}:{name}" for area, name in zip(areas, names, strict=True)), "(unrooted)"]
        self._root_ids, self._index = root_ids, Index(root_ids)
        self._root_sizes = container.sizes(_ROOT_SIZE, len(root_ids))

        addresses = container.numbers(_ADDRESS, signed=False)
        order, count = np.argsort(addresses, kind="stable"), len(addresses)
        self._addresses, self._sizes = addresses[order], container.sizes(_SIZE, count)[order]
        self._spans = self._sizes + (container.sizes(_OVERHEAD, count) + container.sizes(_PADDING, count))[order]
        self._roots = self.rows_of_roots(container.column(_ROOT, count))[order]
        self._stacks = stacks_of_sites(container, builder, container.column(_SITE, count))[order]
        self._sites = builder.site_names()

        self._graphics_ids = container.numbers(_GRAPHICS_ID, signed=False)
        self._graphics_sizes = container.sizes(_GRAPHICS_SIZE, len(self._graphics_ids))
        self._graphics_roots = self.rows_of_roots(container.column(_GRAPHICS_ROOT, len(self._graphics_ids)))

    def __len__(self) -> int:
        return len(self._addresses)

    @property
    def has_roots(self) -> bool:
        return bool(len(self._root_ids))

    def rows_of_roots(self, ids: Ints) -> Ints:
        """Return the row of each root id. An unrooted id gives NONE, which indexes the last name, "(unrooted)"."""
        return np.where(ids > 0, self._index.find(ids), NONE)

    def containing(self, addresses: Ints) -> Ints:
        """Return the allocation that contains each address, or NONE.

        A program's pointer lies past the allocation's header.
        """
        if not len(self):
            return np.full(len(addresses), NONE)
        rows = np.searchsorted(self._addresses, addresses, "right") - 1
        return np.where(addresses - self._addresses[rows] < self._spans[rows], rows, NONE)

    def stacks_at(self, addresses: Ints) -> Ints:
        """Return the allocation stack of each address, or 0 if it is unknown."""
        return np.asarray(np.append(self._stacks, 0)[self.containing(addresses)])

    def sizes_of_objects(self, roots: Ints, stated: Ints, lists_graphics: bool) -> tuple[Ints, Ints]:
        """Return the native and the graphics bytes of the native objects that have these roots and stated sizes.

        A stated size is an estimate of both together. As in Unity's package, the tables win wherever they exist.
        """
        if not lists_graphics:
            in_memory = np.append(self._root_sizes, 0)[roots]
            graphics = np.where(in_memory > 0, np.maximum(stated - in_memory, 0), 0)
            return stated - graphics, graphics
        owners = np.where(mask_of(factorize(roots)[1], len(roots)), roots, NONE)  # a shared root counts once
        graphics = self._by_root(self._graphics_roots, self._graphics_sizes)[owners]
        booked = self._by_root(self._roots, self._sizes)[owners]
        return np.where(booked > 0, booked, np.maximum(stated - graphics, 0)), graphics

    def add(self, roots_of_objects: Ints, pointers: Readings, profilers_pointers: Ints) -> int:
        """Add allocations as objects, except those booked to a native object, whose size includes them already.

        Return the bytes that were put down to a snapshot that is open in the Memory Profiler.
        """
        is_free = ~mask_of(roots_of_objects[roots_of_objects != NONE], len(self._root_names))
        rows, pointed_to = np.flatnonzero(is_free[self._roots]), self.containing(pointers.values)
        object_of = np.full(len(self) + 1, NONE, np.int32)
        object_of[rows] = self._add(self._addresses[rows], self._roots[rows], self._sizes[rows], self._stacks[rows])
        owned = object_of[pointed_to]
        self._builder.link(pointers.objects[owned != NONE], owned[owned != NONE], self._builder.label("", Ref.HIDDEN))
        opened = self._of_open_snapshots(rows[~mask_of(pointed_to, len(self) + 1)[rows]], profilers_pointers)
        self._builder.root(object_of[opened], self._builder.label(f"<{MEMORY_PROFILER}>"), Root.PROFILER)
        if not len(self):  # each root's total is all there is
            rows = np.flatnonzero(is_free[:-1] & (self._root_ids > 0))
            self._add(self._root_ids[rows] ^ _ROOT_IDS, rows, self._root_sizes[rows], 0)
        rows = np.flatnonzero(is_free[self._graphics_roots])
        ids = self._graphics_ids[rows] ^ _GRAPHICS_IDS
        self._add(ids, self._graphics_roots[rows], self._graphics_sizes[rows], 0, "gpu")
        return int(self._sizes[opened].sum())

    def _of_open_snapshots(self, unheld: Ints, profilers_pointers: Ints) -> Ints:
        """Return the allocations among `unheld` that look like the contents of snapshots open in the Memory Profiler.

        Its window points to small native tables, and some of those point to one large buffer each, such as the opened
        heap. The buffers differ in size, whereas a leak repeats one. A call stack, where there is one, decides instead.
        """
        tables = np.setdiff1d(self.containing(profilers_pointers), [NONE])
        if not len(tables):
            return tables
        is_containers = np.array([_is_container_memory(name) for name in self._root_names], np.bool_)
        rows = unheld[is_containers[self._roots[unheld]] & (self._stacks[unheld] == 0)]
        rows = rows[self._sizes[rows] > max(_SMALLEST_OPENED_BYTES, self._sizes[tables].min())]
        _, places, repeats = np.unique(self._sizes[rows], return_inverse=True, return_counts=True)
        rows = rows[repeats[places] <= _MOST_OPEN]
        largest_first: Ints = rows[np.argsort(-self._sizes[rows], kind="stable")]
        return largest_first[: min(len(tables), _MOST_OPEN * _BUFFERS_EACH)]

    def _by_root(self, roots: Ints, sizes: Ints) -> Ints:
        """Return the total of each root, and then a 0 for NONE."""
        return sum_by(roots[roots != NONE], sizes[roots != NONE], len(self._root_names))

    def _add(self, ids: Ints, roots: Ints, sizes: Ints, stacks: Ints | int, space: str = "native") -> Ints:
        builder = self._builder
        distinct, places = np.unique(roots, return_inverse=True)
        infos = [_info(self._root_names[root], space) for root in distinct]
        objects = builder.add(ids, np.array([builder.types[info] for info in infos], np.int32)[places], sizes, stacks)
        # Each site is a holder of its own, so that what one frees does not hide what another leaks.
        is_engines = np.array([info.traits & Trait.ENGINE for info in infos], np.bool_)[places]
        stacks = np.where(is_engines, 0, stacks)
        groups, firsts = factorize(pair(places, stacks))
        labels = []
        for row in firsts.tolist():
            holder = f"<{'engine' if is_engines[row] else NO_HOLDER}: {infos[places[row]].name}>"
            labels.append(builder.label(f"{holder} {self._sites[stacks[row]]}".strip()))
        builder.root(objects, np.array(labels, np.int32)[groups], Root.NATIVE)
        return objects


def _is_container_memory(root: str) -> bool:
    return root.startswith("UnsafeUtility") and "(Temp)" not in root  # the pool for temporary memory levels off


def _info(root: str, space: str) -> TypeInfo:
    traits, bases = Trait.PLUMBING, [NATIVE_ALLOCATIONS]
    if "Profil" in root:
        tool = MEMORY_PROFILER if "MemoryProfiler" in root.replace(" ", "") else PROFILER
        return TypeInfo(root, space, Origin.PROFILER, int(traits), tuple(bases), tool)
    if _is_container_memory(root):
        bases.append(CONTAINER_MEMORY)
    elif space == "gpu" and ("ComputeBuffer" in root or "GraphicsBuffer" in root):
        bases += [GRAPHICS_BUFFER, "UnityEngine.ComputeBuffer", "UnityEngine.GraphicsBuffer"]
    else:
        traits |= Trait.ENGINE
    return TypeInfo(root, space, Origin.RUNTIME, int(traits), tuple(bases))
