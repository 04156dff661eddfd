"""Reads the numbered entries of a `.snap` file. Each lives in a block, whose chunks are scattered over the file."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from snapdiff.model.arrays import Ints
from snapdiff.readers.common.files import mapped
from snapdiff.readers.common.reader import CutOff, Damaged, require

MAGIC = b"\xcd\xcd\xab\xae"
_END, _DIRECTORY = b"\xae\xcd\xcd\xab", 0xCDCDAEAB
_FOOTER_BYTES = 12
_LARGEST_BYTES = 1 << 48
_ABSENT, _SINGLE, _FIXED, _VARIABLE = range(4)
# The entries that only add detail, each with what is lost without it.
_DISPENSABLE = {
    **dict.fromkeys((1, 2, 59), "the capture's time and platform"),
    **dict.fromkeys((41, 53, 55, 56, 57), "call stacks"),
    **dict.fromkeys((60, 84, 85, 86, 96, 97), "the size of the process"),
    **dict.fromkeys((62, 66, 67, 68), "scenes"),
    **dict.fromkeys((81, 82), "the dimensions of textures and meshes"),
}


class Block(NamedTuple):
    """A run of bytes that is stored in chunks, at `positions` in the file."""

    chunk_bytes: int
    total_bytes: int
    positions: Ints


class _Entry(NamedTuple):
    block: Block
    elements: int
    offsets: Ints  # of the boundaries between its elements in the block; only the outer two if they have one size


_NO_ENTRY = _Entry(Block(1, 0, np.zeros(0, np.int64)), 0, np.zeros(1, np.int64))


class Blobs:
    """The elements of an entry, cut out only on demand. An Editor has a million names, of which few are needed."""

    def __init__(self, joined: bytes, offsets: Ints) -> None:
        self._joined, self._offsets = joined, offsets
        self._bounds = offsets.data  # indexing it gives a plain int, several times faster

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __getitem__(self, row: int) -> bytes:
        return self._joined[self._bounds[row] : self._bounds[row + 1]]

    def __iter__(self) -> Iterator[bytes]:
        return (self._joined[start:end] for start, end in pairwise(self._offsets.tolist()))

    def rows_of(self, blob: bytes) -> list[int]:
        """Return the rows that equal `blob`."""
        return [row for row in np.flatnonzero(np.diff(self._offsets) == len(blob)).tolist() if self[row] == blob]

    def nonzero_rows(self) -> list[int]:
        """Return the rows that have a byte other than 0."""
        rows = np.flatnonzero(np.diff(self._offsets))
        highest = np.maximum.reduceat(np.frombuffer(self._joined, np.uint8), self._offsets[rows])
        return list(rows[highest > 0].tolist())


class Texts(dict[int, str]):
    """The strings of an entry by row, each decoded when it is first asked for."""

    def __init__(self, blobs: Blobs) -> None:
        self.blobs = blobs

    def __missing__(self, row: int) -> str:
        text = self[row] = self.blobs[row].decode(errors="replace")
        return text


class Container:
    """A memory-mapped `.snap` file. An entry that is absent reads as an empty one."""

    def __init__(self, path: str) -> None:
        self.data = mapped(path)
        if len(self.data) < 2 * _FOOTER_BYTES or self.data[-4:].tobytes() != _END:
            raise CutOff(f"it ends at byte {len(self.data):,}, before its index")
        (directory,) = self._fields("<Q", len(self.data) - _FOOTER_BYTES)
        mark, _, block_table, slots = self._fields("<IIQI", directory)
        require(mark == _DIRECTORY, "its index is not where it should be")
        self._descriptors = self._positions(directory + 20, slots)
        self._block_positions = self._positions(block_table + 8, self._fields("<II", block_table)[1])
        self._blocks: dict[int, Block] = {}
        self.lost_details: set[str] = set()

    def has_entries_from(self, entry: int) -> bool:
        """Return whether the file has any entry with this number or a higher one."""
        return bool(self._descriptors[entry:].any())

    def value(self, entry: int) -> bytes:
        """Return the bytes of an entry that holds a single value."""
        found = self._entry(entry)
        return self.bytes_in(found.block, int(found.offsets[0]), int(found.offsets[-1])).tobytes()

    def numbers(self, entry: int, signed: bool = True) -> Ints:
        """Return an entry's integers, of any width, as int64. An unsigned one of 8 bytes keeps its bits."""
        block, count, offsets = self._entry(entry)
        width, rest = divmod(int(offsets[-1] - offsets[0]), count or 1)
        if not count or not self._check(entry, width in (1, 2, 4, 8) and not rest, f"has numbers of {width} bytes"):
            return np.zeros(0, np.int64)
        stored = self.bytes_in(block, int(offsets[0]), int(offsets[-1]))
        return stored.view(f"<{'i' if signed else 'u'}{width}").astype(np.int64)

    def column(self, entry: int, length: int, default: int = 0, signed: bool = True) -> Ints:
        """Return an entry as a column of a table with `length` rows, filled with `default` if it is absent."""
        values = self.numbers(entry, signed)
        return values[:length] if self._has_rows(entry, len(values), length) else np.full(length, default, np.int64)

    def extents(self, entry: int) -> tuple[Block, Ints]:
        """Return the block of an entry, and the offsets in it of the boundaries between its elements."""
        block, count, offsets = self._entry(entry)
        if len(offsets) != count + 1:
            offsets = np.arange(count + 1) * (offsets[-1] // count)
        return block, offsets

    def blobs(self, entry: int, length: int | None = None) -> Blobs:
        """Return the elements of an entry. Given the `length` of its table, they are empty if the entry is absent."""
        block, offsets = self.extents(entry)
        if length is not None:
            is_whole = self._has_rows(entry, len(offsets) - 1, length)
            offsets = offsets[: length + 1] if is_whole else np.zeros(length + 1, np.int64)
        return Blobs(self.bytes_in(block, int(offsets[0]), int(offsets[-1])).tobytes(), offsets - offsets[0])

    def sizes(self, entry: int, length: int) -> Ints:
        """Return a column of sizes. One that wrapped around in the engine's bookkeeping counts as 0."""
        sizes = self.column(entry, length)
        return np.where((sizes < 0) | (sizes > _LARGEST_BYTES), 0, sizes)

    def texts(self, entry: int, length: int | None = None) -> list[str]:
        return [blob.decode(errors="replace") for blob in self.blobs(entry, length)]

    def _has_rows(self, entry: int, count: int, length: int) -> bool:
        """Return whether an entry fills its table. Unity reads as many rows as it needs, and ignores any more."""
        return bool(count) and self._check(entry, count >= length, "is shorter than its table")

    def _check(self, entry: int, is_sound: object, fault: str) -> bool:
        """Return whether an entry is sound. A faulty one refuses the file, unless the result can do without it."""
        require(is_sound or entry in _DISPENSABLE, f"entry {entry} {fault}")
        if not is_sound:
            self.lost_details.add(_DISPENSABLE[entry])
        return bool(is_sound)

    def _fields(self, layout: str, position: int) -> tuple[Any, ...]:
        require(position + struct.calcsize(layout) <= len(self.data), "its index points outside the file")
        return struct.unpack_from(layout, self.data.data, position)

    def _positions(self, position: int, count: int) -> Ints:
        require(position + 8 * count <= len(self.data), "its index points outside the file")
        values = self.data[position : position + 8 * count].view("<u8")
        require(values.max(initial=0) <= len(self.data), "its index points outside the file")
        return values.astype(np.int64)

    def _entry(self, entry: int) -> _Entry:
        try:
            return self._described(entry)
        except Damaged as fault:
            self._check(entry, False, f"is malformed: {fault}")
            return _NO_ENTRY

    def _described(self, entry: int) -> _Entry:
        """Return an entry of whichever kind the file gives it. Descriptions of the format disagree on some."""
        position = int(self._descriptors[entry]) if entry < len(self._descriptors) else 0
        kind, number, first = self._fields("<HII", position) if position else (_ABSENT, 0, 0)
        if kind == _ABSENT or not first:
            return _NO_ENTRY
        require(kind <= _VARIABLE and number < len(self._block_positions), "it has an unknown kind or block")
        if number not in self._blocks:
            self._blocks[number] = self._block(int(self._block_positions[number]))
        block = self._blocks[number]
        if kind == _VARIABLE:
            count, offsets = first, self._positions(position + 10, first + 1)
        else:
            (second,) = self._fields("<Q" if kind == _SINGLE else "<I", position + 10)
            count, ends = (1, (second, second + first)) if kind == _SINGLE else (second, (0, first * second))
            require(ends[1] <= block.total_bytes, "it overruns its block")
            offsets = np.array(ends, np.int64)
        require((np.diff(offsets) >= 0).all() and offsets[-1] <= block.total_bytes, "it overruns its block")
        return _Entry(block, count, offsets) if count else _NO_ENTRY

    def _block(self, position: int) -> Block:
        chunk_bytes, total_bytes = self._fields("<QQ", position)
        require(total_bytes <= len(self.data) and (chunk_bytes or not total_bytes), "a block is larger than the file")
        chunk_bytes = max(min(chunk_bytes, total_bytes), 1)
        positions = self._positions(position + 16, -(-total_bytes // chunk_bytes))
        lengths = np.minimum(total_bytes - chunk_bytes * np.arange(len(positions)), chunk_bytes)
        require((positions + lengths <= len(self.data) - _FOOTER_BYTES).all(), "a chunk lies outside the file")
        return Block(chunk_bytes, total_bytes, positions)

    def bytes_in(self, block: Block, start: int, end: int) -> Ints:
        pieces = [np.zeros(0, np.uint8)]
        while start < end:
            chunk, within = divmod(start, block.chunk_bytes)
            position, length = int(block.positions[chunk]) + within, min(block.chunk_bytes - within, end - start)
            pieces.append(self.data[position : position + length])
            start += length
        return np.concatenate(pieces)
