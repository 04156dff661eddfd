"""The public names of Python.

Anyone can set an attribute on a library's object, or make a class in a library's name. So a word stays only if the
library's own source has it. The source is read as text, and no library is imported.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import re
import site
import sys
import sysconfig
from collections.abc import Callable, Sequence
from pathlib import Path

from snapdiff.model.snapshot import Snapshot
from snapdiff.readers.common.python_frames import place_of
from snapdiff.redaction.policies.base import Policy
from snapdiff.storage.schema import Frame, Origin, Root, Trait, TypeInfo

# Libraries that the capture code or a recogniser knows, which need not be installed where the copy is made.
_WELL_KNOWN = {
    *("torch", "numpy", "pandas", "pyarrow", "jax", "jaxlib", "tensorflow", "cupy"),
    *("PIL", "pygame", "matplotlib", "snapdiff"),
}
_WELL_KNOWN_TYPES = {
    *("OrderedDict", "defaultdict", "deque", "Thread", "Task", "Future", "Logger", "DataFrame", "ndarray", "Tensor"),
    *("weakref", "ReferenceType", "coroutine", "async_generator", "PyCapsule"),
}
_IS_SYNTHETIC_TYPE = re.compile(
    r"tensor storage|array data|(Arrow|CuPy|JAX|TensorFlow) buffer|(SDL|Pillow) pixels|memory block|numpy array data"
    r"|block of domain \d+|cuda:\d+ block|torch\.autograd\.graph\.Node"
).fullmatch
_IS_CAPTURE_STEP = re.compile(
    r"keys|grad_fn|grad|_?base|next_functions|variable|untyped_storage|get_parent|_saved_(?:self|other|result|mat|input|weight|tensors)\d*"
    r"|_coro|_fut_waiter|_loop|_source_traceback"
).fullmatch
_STEPS_OF_MODULES = frozenset(("last_traceback", "last_value", "last_exc", "modules", "path", "meta_path"))
_MADE_BY_CTYPES = re.compile(r"\bLP_|_Array_\d").search
_IS_PLAIN_PSEUDO_FILE = re.compile(r"<(frozen [\w.]+|string|unknown|stdin)>|C\+\+|no stack was recorded").fullmatch


@functools.cache
def _library_folders() -> list[Path]:
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    return list(map(Path, [*folders, *(entry for entry in sys.path if entry.endswith("-packages"))]))


@functools.cache
def _source(module: str) -> str | None:
    steps = module.split(".")
    if all(map(str.isidentifier, steps)):
        for folder in _library_folders():
            for path in (folder.joinpath(*steps, "__init__.py"), folder.joinpath(*steps[:-1], f"{steps[-1]}.py")):
                with contextlib.suppress(OSError, ValueError):
                    return path.read_text(encoding="utf-8", errors="replace")
    return None


@functools.cache
def _words(module: str) -> frozenset[str]:
    return frozenset(re.findall(r"\w+", _source(module) or ""))


@functools.cache
def _members(compiled_module: str) -> frozenset[str]:
    """Return the names in a module of the standard library that has no source."""
    try:
        return frozenset(vars(importlib.import_module(compiled_module)))
    except ImportError:
        return frozenset()


@functools.cache
def _built_in() -> tuple[frozenset[str], frozenset[str]]:
    """Return the names of the interpreter's own types, and of their attributes."""
    found: set[type] = set()
    waiting: list[type] = [object]
    while waiting:
        cls = waiting.pop()
        if cls not in found and type.__dict__["__module__"].__get__(cls) == "builtins":
            found.add(cls)
            waiting += type.__subclasses__(cls)
    names = {cls.__name__ for cls in found} | _WELL_KNOWN_TYPES
    return frozenset(names), frozenset(name for cls in found for name in vars(cls))


def _module_of(name: str) -> tuple[str, str] | None:
    """Split a dotted name into its longest prefix that is a module with source, and the rest."""
    cuts = [len(name), *(dot.start() for dot in re.finditer(r"\.", name.partition("[")[0]))]
    return next(
        ((name[:cut], name[cut:]) for cut in sorted(cuts, reverse=True) if _source(name[:cut]) is not None), None
    )


class CPython(Policy):
    """Keeps the names of the standard library and of installed packages."""

    def __init__(self, snapshot: Snapshot, token: Callable[[str], str], private: Sequence[str]) -> None:
        super().__init__(snapshot, token, private)
        own_roots = snapshot.roots.labels[(snapshot.roots.kinds == Root.USER) & snapshot.about.has_graph]
        self._users = {snapshot.labels[label].text.partition(".")[0] for label in set(own_roots.tolist())}

    def _is_public(self, name: str) -> bool:
        package = re.split(r"[./]", name)[0]
        if package in self._users or self.is_private(name.replace("/", ".")):
            return False
        if package in sys.stdlib_module_names:
            return True
        if package in _WELL_KNOWN or _source(package) is not None:
            self.kept_packages.add(package)
            return True
        return False

    def _dotted(self, name: str, is_compiled: bool) -> str:
        """Redact a dotted name. A type that is compiled has no source to check, and was not made on a user's behalf."""
        if not self._is_public(name) or _MADE_BY_CTYPES(name):
            return self.hide(name)
        found, (package, _, member) = _module_of(name), name.partition(".")
        if found is None and not is_compiled and package in sys.stdlib_module_names and member:
            return name if member in _members(package) else f"{package}.{self.hide(member)}"
        if (found is None or is_compiled) and all(map(str.isidentifier, name.split("."))):
            return name
        module, rest = found or name.partition(".")[::2]
        return module + "." * (found is None) + self.hide(rest, lambda word: word in _words(module) or word == "locals")

    def type_name(self, name: str, info: TypeInfo | None) -> str:
        if _IS_SYNTHETIC_TYPE(name) or name in _built_in()[0]:
            return name
        if match := re.fullmatch(r"(function|frame) \((.*)\)", name):  # as pympler names them
            return f"{match[1]} ({self.token(match[2])})"
        is_captured = self.snapshot.about.runtime == "cpython"
        if is_captured and info and info.origin == Origin.USER:
            return self.hide(name)
        is_compiled = bool(is_captured and info and (not info.traits & Trait.COLLECTED or info.traits & Trait.OPAQUE))
        if "." not in name:
            is_node = info is not None and info.space == "native" and info.origin == Origin.RUNTIME
            return name if is_node and re.fullmatch(r"\w+", name) else self.hide(name)
        is_in_c_module = name.rpartition(".")[0].rpartition(".")[2].startswith("_") or _module_of(name) is None
        return self._dotted(name, is_compiled and is_in_c_module)

    def root(self, text: str, kind: Root) -> str:
        return self.hide(text) if kind == Root.USER else self._dotted(text, False)

    def frame(self, frame: Frame) -> Frame:
        if _IS_PLAIN_PSEUDO_FILE(frame.file):
            is_own = frame.file.startswith("<") and not frame.file.startswith("<frozen")
            return frame._replace(function=self.hide(frame.function)) if is_own else frame
        path = place_of(frame.file)[0] if self.snapshot.about.runtime == "tracemalloc" else frame.file
        module = path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
        is_real = path.partition("/")[0] not in sys.stdlib_module_names or _source(module) is not None
        if frame.origin != Origin.USER and self._is_public(module) and path.endswith(".py") and is_real:
            return frame._replace(file=path)
        return super().frame(frame)

    def keeps_library(self, package: str) -> bool:
        return package.partition(".")[0] in self.kept_packages and not self.is_private(package)

    def keeps_attribute(self, word: str, owner: TypeInfo) -> bool:
        if word == "Out" and owner.name in ("dict", "module"):  # IPython's
            return True
        is_users = owner.origin == Origin.USER or ("." in owner.name and not self._is_public(owner.name))
        is_dunder = word.startswith("__") and word in _built_in()[1]
        if is_dunder or (_IS_CAPTURE_STEP(word) and (not is_users or word == "keys")):
            return True
        # On the user's own class, only the internal attributes of a base class can be a library's.
        if is_users and not word.startswith("_") and word != "spritedict":
            return False
        if owner.name in ("traceback", "method", "property") or (not is_users and "BaseException" in owner.bases):
            return word in _built_in()[1]
        modules = filter(None, (_module_of(name) for name in (owner.name, *owner.bases) if self._is_public(name)))
        return any(
            re.search(rf"(?:\.|[\"']){re.escape(word)}\b", _source(module) or "")
            for module, _ in modules
            if word in _words(module)
        )

    def keeps_variable(self, word: str, scope: str) -> bool:
        found = _module_of(scope)
        return word in _STEPS_OF_MODULES or bool(found and word in _words(found[0])) or word in _built_in()[1]


POLICY = CPython
