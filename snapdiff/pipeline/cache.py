"""Keeps the summaries of files, so that a growing folder costs only its new ones.

An entry is keyed by the file and by the code that summarised it, so no release ever reads another's. It is a zip of
arrays, and of a pickle that can name nothing but the summary's own plain classes.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import hashlib
import io
import os
import pickle
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs

from snapdiff.analysis.series.summary import GroupTotals, Members, Summary
from snapdiff.graph.trees import Forest
from snapdiff.model.notes import ReportNote
from snapdiff.model.query_results import Gpu
from snapdiff.model.snapshot import ProcessStats, SnapshotInfo
from snapdiff.package_layout import PACKAGE_FOLDER
from snapdiff.storage.schema import Frame, Label, SiteTotal, TypeInfo
from snapdiff.storage.writer import draft_path, whole_file

_FOLDER_VARIABLE = "SNAPDIFF_CACHE_DIR"
_MOST_BYTES = 2_000_000_000
_SUFFIX = ".summary"
_CLASSES = {
    c.__name__: c
    for c in (
        Summary,
        GroupTotals,
        Members,
        Forest,
        SnapshotInfo,
        ProcessStats,
        Gpu,
        Label,
        TypeInfo,
        Frame,
        SiteTotal,
        ReportNote,
    )
}


@functools.cache
def _code_stamp() -> str:
    sources = sorted(Path(PACKAGE_FOLDER).rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


class _Packer(pickle.Pickler):
    def __init__(self, file: io.BytesIO, archive: zipfile.ZipFile) -> None:
        super().__init__(file)
        self._archive = archive

    def persistent_id(self, value: Any) -> Any:
        if isinstance(value, np.ndarray):
            name = str(len(self._archive.filelist))
            self._archive.writestr(name, value.tobytes())
            return name, value.dtype.str
        is_number = isinstance(value, int | np.integer) and type(value) not in (int, bool)
        return int(value) if is_number else None


class _Unpacker(pickle.Unpickler):
    def __init__(self, archive: zipfile.ZipFile) -> None:
        super().__init__(io.BytesIO(archive.read("summary")))
        self._archive = archive

    def persistent_load(self, key: Any) -> Any:
        return key if type(key) is int else np.frombuffer(bytearray(self._archive.read(key[0])), key[1])

    def find_class(self, module: str, name: str) -> Any:
        return _CLASSES[name]


class Cache:
    """The summaries on disk. After any cache error, the file is simply summarised again."""

    def __init__(self) -> None:
        self._folder = Path(
            os.environ.get(_FOLDER_VARIABLE) or platformdirs.user_cache_dir("snapdiff", False), "summaries"
        )
        self._used_bytes = 0

    def _entry(self, path: str) -> Path:
        facts = os.stat(path)
        key = os.path.realpath(path), facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns, facts.st_ino, _code_stamp()
        return self._folder / (hashlib.sha256(ascii(key).encode()).hexdigest()[:32] + _SUFFIX)

    def has(self, path: str) -> bool:
        with contextlib.suppress(OSError):
            return self._entry(path).exists()
        return False

    def get(self, path: str) -> Summary | None:
        with contextlib.suppress(Exception):
            entry = self._entry(path)
            with zipfile.ZipFile(entry) as archive:
                summary: Summary = _Unpacker(archive).load()
            os.utime(entry)
            self._used_bytes += entry.stat().st_size
            return dataclasses.replace(summary, about=summary.about._replace(source=path))
        return None

    def put(self, path: str, summary: Summary) -> None:
        if self._used_bytes < _MOST_BYTES:
            with contextlib.suppress(OSError):
                self._folder.mkdir(0o700, parents=True, exist_ok=True)
                entry, packed = str(self._entry(path)), io.BytesIO()
                with (
                    whole_file(entry, draft_path(entry), is_durable=False) as file,
                    zipfile.ZipFile(file, "w") as archive,
                ):
                    _Packer(packed, archive).dump(summary)
                    archive.writestr("summary", packed.getvalue())
                self._used_bytes += os.path.getsize(entry)

    def trim(self) -> None:
        """Delete the least recently used entries until the cache is within its size limit."""
        with contextlib.suppress(OSError):
            entries = sorted(
                ((entry.stat(), entry) for entry in self._folder.glob(f"*{_SUFFIX}")), key=lambda e: -e[0].st_mtime
            )
            kept_bytes = 0
            for facts, entry in entries:
                kept_bytes += facts.st_size
                if kept_bytes > _MOST_BYTES:
                    entry.unlink()
