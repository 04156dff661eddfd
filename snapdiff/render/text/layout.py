"""Lays out plain ASCII text to a width. Styles are kept apart from the text, so no name is ever read as markup."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import chain, repeat

from rich.cells import cell_len, chop_cells
from rich.text import Text

from snapdiff.render.escaping import printable

_GAP = 2
# After a space, but not between a number and its unit; or, within a long path, before a step.
_WORDS = re.compile(r".+?(?: (?![kMGT]?B\b)|\Z)").findall
_STEPS = re.compile(r".[^.\[/]*").findall


def wrap(text: str, width: int) -> list[str]:
    """Break text into lines of at most `width` terminal cells."""
    lines = [""]
    for word in _WORDS(printable(text)):
        pieces = [word] if cell_len(word.rstrip()) <= width else [p for s in _STEPS(word) for p in chop_cells(s, width)]
        for piece in pieces:
            if lines[-1] and cell_len(lines[-1] + piece.rstrip()) > width:
                lines.append("")
            lines[-1] += piece
    return [line.rstrip() for line in lines]


class TextLayout:
    """Builds styled text of a fixed width, line by line, in `text`."""

    def __init__(self, width: int) -> None:
        self.width = width
        self.text = Text()

    def gap(self) -> None:
        """Append a newline."""
        self.text.append("\n")

    def line(self, text: str, style: str = "", lead: str = "", lead_style: str = "dim") -> None:
        """Append wrapped text after the prefix `lead`. Further lines are indented as far as `lead`."""
        for number, part in enumerate(wrap(text, max(self.width - len(lead), 20))):
            self.text.append(" " * len(lead) if number else lead, lead_style)
            self.text.append(part, style)
            self.gap()

    def table(
        self,
        title: str,
        headings: Sequence[str],
        rows: Sequence[Sequence[str]],
        details: Sequence[Sequence[tuple[str, str]]] = (),
    ) -> None:
        """Append a table. Each row has a number under each heading and then its name, which may be long.

        `details` has, for the first rows, the captions and texts that stand beneath them.
        """
        widths = [max([len(heading), *(len(row[column]) for row in rows)]) for column, heading in enumerate(headings)]

        def metrics(cells: Sequence[str]) -> str:
            return "".join(cell.rjust(width + _GAP) for cell, width in zip(cells, widths, strict=True)) + " " * _GAP

        self.gap()
        self.line(title, "bold")
        self.text.append(metrics(headings).rstrip() + "\n", "dim")
        for row, lines in zip(rows, chain(details, repeat(())), strict=False):
            self.line(row[-1], lead=(lead := metrics(row[:-1])), lead_style="")
            for caption, text in lines:
                self.line(text, "dim", f"{caption}  ".rjust(len(lead)))
