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

_SUFFIXES = (".py", ".pyw", ".pyx", ".js", ".mjs", ".cjs", ".jsx", ".ts", ".tsx", ".cs")
_LARGEST_BYTES = 5_000_000
_LONGEST_LINE = 200


class Line(NamedTuple):
    number: int
    text: str
    is_site: bool


class Sources:
    def __init__(self, folders: Sequence[Path]) -> None:
        self._folders = [folder.resolve() for folder in folders]

    def _text(self, name: str) -> str | None:
        if name.endswith(_SUFFIXES) and not name.startswith(("\\\\", "//")):  # Windows would call that server
            for folder in self._folders:
                with contextlib.suppress(OSError, ValueError, RuntimeError):
                    path = (folder / name).resolve()
                    if path.is_relative_to(folder) and path.is_file() and path.stat().st_size <= _LARGEST_BYTES:
                        return path.read_text(encoding="utf-8-sig", errors="replace")
        return None

    def around(self, site: str, context: int) -> list[Line]:
        """Nothing if the file is not at hand, or no longer has the function."""
        place, _, line = site.rpartition(":")
        if not line.isdecimal() or len(line) > 9:
            return []
        words = place.split(" ")
        for cut in range(min(len(words), 4)):  # a function's name may come first, and a file's may have spaces
            text, function = self._text(" ".join(words[cut:])), re.findall(r"\w+", " ".join(words[:cut]))
            if text is not None and all(name in text for name in function[-1:]):
                lines, first = text.split("\n"), max(int(line) - context, 1)
                shown = textwrap.dedent("\n".join(lines[first - 1 : int(line) + context]).expandtabs(4)).split("\n")
                numbered = enumerate(shown if 0 < int(line) <= len(lines) else [], first)
                return [Line(number, code[:_LONGEST_LINE], number == int(line)) for number, code in numbered]
        return []
