"""Opens a file for a reader, whether it is gzipped or not."""

from __future__ import annotations

import gzip
import mmap
import os
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO, cast

import numpy as np

from snapdiff.errors import SnapdiffError
from snapdiff.model.arrays import Ints
from snapdiff.readers.common.limits import TEXT_BYTES, OverLimit, check_expansion
from snapdiff.readers.common.reader import CutOff, Damaged

AGAIN = "Copy or capture it again."
_GZIP = b"\x1f\x8b"
_START_BYTES = 4096
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252", "cp1251"]


@contextmanager
def explained(path: str) -> Iterator[None]:
    """Turn the exceptions from reading a bad file into one line for the user."""
    try:
        yield
    except OverLimit as excess:
        raise SnapdiffError(f"{path} {excess}") from None
    except Damaged as fault:
        raise SnapdiffError(f"{path} is corrupt: {fault}. {AGAIN}") from None
    except CutOff as fault:
        raise SnapdiffError(f"{path} is cut off or still being written: {fault}. {AGAIN}") from None
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise SnapdiffError(f"{path} is cut off or corrupt: its gzip data is not whole. {AGAIN}") from None
    except FileNotFoundError:
        raise SnapdiffError(f"{path} does not exist. Check the name and the working directory.") from None
    except OSError as error:
        raise SnapdiffError(f"{path} cannot be read: {error.strerror or error}. Check its permissions.") from None
    except MemoryError:
        raise SnapdiffError(f"{path} does not fit in memory. Analyse it on a machine that has more.") from None


class _LimitedGzip(gzip.GzipFile):
    def read(self, size: int | None = -1) -> bytes:
        if size is None or size < 0:
            return b"".join(iter(lambda: self.read(1 << 20), b""))
        data = super().read(size)
        check_expansion(self.tell(), os.fstat(self.fileno()).st_size)
        return data


@contextmanager
def streamed(path: str) -> Iterator[BinaryIO]:
    """Open a file for sequential reading, decompressing it if it is gzipped."""
    with open(path, "rb") as file:
        if file.peek(2)[:2] != _GZIP:
            yield file
            return
        with _LimitedGzip(fileobj=file) as plain:
            yield cast(BinaryIO, plain)
            while plain.read(1 << 20):  # the checksum is at the end
                pass


def start_of(path: str) -> bytes:
    """Return the first few kilobytes of a file, decompressed, from which its format is recognised."""
    with open(path, "rb") as file:
        start = file.read(16 * _START_BYTES)
    if start.startswith(_GZIP):
        start = zlib.decompressobj(wbits=31).decompress(start, _START_BYTES)
    return start[:_START_BYTES]


@contextmanager
def unpacked(path: str) -> Iterator[BinaryIO]:
    """Open a seekable file. A gzipped one is unpacked to the temporary folder, since it may not fit in memory."""
    with streamed(path) as file:
        if not isinstance(file, gzip.GzipFile):
            yield file
            return
        with tempfile.TemporaryFile() as copy:
            try:
                shutil.copyfileobj(file, copy, 1 << 20)
                copy.seek(0)
            except OSError as error:
                if error.errno is None:
                    raise
                raise SnapdiffError(
                    f"{path} cannot be unpacked in {tempfile.gettempdir()}: {error.strerror}. Unpack it yourself first."
                ) from None
            yield copy


def mapped(path: str) -> Ints:
    """Return a file's decompressed bytes as a memory-mapped array."""
    with unpacked(path) as file:
        return map_of(file)


def map_of(file: BinaryIO) -> Ints:
    """Map an open file as a read-only array of bytes, paged in on use. The map closes with its last view."""
    if not os.fstat(file.fileno()).st_size:
        raise CutOff("it is empty")
    position = os.lseek(file.fileno(), 0, os.SEEK_CUR)
    pages = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    os.lseek(file.fileno(), position, os.SEEK_SET)  # on Windows, mmap rewinds the file behind its buffer's back
    return np.frombuffer(pages, np.uint8)


def whole_text(path: str) -> bytes:
    """Return the decompressed bytes of a text file, refusing one over the size limit."""
    with streamed(path) as file:
        if len(data := file.read(TEXT_BYTES + 1)) > TEXT_BYTES:
            raise OverLimit(
                f"is over {TEXT_BYTES >> 20} MiB, which is the limit for text. Keep only its lines about memory."
            )
    return data


def text_of(data: bytes) -> str:
    """Decode text of unknown encoding: PowerShell redirects as UTF-16, and Windows tools use a code page."""
    import charset_normalizer

    found = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, preemptive_behaviour=False).best()
    return str(found) if found else data.decode("utf-8-sig", "replace")  # no encoding fits a file that is cut off
