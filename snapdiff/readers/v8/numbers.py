"""Parses a JSON array of whole numbers, which is nearly all of a `.heapsnapshot`.

As in simdjson (Langdale and Lemire, 2019), one pass marks where the numbers end, and another converts each of them as
one word. Neither has a branch for each byte, so the compiler gives both to the processor's vector units.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from snapdiff.graph.jit import lean_kernel
from snapdiff.model.arrays import Ints, Mask
from snapdiff.readers.common.reader import require

_LARGEST = 1 << 53
_CONTEXT = 24  # bytes kept from the piece before, in which a number may have begun
_EACH_BYTE = 0x0101010101010101
_NOT_NUMBERS = "a table holds something other than whole numbers"


class NumberParser:
    """Parses one array, which may have arrays within it, from pieces of at most `most_bytes`."""

    def __init__(self, most_bytes: int) -> None:
        self.depth, self._context = 0, b" " * _CONTEXT
        self._values, self._ends = np.empty(most_bytes // 2 + 1, np.int64), np.empty(most_bytes // 2 + 1, np.uint32)

    def parse(self, piece: bytes) -> tuple[Ints, Ints, bytes]:
        """Return the numbers that end in a piece, how deeply each is nested, and the text that follows the array.

        The numbers are overwritten by those of the next piece.
        """
        joined = self._context + piece
        text, self._context = np.frombuffer(joined, np.uint8), joined[-_CONTEXT:]
        is_end, own = np.zeros((len(piece) + 63) // 64 * 64, np.bool_), text[_CONTEXT:]
        brackets, levels, length = np.zeros(0, np.int64), np.array([self.depth]), len(piece)
        if not _mark_ends(text[_CONTEXT - 1 :], is_end):
            brackets = np.flatnonzero(~_is_plain(own))
            levels = np.cumsum(np.append(self.depth, np.where(own[brackets] == 91, 1, -1)))
            if len(closings := np.flatnonzero(levels[1:] == 0)):
                brackets, length = brackets[: closings[0] + 1], brackets[closings[0]] + 1
                is_end[length:] = False
            require(((own[brackets] == 91) | (own[brackets] == 93)).all(), _NOT_NUMBERS)
        self.depth = int(levels[len(brackets)])

        words: Ints = np.ndarray((len(text) - 7,), "<i8", text, strides=(1,))
        count = _convert(text, words, np.packbits(is_end, bitorder="little").view("<i8"), self._ends, self._values)
        require(count >= 0, _NOT_NUMBERS)
        depths = levels[np.searchsorted(brackets, self._ends[:count])] if len(brackets) else levels
        return self._values[:count], np.broadcast_to(depths, count), piece[length:]


def _is_plain(byte: Any) -> Any:
    """Whether a byte, or each of a column, is a digit, a comma, a space, or the sign of an unknown line."""
    return ((byte >= 48) & (byte <= 57)) | (byte == 44) | (byte <= 32) | (byte == 45)


_is_plain_in_kernel = lean_kernel(_is_plain)


@lean_kernel
def _is_digit(byte: Any) -> Any:
    return np.uint8(byte - 48) < 10


@lean_kernel
def _mark_ends(text: Ints, is_end: Mask) -> bool:
    """Mark each byte of `text[1:]` that follows a number. Return whether all of them are plain."""
    are_plain = True
    for position in range(len(text) - 1):
        is_end[position] = _is_digit(text[position]) & ~_is_digit(text[position + 1])
        are_plain &= _is_plain_in_kernel(text[position + 1])
    return are_plain


@lean_kernel
def _others_in(word: Any) -> Any:
    """Return a 1 in each byte of a word that is no digit. The word is of plain bytes and brackets."""
    return ((word ^ 48 * _EACH_BYTE) + 112 * _EACH_BYTE) >> 7 & _EACH_BYTE


@lean_kernel
def _last_number(word: Any) -> Any:
    """Return the number with which the eight bytes of a word end. The first of them is the lowest byte."""
    before = _others_in(word)
    before |= before >> 8
    before |= before >> 16
    before |= before >> 32
    digits = word & (_EACH_BYTE ^ before) * 15
    digits = (digits * 10 + (digits >> 8)) & 0x00FF00FF00FF00FF
    digits = (digits * 100 + (digits >> 16)) & 0x0000FFFF0000FFFF
    return (digits * 10_000 + (digits >> 32)) & 0xFFFFFFFF


@lean_kernel
def _convert(text: Ints, words: Ints, end_bits: Ints, ends: Ints, values: Ints) -> int:
    """Fill `ends` and `values`. Return how many numbers there are, or -1 if one is too large.

    `words` has the eight bytes at each position of the text, and `end_bits` a bit for each position after the context.
    """
    count, may_be_longer = 0, False
    for block in range(len(end_bits)):
        bits = end_bits[block]
        while bits:
            end = 64 * block + trailing_zeros(bits)
            ends[np.uint64(count)], values[np.uint64(count)] = end, words[np.uint64(_CONTEXT + end - 8)]
            count, bits = count + 1, bits & (bits - 1)
    for row in range(count):
        may_be_longer |= _others_in(values[row]) == 0
        values[row] = _last_number(values[row])
    for row in range(count if may_be_longer else 0):
        at = _CONTEXT + np.int64(ends[row]) - 8
        if (_others_in(words[np.uint64(at)]) | _others_in(words[np.uint64(at - 1)])) == 0:  # nine digits or more
            values[row] += _last_number(words[at - 8]) * 100_000_000
            if values[row] > _LARGEST or (_others_in(words[at - 8]) == 0 and _is_digit(text[at - 9])):
                return -1
    return count
