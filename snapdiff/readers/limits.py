"""The most that a file may ask of snapdiff. Each is far above what real files need. See docs/formats.md."""

from __future__ import annotations

EXPANSION = 200  # times a compressed file's size; real snapshots expand 4 to 30 times
ALWAYS_UNPACKED_BYTES = 1 << 28
TEXT_BYTES = 1 << 28  # of a log or a table, which is read whole
TUPLE_DEPTH, TUPLE_ITEMS = 64, 1_000_000  # in a pickle; the items are counted through all levels


class OverLimit(Exception):
    """The message continues a sentence that begins with the file's name."""


def check_expansion(unpacked_bytes: int, packed_bytes: int) -> None:
    if unpacked_bytes > max(ALWAYS_UNPACKED_BYTES, EXPANSION * packed_bytes):
        raise OverLimit(
            f"expands to more than {EXPANSION} times its size, which is the limit. If it is a gzipped file that you "
            "trust, unpack it first."
        )
