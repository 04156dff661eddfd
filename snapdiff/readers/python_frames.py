"""Tells whose code a Python file is from its path alone, for formats that other tools wrote."""

from __future__ import annotations

import re

from snapdiff.format.schema import Origin

_INSTALLED = re.compile(r".*/(?:site|dist)-packages/(.+)").fullmatch
_STANDARD = re.compile(r".*/(?:lib(?:64)?/python\d[\w.]*|Lib|Python\d+/lib)/(.+)").fullmatch
_TYPED_BY_USER = ("<stdin", "<ipython-input", "<python-input", "<console", "<string")


def place_of(filename: str) -> tuple[str, Origin]:
    """The path from its import root, where that can be told, and its origin."""
    path = filename.replace("\\", "/")
    if path.startswith("<"):
        return path, Origin.USER if path.startswith(_TYPED_BY_USER) else Origin.RUNTIME
    if match := _INSTALLED(path):
        return match[1], Origin.LIBRARY
    if match := _STANDARD(path):
        return match[1], Origin.RUNTIME
    return "/".join(path.split("/")[-2:]), Origin.USER
