"""Finds the installed distribution that a file belongs to, from the metadata that installers leave beside it.

`importlib.metadata` would import much, and would run the program's own import hooks.
"""

from __future__ import annotations

import contextlib
import os
from io import FileIO

from snapdiff.storage.original_os import system


def _recorded_files(folder: str) -> set[str]:
    """Return the files that were installed into `folder`, relative to it and with forward slashes.

    An editable install lists only the file that points to its sources, so those stay the user's.
    """
    files: set[str] = set()
    with contextlib.suppress(OSError):
        for name in system.listdir(folder):
            if name.endswith(".dist-info"):
                with contextlib.suppress(OSError), FileIO(os.path.join(folder, name, "RECORD")) as record:
                    rows = record.readall().decode(errors="replace").splitlines()
                    files.update(row.rsplit(",", 2)[0].strip('"') for row in rows)
    return files


class Distributions:
    """Answers which files were installed, and reads the metadata of each folder once."""

    def __init__(self) -> None:
        self._folders: dict[str, set[str]] = {}

    def installed_path(self, path: str) -> str | None:
        """Return an absolute path relative to the folder that it was installed into, or None if it was not."""
        folder, relative = os.path.split(path)
        while True:
            if folder not in self._folders:
                self._folders[folder] = _recorded_files(folder)
            if relative in self._folders[folder]:
                return relative
            folder, name = os.path.split(folder)
            if not name:
                return None
            relative = f"{name}/{relative}"
