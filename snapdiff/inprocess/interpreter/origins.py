"""Tells the user's code from libraries, the standard library and profilers, and shortens paths."""

from __future__ import annotations

import _imp
import contextlib
import os
import sys
from types import ModuleType
from typing import Any, NamedTuple

from snapdiff.inprocess.interpreter import classes
from snapdiff.inprocess.interpreter.distributions import Distributions
from snapdiff.package_layout import PACKAGE_FOLDER, is_test_runner_code
from snapdiff.storage.schema import OWN_EXTENSION, PICKLED_CODE, Origin

_STANDARD_TOOLS = {
    "tracemalloc": "tracemalloc",
    "_tracemalloc": "tracemalloc",
    "cProfile": "cProfile",
    "_lsprof": "cProfile",
    "profile": "cProfile",
    "pstats": "cProfile",
    "pdb": "debugger",
    "bdb": "debugger",
    "trace": "coverage",
}
_INSTALLED_TOOLS = {
    **{name: name for name in ("pympler", "objgraph", "guppy", "memray", "memory_profiler", "snapdiff")},
    **{name: name for name in ("coverage", "line_profiler", "pyinstrument", "yappi")},
    **dict.fromkeys(("_pytest", "pytest", "pluggy", "xdist", "execnet", "pytest_asyncio", "pytest_cov"), "pytest"),
    **dict.fromkeys(("debugpy", "ipdb", "pudb"), "debugger"),
}
# These tools run the program, so their frames lie beneath the program's own.
HOSTS = frozenset(
    ("cProfile", "debugger", "coverage", "line_profiler", "memory_profiler", "memray", "pyinstrument", "pytest")
)
_EXTENSION_SUFFIXES = tuple(suffix for suffix in _imp.extension_suffixes() if suffix != ".so")  # any C library has that
_PACKAGE_FOLDERS = ("site-packages", "dist-packages")
_USERS_CODE = ("<stdin", "<ipython-input", "<python-input", "<console", PICKLED_CODE)

module_namespace = classes.getter(ModuleType, "__dict__")


class Source(NamedTuple):
    """A file's or module's short path, whose code it is, and the profiling tool that it is part of, if any."""

    path: str
    origin: Origin
    tool: str = ""


def loaded_module(name: str) -> dict[str, Any]:
    """Return the globals of a module that the program has imported, or an empty dict. This imports nothing."""
    module = sys.modules.get(name)
    return module_namespace(module) or {} if classes.derives(type(module), ModuleType) else {}


def _inside(path: str, folder: str) -> str | None:
    prefix = os.path.join(folder, "")
    return (
        path[len(prefix) :].replace(os.sep, "/")
        if os.path.normcase(path).startswith(os.path.normcase(prefix))
        else None
    )


def _tool_or(path: str, tools: dict[str, str], otherwise: Origin) -> Source:
    tool = tools.get(path.partition("/")[0].partition(".")[0], "")
    return Source(path, Origin.PROFILER if tool else otherwise, tool)


def _notebook_cells() -> dict[str, int]:
    """Return the number of the cell behind each file name that IPython has made up. This runs none of its code."""
    with contextlib.suppress(KeyError, TypeError, AttributeError):
        found = type.__getattribute__(loaded_module("IPython.core.interactiveshell")["InteractiveShell"], "_instance")
        for name in ("compile", "_filename_map"):
            found = object.__getattribute__(found, "__dict__")[name]
        return dict.copy(found)
    return {}


class Origins:
    """Classifies files and modules as the user's, a library's, the runtime's or a profiler's."""

    def __init__(self) -> None:
        self._standard_folders = [os.path.dirname(os.__file__), os.path.join(sys.base_prefix, "DLLs")]
        self._user_folders: list[str] = []
        with contextlib.suppress(OSError):  # the working directory may have been deleted
            import_roots = [os.path.abspath(entry) for entry in sys.path if type(entry) is str]
            folders = [os.getcwd(), *sorted(import_roots, key=len, reverse=True)]
            self._user_folders = [folder for folder in folders if os.path.dirname(folder) != folder]
        self._files: dict[str, Source] = {}
        self._distributions, self._cells = Distributions(), _notebook_cells()

    def is_users_file(self, filename: str) -> bool:
        return self.of_file(filename).origin == Origin.USER

    def of_file(self, filename: str) -> Source:
        filename = str.__str__(filename)
        if filename not in self._files:
            self._files[filename] = self._classify(filename)
        return self._files[filename]

    def of_globals(self, scope: dict[str, Any], name: str) -> Source:
        """Return the source of the module `name`, whose globals are `scope`."""
        filename = dict.get(scope, "__file__")
        if type(filename) is str:
            return self.of_file(filename)
        package = name.partition(".")[0]
        if package in sys.stdlib_module_names:
            return _tool_or(name, _STANDARD_TOOLS, Origin.RUNTIME)
        if package != name:
            return self.of_module(package)
        return Source(name, Origin.USER if name == "__main__" else Origin.LIBRARY)

    def of_module(self, name: str) -> Source:
        if (
            name == "__main__"
        ):  # under `python -m cProfile`, that module is the tool's, but its classes are the script's
            return Source(name, Origin.USER)
        return self.of_globals(loaded_module(name), name)

    def of_shared_library(self, path: str) -> str:
        """Return the path of a shared library within the folder that it was installed into, or else its name."""
        source = self.of_file(path)
        return source.path if source.origin == Origin.LIBRARY else os.path.basename(path)

    def libraries(self) -> dict[str, object]:
        """Return the libraries of the files that were classified so far, as entries for a snapshot's header."""
        found, compiled = {}, set()
        for filename, (path, origin, _) in self._files.items():
            if origin == Origin.LIBRARY:
                module, library = self._distributions.library_of(self._absolute(filename)[: -len(path) - 1], path)
                found[module] = module, library.name, library.version
                if path.endswith((".so", ".pyd")):
                    compiled.add(library.name)
            elif origin == Origin.USER and path.endswith(_EXTENSION_SUFFIXES):
                compiled.add(OWN_EXTENSION)
        return {"libraries": list(found.values()), "compiled_libraries": sorted(compiled)}

    def _absolute(self, filename: str) -> str:
        return os.path.abspath(filename) if self._user_folders else filename

    def _classify(self, filename: str) -> Source:
        if type(cell := self._cells.get(filename)) is int:
            return Source(f"Cell In[{cell}]", Origin.USER)
        if filename.startswith("<"):
            # Besides `python -c`, "<string>" is the generated code of dataclasses and named tuples.
            origin = Origin.USER if filename.startswith(_USERS_CODE) else Origin.RUNTIME
            return Source(classes.without_folders(filename), origin)
        path = self._absolute(filename)
        parts = path.split(os.sep)
        if own := _inside(path, PACKAGE_FOLDER):
            return Source(f"snapdiff/{own}", Origin.PROFILER, "pytest" if is_test_runner_code(own) else "snapdiff")
        if any(part.startswith(("_pydev", "pydevd")) for part in parts):  # IDEs keep it outside site-packages
            return Source(parts[-1], Origin.PROFILER, "debugger")
        for depth in reversed(range(len(parts))):
            if parts[depth] in _PACKAGE_FOLDERS:
                return _tool_or("/".join(parts[depth + 1 :]), _INSTALLED_TOOLS, Origin.LIBRARY)
        for folder in self._standard_folders:
            if relative := _inside(path, folder):
                return _tool_or(relative, _STANDARD_TOOLS, Origin.RUNTIME)
        if sys.prefix != sys.base_prefix and os.path.dirname(path) == os.path.dirname(sys.executable):
            return Source(parts[-1], Origin.RUNTIME)  # a launcher that pip has written, such as gunicorn's
        if relative := self._distributions.installed_path(path):  # as by pip install --target
            return _tool_or(relative, _INSTALLED_TOOLS, Origin.LIBRARY)
        relatives = (_inside(path, folder) for folder in self._user_folders)
        return Source(next(filter(None, relatives), parts[-1]), Origin.USER)
