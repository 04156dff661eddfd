"""Finds the source lines of a stack.

A snapshot may come from anyone and name any file, and the report may go to anyone. So only source files within the
given folders, or those that an installed library lists as its own, are read.
"""

from __future__ import annotations

import contextlib
import importlib.metadata
import re
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from site import getsitepackages
from typing import NamedTuple

from snapdiff.model.report import Report
from snapdiff.storage.schema import Frame, Library

_SUFFIXES = (".py", ".pyw", ".pyx", ".js", ".mjs", ".cjs", ".jsx", ".ts", ".tsx", ".cs")
_PLACES_OF_PACKAGES = ("*/", "*/lib/python*/site-packages", "*/Lib/site-packages")  # pip's --target, or an environment
_LARGEST_BYTES = 5_000_000
_LONGEST_LINE = 200


class Line(NamedTuple):
    number: int
    text: str
    is_site: bool


class Sources:
    """Reads source lines from files within the given folders."""

    def __init__(self, folders: Sequence[Path], homes: Mapping[str, Path] | None = None) -> None:
        self._homes = homes or {}  # for each file of a library, the folder that it is installed in
        self._folders = [folder.resolve() for folder in folders]

    @classmethod
    def of_report(cls, report: Report, folders: Sequence[Path] = ()) -> Sources:
        """Look in these folders, then in the working folder, and then beside the snapshots."""
        return cls([*folders, Path.cwd(), *(Path(name).parent for name in report.snapshots[-1:])])

    def with_library(self, library: Library | None) -> Sources:
        """Also look where this very version of a library is installed: within the folders, or beside snapdiff."""
        if library is None:
            return self
        places = [path for folder in self._folders for pattern in _PLACES_OF_PACKAGES for path in folder.glob(pattern)]
        installed = importlib.metadata.distributions(name=library.name, path=[*map(str, places), *getsitepackages()])
        homes = {}
        for found in installed:
            with contextlib.suppress(OSError, ValueError, KeyError):  # its metadata may be damaged
                if found.version == library.version:
                    homes = dict.fromkeys(map(str, found.files or ()), Path(str(found.locate_file(""))).resolve())
                    break
        return Sources([*self._folders, *(folder / "node_modules" for folder in self._folders)], homes)

    def _text(self, name: str) -> str | None:
        if name.endswith(_SUFFIXES) and not name.startswith(("\\\\", "//")):  # Windows would call that server
            for folder in [self._homes[name]] if name in self._homes else self._folders:
                with contextlib.suppress(OSError, ValueError, RuntimeError):
                    path = (folder / name).resolve()
                    if path.is_relative_to(folder) and path.is_file() and path.stat().st_size <= _LARGEST_BYTES:
                        return path.read_text(encoding="utf-8-sig", errors="replace")
        return None

    def around(self, site: Frame, context: int) -> list[Line]:
        """Return a site's line and `context` lines on each side; none if its file is missing or lacks the function."""
        text = self._text(site.file)
        if text is None or not all(name in text for name in re.findall(r"\w+", site.function)[-1:]):
            return []
        lines, first = text.split("\n"), max(site.line - context, 1)
        if not 0 < site.line <= len(lines):
            return []
        shown = textwrap.dedent("\n".join(lines[first - 1 : site.line + context]).expandtabs(4)).split("\n")
        return [Line(number, code[:_LONGEST_LINE], number == site.line) for number, code in enumerate(shown, first)]
