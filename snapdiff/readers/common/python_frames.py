"""Tells whose code a Python file is from its path alone, for formats that other tools wrote."""

from __future__ import annotations

import re
import sys

from snapdiff.storage.schema import Origin

_INSTALLED = re.compile(r".*/(?:site|dist)-packages/(.+)").fullmatch
_STANDARD = re.compile(r".*/(?:lib(?:64)?/python\d[\w.]*|Lib|Python\d+/lib)/(.+)").fullmatch
# Up to 3.10, Windows spells it `lib`, as projects do. So the folder must be an installation's, and the module standard.
_INSTALLATION = r"[^/]*(?:python|conda|forge)[^/]*|envs/[^/]+|3\.\d+[\w.]*(?:/x64|/x86)?"
_PERHAPS_STANDARD = re.compile(rf".*/(?:{_INSTALLATION})/lib/(.+)", re.IGNORECASE).fullmatch
_TYPED_BY_USER = ("<stdin", "<ipython-input", "<python-input", "<console", "<string")


def place_of(filename: str) -> tuple[str, Origin]:
    """Return a file's path from its import root, where that can be told, and its origin."""
    path = filename.replace("\\", "/")
    if path.startswith("<"):
        return path, Origin.USER if path.startswith(_TYPED_BY_USER) else Origin.RUNTIME
    if match := _INSTALLED(path):
        return match[1], Origin.LIBRARY
    if match := _STANDARD(path):
        return match[1], Origin.RUNTIME
    match = _PERHAPS_STANDARD(path) if "\\" in filename else None
    if match and match[1].partition("/")[0].removesuffix(".py") in sys.stdlib_module_names:
        return match[1], Origin.RUNTIME
    return "/".join(path.split("/")[-2:]), Origin.USER
