"""Unpacks the members of a `.snapdiff` file, trusting no length and no type in them."""

from __future__ import annotations

import json
import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import numpy as np

from snapdiff.errors import SnapdiffError
from snapdiff.model.arrays import Ints
from snapdiff.readers.common.files import AGAIN, unpacked
from snapdiff.readers.common.json_values import typed
from snapdiff.readers.common.limits import check_expansion, check_rows
from snapdiff.readers.common.reader import require
from snapdiff.readers.snapdiff_file.packing import unpack
from snapdiff.storage.schema import COLUMNS, FORMAT, HEADER_MEMBER, TABLES_MEMBER, VERSION, part_member

_DTYPES: dict[str, np.dtype[Any]] = {"I": np.dtype("<i4"), "Q": np.dtype("<i8")}
_LARGEST_MEMBER_BYTES = 1 << 30
_DEFLATE_RATIO = 1100  # the most that deflate can achieve


class Archive:
    """An open `.snapdiff` zip file: its header, tables and columns."""

    def __init__(self, members: zipfile.ZipFile) -> None:
        self._members = members
        self.header = self._json(HEADER_MEMBER)

    def tables(self) -> dict[str, Any]:
        return self._json(TABLES_MEMBER)

    def column(self, name: str) -> Ints:
        """Read a column as signed integers, so that an impossibly large value fails later checks as negative."""
        dtype = _DTYPES[COLUMNS[name]]
        is_optional = name == "object_birth" or (name == "stack_weight" and self.header["version"] < 3)
        if is_optional and name not in self.header["columns"]:
            return np.zeros(0, dtype)
        entry = self.header["columns"][name]
        check_rows(typed(entry["length"], int))
        parts = [self._info(part_member(name, part)) for part in range(typed(entry["parts"], int))]
        packed = typed(entry.get("packed", 0), int)
        packed_bytes, plain_bytes = (sum(part.file_size for part in some) for some in (parts[:packed], parts[packed:]))
        count = entry["length"] - plain_bytes // dtype.itemsize  # of the packed values, which take 1 to 9 bytes each
        is_right = plain_bytes % dtype.itemsize == 0 and 0 <= count <= packed_bytes <= 9 * count
        require(is_right, f"column {name} has the wrong length")
        values = np.empty(entry["length"], dtype)
        if count:
            data = self._read_into(np.empty(packed_bytes, np.uint8), parts[:packed])
            require(unpack(data, values[:count]), f"column {name} has the wrong length")
        self._read_into(values[count:].view(np.uint8), parts[packed:])
        return values

    def _read_into(self, data: Ints, parts: list[zipfile.ZipInfo]) -> Ints:
        at = 0
        for part in parts:
            data[at : at + part.file_size] = np.frombuffer(self._read(part), np.uint8)
            at += part.file_size
        return data

    def _info(self, member: str) -> zipfile.ZipInfo:
        info = self._members.getinfo(member)
        require(
            info.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED), f"{member} has an unknown compression"
        )
        require(info.header_offset >= 0, f"{member} lies outside the file")
        require(
            info.file_size <= min(_LARGEST_MEMBER_BYTES, _DEFLATE_RATIO * info.compress_size), f"{member} is too large"
        )
        return info

    def _read(self, info: zipfile.ZipInfo) -> bytes:
        with self._members.open(info) as member:
            return member.read(info.file_size)

    def _json(self, member: str) -> dict[str, Any]:
        value: dict[str, Any] = typed(json.loads(self._read(self._info(member))), dict)
        return value


@contextmanager
def opened(path: str) -> Iterator[Archive]:
    """Open an archive, and turn any error from a damaged file, here or in the block, into one line for the user."""
    with unpacked(path) as file, _opened(path, file) as archive:
        yield archive


@contextmanager
def _opened(path: str, file: BinaryIO) -> Iterator[Archive]:
    try:
        members = zipfile.ZipFile(file)
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        raise SnapdiffError(f"{path} is cut off or damaged: its index is missing. {AGAIN}") from None
    try:
        with members:
            check_expansion(sum(info.file_size for info in members.infolist()), os.fstat(file.fileno()).st_size)
            archive = Archive(members)
            require(archive.header["format"] == FORMAT, "its header names another format")
            version = typed(archive.header["version"], int)
            if version > VERSION:
                raise SnapdiffError(
                    f"{path} has format version {version}, and this snapdiff reads up to {VERSION}. Upgrade snapdiff."
                )
            require(version >= 1, "its version is not valid")
            yield archive
    except RecursionError:
        raise SnapdiffError(f"{path} is corrupt: its JSON is nested too deeply. {AGAIN}") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError):
        raise SnapdiffError(f"{path} is corrupt: its data fails the checksum. {AGAIN}") from None
    except (KeyError, TypeError, ValueError):
        raise SnapdiffError(f"{path} is corrupt: a part is missing or malformed. {AGAIN}") from None
