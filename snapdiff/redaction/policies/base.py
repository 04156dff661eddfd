"""The base of all policies. A name is replaced unless a rule shows it to be a library's or the engine's."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from snapdiff.model.snapshot import Snapshot
from snapdiff.storage.schema import Frame, Root, TypeInfo

# What lies between the marks that give a name its structure.
_PART = re.compile(r"[^.,:/\\()\[\]<>*\s](?:[^.,:/\\()\[\]<>*]*[^.,:/\\()\[\]<>*\s])?")
_SUFFIX = re.compile(r"(.+)(\.(?:py[wx]?|ipynb|[cm]?js|[jt]sx?|cs|cpp|html))", re.DOTALL).fullmatch
_STRUCTURAL = frozenset(("__main__", "__mp_main__", "__init__", "locals", "lambda", "module", "genexpr", "listcomp"))


class Policy:
    """Decides which names stay in a redacted copy. This base keeps none, and so suits an unknown runtime."""

    def __init__(self, snapshot: Snapshot, token: Callable[[str], str], private: Sequence[str]) -> None:
        self.snapshot, self.token, self._private = snapshot, token, private
        self.kept_packages: set[str] = set()

    def is_private(self, name: str) -> bool:
        """Return whether a name is in a package given with --private."""
        return any(re.match(rf"{re.escape(package)}(?![\w-])", name) for package in self._private)

    def hide(self, text: str, keeps: Callable[[str], object] = _STRUCTURAL.__contains__) -> str:
        """Replace each part of a name with its token, unless `keeps` accepts the part.

        Going part by part gives a class the same token in its type, in a path and in a stack.
        """
        return _PART.sub(lambda part: part[0] if keeps(part[0]) else self.token(part[0]), text)

    def hide_file(self, path: str) -> str:
        """Replace a path with one token, keeping a source file's extension."""
        match = _SUFFIX(path)
        return self.token(match[1]) + match[2] if match else self.token(path)

    def type_name(self, name: str, info: TypeInfo | None) -> str:
        """Return a type's redacted name. `info` is None for a base that has no instances of its own."""
        return self.hide(name)

    def root(self, text: str, kind: Root) -> str:
        """Return a root's redacted label."""
        return self.hide(text)

    def frame(self, frame: Frame) -> Frame:
        """Return a frame with its file and function redacted."""
        return frame._replace(file=self.hide_file(frame.file), function=self.hide(frame.function))

    def script(self, path: str) -> str:
        """Return the redacted name of a JavaScript function's script."""
        return self.hide_file(path)

    def keeps_library(self, package: str) -> bool:
        """Return whether the name and the version of the library with this package stay."""
        return False

    def keeps_attribute(self, word: str, owner: TypeInfo) -> bool:
        """Return whether an attribute's name stays on objects of type `owner`."""
        return False

    def keeps_variable(self, word: str, scope: str) -> bool:
        """Return whether a variable's name stays. `scope` is the text of a library's root that stays as it is."""
        return False


POLICY = Policy
