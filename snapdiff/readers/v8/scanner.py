"""Reads the one large JSON object of a `.heapsnapshot` piece by piece, its arrays of numbers straight into columns."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any, BinaryIO

import numpy as np

from snapdiff.graph.jit import lean_kernel
from snapdiff.model.arrays import NONE, Ints
from snapdiff.readers.common.reader import CutOff, Damaged, require
from snapdiff.readers.v8.numbers import NumberParser

_PIECE_BYTES = 1 << 18  # a piece and its numbers stay in the processor's cache
_KEY = re.compile(rb'(?:\xef\xbb\xbf)?\s*(?:[{,]\s*"(\w+)"\s*:\s*|\})').match
_LONG = 255
_MOST_KEYS = 200  # each costs a copy of a piece
_DEPTH, _PENDING, _IN_STRING, _COUNT = range(4)
_ENDS_TOO_SOON = "it ends in the middle of its data"


class Strings:
    """The string table, decoded only on demand. Most strings are the program's own text, which is never needed."""

    def __init__(self, text: bytearray, bounds: Ints) -> None:
        self._text, self._bounds = text, bounds.reshape(-1, 2)
        self._lengths = np.minimum(self._bounds[:, 1] - self._bounds[:, 0] - 1, _LONG).astype(np.uint8)
        self.are_numbers = np.empty(len(self._bounds), np.bool_)
        _mark_numbers(np.frombuffer(text, np.uint8), bounds, self.are_numbers)

    def __len__(self) -> int:
        return len(self._bounds)

    def number_of(self, name: str) -> int:
        """Return the number of the string that is this plain ASCII name, or NONE."""
        text, starts = np.frombuffer(self._text, np.uint8), self._bounds[:, 0]
        numbers = np.flatnonzero(self._lengths == min(len(name), _LONG))
        for place, byte in enumerate(f'{name}"'.encode(), 1):
            numbers = numbers[text[starts[numbers] + place] == byte]
        return int(numbers[0]) if len(numbers) else NONE

    def decode(self, numbers: Ints) -> list[str]:
        starts, ends = self._bounds[numbers].T.tolist()
        joined = b",".join([self._text[start : end + 1] for start, end in zip(starts, ends, strict=True)])
        try:
            texts: list[str] = json.loads(f"[{joined.decode(errors='replace')}]", strict=False)
        except ValueError:
            raise Damaged("one of its strings is malformed") from None
        return texts

    def containing(self, written: bytes, most: int) -> Ints:
        """Return the first strings whose JSON has these bytes in it."""
        matches = islice(re.finditer(re.escape(written), self._text), most)
        edges = np.searchsorted(self._bounds.ravel(), np.array([match.start() for match in matches], np.int64))
        return np.asarray(edges[edges % 2 == 1] // 2)


class Scanner:
    """A streaming parser of the top-level JSON object. After each key, read or skip its value."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._rest, self._keys = file, b"", 0

    def next_key(self) -> str | None:
        """Return the next key, or None at the end of the object."""
        self._fill()
        self._keys += 1
        require(self._keys <= _MOST_KEYS, "it has far more tables than V8 writes")
        match = _KEY(self._rest)
        if match is None:
            raise CutOff(_ENDS_TOO_SOON) if len(self._rest) < 64 else Damaged("it is not valid JSON")
        self._rest = self._rest[match.end() :]
        return match[1].decode() if match[1] else None

    def small_value(self) -> Any:
        """Parse and return a value that fits in the buffer."""
        text = self._rest.decode("latin-1")
        try:
            value, end = json.JSONDecoder().raw_decode(text)
        except RecursionError:
            raise Damaged("its JSON is nested too deeply") from None
        except ValueError:
            raise CutOff(_ENDS_TOO_SOON) if len(text) < _PIECE_BYTES // 2 else Damaged("it is not valid JSON") from None
        self._rest = self._rest[end:]
        return value

    def skip_value(self) -> None:
        if self._rest.startswith((b"[", b"{")):
            for _ in self._quoted_pieces():
                pass
        else:
            self.small_value()

    def numbers(self) -> Iterator[tuple[Ints, Ints]]:
        """Yield an array's numbers in pieces, with how deeply each is nested. Each piece is overwritten by the next."""
        require(self._rest.startswith(b"["), "a table is not an array")
        parser = NumberParser(2 * _PIECE_BYTES)
        for piece in self._pieces():
            values, depths, self._rest = parser.parse(piece)
            yield values, depths
            if not parser.depth:
                return

    def strings(self) -> Strings:
        require(self._rest.startswith((b"[", b"{")), "a table is not an array")
        text, bounds = bytearray(), []
        for piece, quotes in self._quoted_pieces():
            bounds.append(quotes + len(text))
            text += piece
        return Strings(text, np.concatenate(bounds))

    def _quoted_pieces(self) -> Iterator[tuple[memoryview, Ints]]:
        """Yield the text of an array or an object in pieces, each with the positions of the quotes around strings."""
        state, quotes = np.zeros(4, np.int64), np.empty(2 * _PIECE_BYTES, np.int64)
        for piece in self._pieces():
            end = _scan_strings(np.frombuffer(piece, np.uint8), state, quotes)
            self._rest = piece[end:]
            yield memoryview(piece)[:end], quotes[: state[_COUNT]]
            if not state[_DEPTH]:
                return

    def _fill(self) -> None:
        if len(self._rest) < _PIECE_BYTES:
            self._rest += self._file.read(_PIECE_BYTES)

    def _pieces(self) -> Iterator[bytes]:
        """Yield the rest of the file in pieces of at most twice `_PIECE_BYTES`."""
        yield self._rest
        while piece := self._file.read(_PIECE_BYTES):
            yield piece
        raise CutOff(_ENDS_TOO_SOON)


@lean_kernel
def _scan_strings(text: Ints, state: Ints, quotes: Ints) -> int:
    """Find the quotes around each string. Return how much of the text belongs to the array."""
    depth, is_escaped, in_string, count, end = state[_DEPTH], state[_PENDING], state[_IN_STRING], 0, len(text)
    for position in range(len(text)):
        byte = text[position]
        if is_escaped:
            is_escaped = 0
        elif byte == 34:
            quotes[count], in_string = position, 1 - in_string
            count += 1
        elif in_string:
            is_escaped = int(byte == 92)
        elif byte == 91 or byte == 123:
            depth += 1
        elif byte == 93 or byte == 125:
            depth -= 1
            if not depth:
                end = position + 1
                break
    state[_DEPTH], state[_PENDING], state[_IN_STRING], state[_COUNT] = depth, is_escaped, in_string, count
    return end


@lean_kernel
def _mark_numbers(text: Ints, bounds: Ints, are_numbers: Ints) -> None:
    for number in range(len(are_numbers)):
        position = bounds[2 * number] + 1
        while 48 <= text[position] <= 57:  # the closing quote ends it
            position += 1
        are_numbers[number] = position == bounds[2 * number + 1] > bounds[2 * number] + 1
