"""Streams columns into a `.snapdiff` file, holding at most a few megabytes of each."""

from __future__ import annotations

import contextlib
import json
import os
import sys
import zipfile
from array import array
from collections.abc import Iterable, Iterator, Mapping
from io import BufferedWriter, FileIO
from typing import BinaryIO

from snapdiff.storage.original_os import system
from snapdiff.storage.schema import (
    COLUMNS,
    FORMAT,
    HEADER_MEMBER,
    MAGIC_MEMBER,
    TABLES_MEMBER,
    VERSION,
    part_member,
)

_PART_LENGTH = 1 << 17
_PACKED_PART_BYTES = 1 << 22


def _to_json(value: object, separators: tuple[str, str] = (", ", ": ")) -> str:
    """Programs replace json.dumps with a faster one, or the whole module with one that has no JSONEncoder."""
    return json.JSONEncoder(separators=separators).encode(value) if hasattr(json, "JSONEncoder") else json.dumps(value)


def _store(archive: zipfile.ZipFile, name: str, data: bytes | str, method: int = zipfile.ZIP_DEFLATED) -> None:
    """Add a member to the archive, without a date.

    For a date, zipfile would ask the program's clock, and refuse one that a test has set before 1980.
    """
    archive.writestr(zipfile.ZipInfo(name), data, method, compresslevel=1)


class Writer:
    """Buffers the columns of a snapshot, and writes them to a zip archive in parts."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._buffers: dict[str, array[int]] = {name: array(code) for name, code in COLUMNS.items()}
        self._parts = dict.fromkeys(COLUMNS, 0)
        self._packed_parts = dict.fromkeys(COLUMNS, 0)
        self._lengths = dict.fromkeys(COLUMNS, 0)

    def extend(self, column: str, values: Iterable[int]) -> None:
        buffer = self._buffers[column]
        buffer.extend(values)
        if len(buffer) >= _PART_LENGTH:
            self._flush(column)

    def extend_packed(self, column: str, packed: bytes, count: int) -> None:
        """Add `count` values that are packed as docs/file-format.md describes. They come before a column's others."""
        for start in range(0, len(packed), _PACKED_PART_BYTES):
            _store(self._archive, part_member(column, self._parts[column]), packed[start : start + _PACKED_PART_BYTES])
            self._packed_parts[column] = self._parts[column] = self._parts[column] + 1
        self._lengths[column] += count

    def finish(self, header: Mapping[str, object], tables: Mapping[str, object]) -> None:
        """Write the rest of each column, then the tables and the header."""
        for column in COLUMNS:
            self._flush(column)
        columns = {
            name: {"length": self._lengths[name], "parts": self._parts[name], "packed": self._packed_parts[name]}
            for name in COLUMNS
        }
        _store(self._archive, TABLES_MEMBER, _to_json(tables, (",", ":")))
        whole_header = {"format": FORMAT, "version": VERSION, **header, "columns": columns}
        _store(self._archive, HEADER_MEMBER, _to_json(whole_header))

    def _flush(self, column: str) -> None:
        buffer = self._buffers[column]
        if sys.byteorder == "big":
            buffer.byteswap()
        for start in range(0, len(buffer), 2 * _PART_LENGTH):
            part = buffer[start : start + 2 * _PART_LENGTH]
            _store(self._archive, part_member(column, self._parts[column]), part.tobytes())
            self._parts[column] += 1
        self._lengths[column] += len(buffer)
        del buffer[:]


def draft_path(path: str) -> str:
    """Return a hidden temporary name beside `path`, on the same file system so that the rename is atomic."""
    folder, name = os.path.split(path)
    return os.path.join(folder, f".{name[:100]}.{os.urandom(4).hex()}.part")


def discard(draft: str) -> None:
    """Delete a file, and ignore any failure."""
    with contextlib.suppress(OSError):
        system.unlink(draft)


def _owner_only(path: str, flags: int) -> int:
    return system.open(path, flags, 0o600)


@contextlib.contextmanager
def whole_file(path: str, draft: str, is_durable: bool = True) -> Iterator[BinaryIO]:
    """Yield `draft` open for writing, and rename it to `path` if the block succeeds, or else delete it.

    Only its owner can read the file. If `is_durable`, it is synced to disk, and so outlasts a power cut.
    """
    try:
        with BufferedWriter(FileIO(draft, "xb", opener=_owner_only)) as file:
            yield file
            file.flush()
            if is_durable:
                system.fsync(file.fileno())
        system.replace(draft, path)
    except BaseException:
        discard(draft)
        raise


@contextlib.contextmanager
def writing(path: str, draft: str) -> Iterator[Writer]:
    """Yield a snapshot writer for `draft`, and give that file the name `path` only once it is whole."""
    with whole_file(path, draft) as file, zipfile.ZipFile(file, "w") as archive:
        _store(archive, MAGIC_MEMBER, "", zipfile.ZIP_STORED)
        yield Writer(archive)
