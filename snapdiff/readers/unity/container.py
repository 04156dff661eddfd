"""Reads the numbered entries of a `.snap` file. Each lives in a block, whose chunks are scattered over the file."""

from __future__ import annotations

import struct
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from snapdiff.model.arrays import Ints
from snapdiff.readers.common.files import mapped
from snapdiff.readers.common.reader import CutOff, require

MAGIC = b"\xcd\xcd\xab\xae"
_END, _DIRECTORY = b"\xae\xcd\xcd\xab", 0xCDCDAEAB
_FOOTER_BYTES = 12
_ABSENT, _SINGLE, _FIXED, _VARIABLE = range(4)


class Block(NamedTuple):
    """A run of bytes that is stored in chunks, at `positions` in the file."""

    chunk_bytes: int
    total_bytes: int
    positions: Ints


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

    def has_entries_from(self, entry: int) -> bool:
        """Return whether the file has any entry with this number or a higher one."""
        return bool(self._descriptors[entry:].any())

    def value(self, entry: int) -> bytes:
        """Return the bytes of an entry that holds a single value."""
        kind, block, at = self._descriptor(entry, _SINGLE)
        if kind == _ABSENT:
            return b""
        length, offset = self._fields("<IQ", at)
        return self._bytes(block, offset, offset + length).tobytes()

    def numbers(self, entry: int, signed: bool = True) -> Ints:
        """Return an entry's integers, of any width, as int64. An unsigned one of 8 bytes keeps its bits."""
        kind, block, at = self._descriptor(entry, _FIXED)
        width, count = self._fields("<II", at) if kind != _ABSENT else (0, 0)
        if not count:
            return np.zeros(0, np.int64)
        require(width in (1, 2, 4, 8), f"entry {entry} has numbers of {width} bytes")
        return self._bytes(block, 0, width * count).view(f"<{'i' if signed else 'u'}{width}").astype(np.int64)

    def column(self, entry: int, length: int, default: int = 0, signed: bool = True) -> Ints:
        """Return an entry as a column of a table with `length` rows, filled with `default` if it is absent."""
        values = self.numbers(entry, signed)
        require(len(values) in (0, length) or not length, f"entry {entry} does not match its table")
        return values[:length] if len(values) else np.full(length, default, np.int64)

    def extents(self, entry: int) -> tuple[Block, Ints]:
        """Return the block of an entry whose elements vary in size, and the offsets of their boundaries in it."""
        kind, block, at = self._descriptor(entry, _VARIABLE)
        if kind == _ABSENT or not (count := self._fields("<I", at)[0]):
            return block, np.zeros(1, np.int64)
        offsets = self._positions(at + 4, count + 1)
        require((np.diff(offsets) >= 0).all() and offsets[-1] <= block.total_bytes, f"entry {entry} overruns its block")
        return block, offsets

    def blobs(self, entry: int, length: int | None = None) -> list[bytes]:
        """Return the elements of an entry whose elements vary in size."""
        block, offsets = self.extents(entry)
        if length is not None and (len(offsets) == 1 or not length):
            return [b""] * length
        require(length in (None, len(offsets) - 1), f"entry {entry} does not match its table")
        joined = self._bytes(block, int(offsets[0]), int(offsets[-1])).tobytes()
        return [joined[start:end] for start, end in pairwise((offsets - offsets[0]).tolist())]

    def texts(self, entry: int, length: int | None = None) -> list[str]:
        return [blob.decode(errors="replace") for blob in self.blobs(entry, length)]

    def _fields(self, layout: str, position: int) -> tuple[Any, ...]:
        require(position + struct.calcsize(layout) <= len(self.data), "its index points outside the file")
        return struct.unpack_from(layout, self.data.data, position)

    def _positions(self, position: int, count: int) -> Ints:
        require(position + 8 * count <= len(self.data), "its index points outside the file")
        values = self.data[position : position + 8 * count].view("<u8")
        require(values.max(initial=0) <= len(self.data), "its index points outside the file")
        return values.astype(np.int64)

    def _descriptor(self, entry: int, expected: int) -> tuple[int, Block, int]:
        position = int(self._descriptors[entry]) if entry < len(self._descriptors) else 0
        kind, number = self._fields("<HI", position) if position else (_ABSENT, 0)
        if kind == _ABSENT:
            return kind, Block(1, 0, np.zeros(0, np.int64)), 0
        require(kind == expected and number < len(self._block_positions), f"entry {entry} is malformed")
        if number not in self._blocks:
            self._blocks[number] = self._block(int(self._block_positions[number]))
        return kind, self._blocks[number], position + 6

    def _block(self, position: int) -> Block:
        chunk_bytes, total_bytes = self._fields("<QQ", position)
        require(total_bytes <= len(self.data) and (chunk_bytes or not total_bytes), "a block is larger than the file")
        chunk_bytes = max(min(chunk_bytes, total_bytes), 1)
        positions = self._positions(position + 16, -(-total_bytes // chunk_bytes))
        lengths = np.minimum(total_bytes - chunk_bytes * np.arange(len(positions)), chunk_bytes)
        require((positions + lengths <= len(self.data) - _FOOTER_BYTES).all(), "a chunk lies outside the file")
        return Block(chunk_bytes, total_bytes, positions)

    def _bytes(self, block: Block, start: int, end: int) -> Ints:
        require(end <= block.total_bytes, "an entry overruns its block")
        pieces = [np.zeros(0, np.uint8)]
        while start < end:
            chunk, within = divmod(start, block.chunk_bytes)
            position, length = int(block.positions[chunk]) + within, min(block.chunk_bytes - within, end - start)
            pieces.append(self.data[position : position + length])
            start += length
        return np.concatenate(pieces)
