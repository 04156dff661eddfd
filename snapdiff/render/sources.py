"""Finds the source lines of a stack.

A snapshot may come from anyone and name any file, and the report may go to anyone. So only source files within the
given folders are read.
"""

from __future__ import annotations

import contextlib
import re
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from snapdiff.model.report import Report
from snapdiff.storage.schema import Frame

_SUFFIXES = (".py", ".pyw", ".pyx", ".js", ".mjs", ".cjs", ".jsx", ".ts", ".tsx", ".cs")
_LARGEST_BYTES = 5_000_000
_LONGEST_LINE = 200


class Line(NamedTuple):
    number: int
    text: str
    is_site: bool


class Sources:
    """Reads source lines from files within the given folders."""

    def __init__(self, folders: Sequence[Path]) -> None:
        self._folders = [folder.resolve() for folder in folders]

    @classmethod
    def of_report(cls, report: Report, folders: Sequence[Path] = ()) -> Sources:
        """Look in these folders, then in the working folder, and then beside the snapshots."""
        return cls([*folders, Path.cwd(), *(Path(name).parent for name in report.snapshots[-1:])])

    def _text(self, name: str) -> str | None:
        if name.endswith(_SUFFIXES) and not name.startswith(("\\\\", "//")):  # Windows would call that server
            for folder in self._folders:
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
