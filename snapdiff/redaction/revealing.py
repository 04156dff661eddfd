"""Puts the real names back into a report, as text of whatever form the report has."""

from __future__ import annotations

import html
import json
import re
from collections.abc import Callable, Mapping

from snapdiff.model.name_patterns import TOKEN
from snapdiff.render.escaping import csv_cell, markdown_text, printable

# Markdown escapes the underscores of a token, except within code.
_TOKEN = re.compile(TOKEN.replace("_", r"\\?_") + r"(?:\\?_[A-Z]+(?![a-z]))?")


def _escape_for(text: str, source: str) -> Callable[[str], str]:
    start = text.lstrip()[:20]
    if start.startswith("{"):
        return lambda name: json.dumps(name)[1:-1]
    if start.startswith("<") or source.endswith((".html", ".svg")):
        return lambda name: html.escape(printable(name))
    if start.startswith("table,key"):
        return lambda name: re.sub('[",]', lambda mark: f"\\x{ord(mark[0]):x}", csv_cell(name))
    if start.startswith("digraph"):
        return lambda name: html.escape(printable(name)).replace("\\", "\\\\")
    if start.startswith("## "):
        return lambda name: re.sub("[`|]", lambda mark: f"\\x{ord(mark[0]):x}", printable(name))
    return printable


def revealed(text: str, names: Mapping[str, str], source: str) -> tuple[str, int]:
    """Return the text with its tokens replaced by names, and how many distinct tokens the key does not know."""
    escape, unknown = _escape_for(text, source), set()

    def real(match: re.Match[str]) -> str:
        token = match[0].replace("\\", "")
        if token not in names:
            unknown.add(token)
            return match[0]
        return markdown_text(names[token]) if "\\" in match[0] else escape(names[token])

    return _TOKEN.sub(real, text), len(unknown)
