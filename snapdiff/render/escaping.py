"""Keeps the names from a user's heap as plain text, whatever they contain."""

from __future__ import annotations

import re

_MARKDOWN_SYNTAX = re.compile(r"([\\`*_\[\]<>|&~$#!@])")
_FORMULA_STARTS = ("=", "+", "-", "@")


def printable(text: str) -> str:
    """Return text with control characters, terminal escapes, direction marks and lone surrogates escaped."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def markdown_text(text: str) -> str:
    """Escape text so that Markdown shows it literally."""
    return _MARKDOWN_SYNTAX.sub(r"\\\1", printable(text))


def markdown_code(text: str, in_table: bool = False) -> str:
    """Return text as a Markdown code span."""
    text = printable(text)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    padding = " " if "`" in text or not text else ""
    return fence + padding + (text.replace("|", "\\|") if in_table else text) + padding + fence


def csv_cell(text: str) -> str:
    """Escape text for a CSV cell. A spreadsheet would run a cell that starts like a formula, so it gets a quote."""
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text
