"""Finds the live objects of a managed heap. The file has only raw bytes, which are full of dead objects.

The crawl is breadth-first, straight from the mapped file. Any pointer may be bad: an object is accepted only if it has
a known type and most of it is in the file, and every slot lies within its object. The kernel pauses whenever it has met
new types, for Python to work out their slots.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from snapdiff.graph.jit import lean_kernel
from snapdiff.model.arrays import NONE, Ints
from snapdiff.readers.common.reader import require
from snapdiff.readers.unity.container import Container
from snapdiff.readers.unity.layouts import LENGTH, ManagedTypes

SECTION_ADDRESS, SECTION_BYTES = 18, 19
_INSTANCE, _ARRAY, _STRING = range(3)
_PAGE_BITS = 8  # the objects that have been seen are kept in pages, so that a large array costs only one
_PAGE = 1 << _PAGE_BITS
_CACHED_HEADERS = 1 << 14
_FIRST_CAPACITY, _LEAP = 1 << 19, 128
_LOW_HALF = 0xFFFFFFFF
# The crawl's counters. They let it go on after a pause.
_OBJECTS, _REFS, _READINGS, _PAGES, _ROOT, _SCANNED, _ELEMENT, _BAD, _CUT, _BUDGET, _SECTION, _NEW_TYPES = range(12)
_UNMET, _MET = -2, -1  # in place of where a type's slots begin


class _Heap(NamedTuple):
    words: Ints  # the 8 bytes at each position of the file
    chunks: Ints
    chunk_bytes: int
    chunk_bits: int  # if that is a power of two, or else 0
    addresses: Ints  # of the sections, sorted
    lengths: Ints
    offsets: Ints  # in the block
    pointer_bytes: int
    length_offset: int


class _Types(NamedTuple):
    addresses: Ints  # sorted
    at_address: Ints
    kinds: Ints
    sizes: Ints
    header_sizes: Ints
    newly_met: Ints
    slot_starts: Ints
    slot_ends: Ints
    slot_offsets: Ints
    slot_labels: Ints  # negative for a slot that is read and not followed
    cached_headers: Ints
    cached_types: Ints


class Crawled(NamedTuple):
    """The objects, references and slot values that a crawl found, as columns."""

    addresses: Ints
    types: Ints
    sizes: Ints
    ref_starts: Ints
    ref_targets: Ints
    ref_labels: Ints
    read_objects: Ints  # the slots that hold a length, or a pointer that is not null
    read_kinds: Ints
    read_values: Ints
    roots: Ints  # the object at each address that was given, or NONE


class Faults(NamedTuple):
    """What a crawl could not read."""

    bad_references: int = 0  # in fields and arrays
    cut_objects: int = 0  # whose end is not in the file


SlotsOf = Callable[[int], list[tuple[int, int]]]  # gives the offsets and the labels of a type's slots


def crawl(container: Container, types: ManagedTypes, slots_of: SlotsOf, roots: Ints) -> tuple[Crawled, Faults]:
    """Return the objects reachable from the addresses in `roots`."""
    heap, total_bytes = _heap(container, types)
    tables, slot_count, widest = _types(types), 0, 1
    counters = np.zeros(12, np.int64)
    counters[_PAGES] = 1
    counters[_BUDGET] = 2 * total_bytes  # objects of a sound heap do not overlap
    directory = np.zeros(total_bytes // (2 * heap.pointer_bytes * _PAGE) + 1, np.int32)
    dtypes = (np.int64, np.int32, np.int64, np.int64, np.int32, np.int32, np.int32, np.int32, np.int64)
    likely_most = total_bytes // 16
    guess = min(likely_most, _FIRST_CAPACITY)
    found = Crawled._make([*(np.empty(2 * widest + guess, dtype) for dtype in dtypes), np.full(len(roots), NONE)])
    seen = np.zeros(guess + guess // 8 + (2 + widest) * _PAGE, np.int32)
    found.ref_starts[0] = 0
    while not _crawl(heap, tables, roots, found, directory, seen, counters, widest):
        for number in tables.newly_met[: counters[_NEW_TYPES]].tolist():
            slots = [] if tables.kinds[number] == _STRING else slots_of(number)
            tables = _with_slots(tables, number, slots, slot_count)
            slot_count, widest = slot_count + len(slots), max(widest, len(slots) + 1)
        counters[_NEW_TYPES] = 0
        # One column at a time, so that only one is ever there twice.
        for name, length in zip(Crawled._fields[:-1], _lengths(counters), strict=True):
            found = found._replace(**{name: _with_capacity(getattr(found, name), length + widest + 2, likely_most)})
        seen = _with_capacity(seen, (counters[_PAGES] + widest + 1) * _PAGE, 2 * likely_most)
    columns = (column[:length] for column, length in zip(found[:-1], _lengths(counters), strict=True))
    return Crawled._make([*columns, found.roots]), Faults(int(counters[_BAD]), int(counters[_CUT]))


def _with_slots(types: _Types, number: int, slots: list[tuple[int, int]], start: int) -> _Types:
    """Return the tables with a type's slots added at `start`."""
    end = start + len(slots)
    if end >= len(types.slot_offsets):
        offsets, labels = (_with_capacity(column, end) for column in (types.slot_offsets, types.slot_labels))
        types = types._replace(slot_offsets=offsets, slot_labels=labels)
    if slots:
        types.slot_offsets[start:end], types.slot_labels[start:end] = zip(*slots, strict=True)
    types.slot_starts[number], types.slot_ends[number] = start, end
    return types


def _lengths(counters: Ints) -> list[int]:
    return [*[counters[_OBJECTS]] * 3, counters[_OBJECTS] + 1, *[counters[_REFS]] * 2, *[counters[_READINGS]] * 3]


def _with_capacity(column: Ints, needed: int, likely_most: int = 0) -> Ints:
    """Return the column, or a larger copy if it is too short.

    Space that is never written to takes no memory, so it grows by a leap, and a large column is seldom copied.
    """
    if needed < len(column):
        return column
    require(needed < 1 << 30, "it has more objects or references than can be counted")
    larger = np.zeros(min(max(2 * needed, min(_LEAP * needed, likely_most)), 1 << 30), column.dtype)
    larger[: len(column)] = column
    return larger


def _heap(container: Container, types: ManagedTypes) -> tuple[_Heap, int]:
    block, offsets = container.extents(SECTION_BYTES)
    addresses = container.column(SECTION_ADDRESS, len(offsets) - 1) & np.iinfo(np.int64).max  # the top bit is a flag
    lengths = np.diff(offsets)
    order = np.flatnonzero((lengths > 0) & (addresses > 0))
    order = order[np.argsort(addresses[order], kind="stable")]
    words: Ints = np.ndarray((len(container.data) - 7,), "<i8", container.data, strides=(1,))
    layout = types.machine.pointer_bytes, types.machine.length_offset
    sections = addresses[order], lengths[order], offsets[order]
    chunking = block.chunk_bytes, block.chunk_bytes.bit_length() - 1 if block.chunk_bytes.bit_count() == 1 else 0
    return _Heap(words, block.positions, *chunking, *sections, *layout), int(offsets[-1])


def _types(types: ManagedTypes) -> _Types:
    order, count = np.argsort(types.addresses, kind="stable"), len(types)
    kinds = np.where(types.is_array, _ARRAY, _INSTANCE).astype(np.int8)
    kinds[types.names.blobs.rows_of(b"System.String")] = _STRING
    return _Types(
        types.addresses[order],
        order,
        kinds,
        types.sizes,
        types.header_sizes,
        np.zeros(count, np.int64),
        np.full(count, _UNMET, np.int64),
        np.zeros(count, np.int64),
        np.zeros(0, np.int64),
        np.zeros(0, np.int64),
        np.zeros(_CACHED_HEADERS, np.int64),
        np.full(_CACHED_HEADERS, NONE, np.int64),
    )


@lean_kernel
def _read(heap: _Heap, offset: Any, width: Any) -> Any:
    """Read an unsigned number of 4 bytes, or the bits of 8, at an offset in the heap's block."""
    chunk = offset >> heap.chunk_bits if heap.chunk_bits else offset // heap.chunk_bytes
    within = offset - chunk * heap.chunk_bytes
    if within + width <= heap.chunk_bytes:
        value = heap.words[np.uint64(heap.chunks[np.uint64(chunk)] + within)]  # unsigned needs no wrap-around check
        return value if width == 8 else value & _LOW_HALF
    value = 0
    for place in range(width):
        chunk, within = (offset + place) // heap.chunk_bytes, (offset + place) % heap.chunk_bytes
        value |= (heap.words[heap.chunks[chunk] + within] & 0xFF) << (8 * place)
    return value


@lean_kernel
def _last_at_most(values: Ints, wanted: Any) -> Any:
    low, high = 0, len(values)
    while low < high:
        middle = (low + high) >> 1
        if values[middle] <= wanted:
            low = middle + 1
        else:
            high = middle
    return low - 1


@lean_kernel
def _locate(heap: _Heap, counters: Ints, address: Any) -> tuple[Any, Any]:
    """Return the offset of an address in the heap's block, and the bytes from there to the end of its section."""
    section = np.uint64(counters[_SECTION])
    if address <= 0 or not len(heap.addresses):
        return 0, 0
    if not 0 <= address - heap.addresses[section] < heap.lengths[section]:
        nearest = _last_at_most(heap.addresses, address)
        if nearest == NONE:
            return 0, 0
        section, counters[_SECTION] = np.uint64(nearest), nearest
    within = address - heap.addresses[section]
    return heap.offsets[section] + within, heap.lengths[section] - within


@lean_kernel
def _type_of(heap: _Heap, types: _Types, counters: Ints, header: Any) -> Any:
    """Return the type that an object's header names, or NONE.

    In IL2CPP the header is the class. In Mono it is a vtable, which begins with the class.
    """
    slot = ((header >> 3) ^ (header >> 17)) & (_CACHED_HEADERS - 1)
    if types.cached_headers[slot] != header:
        number, address = NONE, header
        for _ in range(2):
            at = _last_at_most(types.addresses, address)
            if address and at != NONE and types.addresses[at] == address:
                number = types.at_address[at]
                break
            offset, bytes_left = _locate(heap, counters, address)
            address = _read(heap, offset, heap.pointer_bytes) if bytes_left >= heap.pointer_bytes else 0
        types.cached_headers[slot], types.cached_types[slot] = header, number
    return types.cached_types[slot]


@lean_kernel
def _visit(
    heap: _Heap, types: _Types, found: Crawled, directory: Ints, seen: Ints, counters: Ints, address: Any
) -> Any:
    """Return the object at an address, which is added if it is new, or NONE."""
    offset, bytes_left = _locate(heap, counters, address)
    if bytes_left < heap.pointer_bytes:
        return NONE
    cell = offset >> (4 if heap.pointer_bytes == 8 else 3)  # no two objects begin within two words
    page = directory[np.uint64(cell >> _PAGE_BITS)]
    known = seen[np.uint64((page << _PAGE_BITS) + (cell & (_PAGE - 1)))] - 1  # page 0 stays empty
    if known != NONE:
        return known if found.addresses[known] == address else NONE

    number = _type_of(heap, types, counters, _read(heap, offset, heap.pointer_bytes))
    if number == NONE:
        return NONE
    size, header_bytes = types.sizes[number], types.header_sizes[number]
    if types.kinds[number] != _INSTANCE:
        is_string = types.kinds[number] == _STRING
        at = header_bytes if is_string else heap.length_offset
        length = _read(heap, offset + at, 4) if bytes_left >= at + 4 else 1 << 31
        if length >= 1 << 31:
            return NONE
        size = header_bytes + (4 + 2 * length if is_string else length * size)
    if size > counters[_BUDGET]:
        return NONE
    # An object may run on into the next section, or a little past what was captured. What it holds still counts.
    if size > bytes_left and _locate(heap, counters, address + size - 1)[1] <= 0:
        if size >= 2 * bytes_left or types.kinds[number] == _INSTANCE:
            return NONE
        counters[_CUT] += 1

    if types.slot_starts[number] == _UNMET:
        types.slot_starts[number], types.newly_met[counters[_NEW_TYPES]] = _MET, number
        counters[_NEW_TYPES] += 1
    if not page:
        page = directory[cell >> _PAGE_BITS] = counters[_PAGES]
        counters[_PAGES] += 1
    obj = counters[_OBJECTS]
    found.addresses[obj], found.types[obj], found.sizes[obj] = address, number, size
    seen[(page << _PAGE_BITS) + (cell & (_PAGE - 1))] = counters[_OBJECTS] = obj + 1
    counters[_BUDGET] -= size
    return obj


@lean_kernel
def _is_full(found: Crawled, seen: Ints, counters: Ints, widest: int) -> Any:
    return (
        counters[_OBJECTS] + widest + 1 >= len(found.addresses)
        or counters[_REFS] + widest + 1 >= len(found.ref_targets)
        or counters[_READINGS] + widest + 1 >= len(found.read_objects)
        or ((counters[_PAGES] + widest) << _PAGE_BITS) + 1 >= len(seen)
        or counters[_OBJECTS] + widest + 2 >= len(found.ref_starts)
    )


@lean_kernel
def _crawl(
    heap: _Heap, types: _Types, roots: Ints, found: Crawled, directory: Ints, seen: Ints, counters: Ints, widest: int
) -> bool:
    """Continue the crawl. Return True when it is done, or False if a table is nearly full or a type needs its slots."""
    while counters[_ROOT] < len(roots):
        if _is_full(found, seen, counters, widest):
            return False
        address = roots[counters[_ROOT]]
        if address != 0:
            found.roots[counters[_ROOT]] = _visit(heap, types, found, directory, seen, counters, address)
        counters[_ROOT] += 1

    while counters[_SCANNED] < counters[_OBJECTS]:
        obj = counters[_SCANNED]
        number = found.types[obj]
        first, last = types.slot_starts[number], types.slot_ends[number]
        if first == _MET:
            return False
        if first < last:
            offset, bytes_left = _locate(heap, counters, found.addresses[obj])
            start, elements, stride = 0, 1, types.sizes[number]
            if types.kinds[number] == _ARRAY:
                start = types.header_sizes[number]
                elements = (found.sizes[obj] - start) // stride
            for element in range(counters[_ELEMENT], elements):
                if _is_full(found, seen, counters, widest):
                    counters[_ELEMENT] = element
                    return False
                for slot in range(first, last):
                    label = types.slot_labels[slot]
                    within = start + element * stride + types.slot_offsets[slot]
                    at, width = offset + within, 4 if label == LENGTH else heap.pointer_bytes
                    if within + width > bytes_left:
                        at, there = _locate(heap, counters, found.addresses[obj] + within)
                        if there < width:
                            continue
                    value = _read(heap, at, width)
                    if value == 0 and label != LENGTH:
                        continue
                    if label < 0:
                        row = counters[_READINGS]
                        found.read_objects[row], found.read_kinds[row], found.read_values[row] = obj, label, value
                        counters[_READINGS] += 1
                        continue
                    target = _visit(heap, types, found, directory, seen, counters, value)
                    if target != NONE:
                        found.ref_targets[counters[_REFS]], found.ref_labels[counters[_REFS]] = target, label
                        counters[_REFS] += 1
                    else:
                        counters[_BAD] += 1
            counters[_ELEMENT] = 0
        counters[_SCANNED] = obj + 1
        found.ref_starts[obj + 1] = counters[_REFS]
    return True
