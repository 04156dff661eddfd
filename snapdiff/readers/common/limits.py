"""Limits on the size of input files. Each is far above what real files need. See docs/formats.md."""

from __future__ import annotations

_EXPANSION = 200  # times a compressed file's size; real snapshots expand 4 to 30 times
_ALWAYS_UNPACKED_BYTES = 1 << 28
_ROWS = 2_000_000_000  # objects, or references; kernels number them in 32 bits
TEXT_BYTES = 1 << 28  # of a log or a table, which is read whole
NAME_LENGTH = 1000  # the rest of a longer one is cut off, since a pickle may repeat it for nothing
TUPLE_DEPTH, TUPLE_ITEMS = 64, 1_000_000  # in a pickle; the items are counted through all levels


class OverLimit(Exception):
    """A file exceeds a limit. The message continues a sentence that begins with the file's name."""


def check_expansion(unpacked_bytes: int, packed_bytes: int) -> None:
    """Raise `OverLimit` if compressed data expands too much."""
    if unpacked_bytes > max(_ALWAYS_UNPACKED_BYTES, _EXPANSION * packed_bytes):
        raise OverLimit(
            f"expands to more than {_EXPANSION} times its size, which is the limit. If it is a gzipped file that you "
            "trust, unpack it first."
        )


def check_rows(count: int) -> None:
    """Raise `OverLimit` if there are too many objects or references to number."""
    if count > _ROWS:
        raise OverLimit(
            f"claims over {_ROWS:,} objects or references, which is the limit. Take snapshots earlier, of a "
            "smaller heap."
        )
