"""Finds the installed distribution that a file belongs to, from the metadata that installers leave beside it.

`importlib.metadata` would import much, and would run the program's own import hooks.
"""

from __future__ import annotations

import contextlib
import os
import re
from io import FileIO

from snapdiff.storage.original_os import system
from snapdiff.storage.schema import Library

_TOP_NAMES = re.compile(r'^"?(\w+)', re.MULTILINE).findall
_FIELD = re.compile(r"^(Name|Version): *(\S+)", re.MULTILINE).findall
_HEAD_BYTES = 2000


def _text(*path: str, most_bytes: int = -1) -> str:
    with contextlib.suppress(OSError), FileIO(os.path.join(*path)) as file:
        return file.read(most_bytes).decode(errors="replace")
    return ""


class _Distribution:
    """One `.dist-info` or `.egg-info` folder.

    An editable install lists only the file that points to its sources, so those stay the user's.
    """

    def __init__(self, path: str) -> None:
        self._path, self._record = path, "\n" + _text(path, "RECORD")
        self.top_names = set(_TOP_NAMES(self._record.strip() or _text(path, "top_level.txt")))
        self._library: Library | None = None

    def lists(self, relative: str) -> bool:
        return f"\n{relative}," in self._record or f'\n"{relative}",' in self._record

    def library(self) -> Library:
        if self._library is None:
            head = _text(self._path, "METADATA", most_bytes=_HEAD_BYTES)
            fields = dict(_FIELD(head or _text(self._path, "PKG-INFO", most_bytes=_HEAD_BYTES))[::-1])
            name, _, version = os.path.splitext(os.path.basename(self._path))[0].partition("-")
            self._library = Library(fields.get("Name", name), fields.get("Version", version) or None)
        return self._library


class Distributions:
    """Answers which files were installed, and reads the metadata of each folder once."""

    def __init__(self) -> None:
        self._folders: dict[str, dict[str, list[_Distribution]]] = {}

    def _candidates(self, folder: str, relative: str) -> list[_Distribution]:
        """Return the distributions in a folder that have the file's top-level package."""
        if folder not in self._folders:
            by_top_name = self._folders[folder] = {}
            with contextlib.suppress(OSError):
                for name in system.listdir(folder):
                    if name.endswith((".dist-info", ".egg-info")):
                        found = _Distribution(os.path.join(folder, name))
                        for top_name in found.top_names:
                            by_top_name.setdefault(top_name, []).append(found)
        return self._folders[folder].get(relative.partition("/")[0].partition(".")[0], [])

    def installed_path(self, path: str) -> str | None:
        """Return an absolute path relative to the folder that it was installed into, or None if it was not."""
        folder, relative = os.path.split(path)
        while not any(found.lists(relative) for found in self._candidates(folder, relative)):
            folder, name = os.path.split(folder)
            if not name:
                return None
            relative = f"{name}/{relative}"
        return relative

    def library_of(self, folder: str, relative: str) -> tuple[str, Library]:
        """Return the library of an installed file, after the widest package or module that is that library's alone.

        Several distributions can share a namespace package, such as `google`.
        """
        candidates, top_name = self._candidates(folder, relative), relative.partition("/")[0].partition(".")[0]
        if len(candidates) == 1:
            return top_name, candidates[0].library()
        module = relative.partition(".")[0].replace("/", ".").removesuffix(".__init__")
        owner = next((found for found in candidates if found.lists(relative)), None)
        return (module, owner.library()) if owner else (module if candidates else top_name, Library(top_name))
