"""snapdiff's probe, as one file that needs nothing but CPython 3.10 or newer.

Import it at the start of the program, or save it as sitecustomize.py in a folder on PYTHONPATH. It does nothing unless
the environment variable SNAPDIFF_PROBE names a folder. Then, each time a file named `trigger` appears there, every
process writes one snapshot beside it and the trigger goes. Copy the folder anywhere, and run `snapdiff diff` on it.
"""

import importlib.machinery
import importlib.util
import os
import sys

_PACKAGE = "_snapdiff_probe"  # the program may have a snapdiff of its own
_SOURCES: "dict[str, str]" = {}


def load_scheduler() -> object:
    """Import the modules that are packed in this file, and return the one that starts the scheduler."""
    if sys.implementation.name != "cpython" or sys.hexversion < 0x030A0000:
        raise RuntimeError("taking snapshots needs CPython 3.10 or newer")
    paths = {".".join([_PACKAGE, *path[:-3].split("/")]).replace(".__init__", ""): path for path in _SOURCES}

    class Importer:
        def find_spec(self, name: str, *_: object) -> "importlib.machinery.ModuleSpec | None":
            if name not in paths:
                return None
            return importlib.machinery.ModuleSpec(name, self, is_package=paths[name].endswith("__init__.py"))  # type: ignore[arg-type]

        def create_module(self, spec: object) -> None:
            return None

        def exec_module(self, module: object) -> None:
            scope = vars(module)
            path = paths[scope["__name__"]]
            scope["__file__"] = os.path.join(os.path.abspath(__file__), *path.split("/"))
            exec(compile(_SOURCES[path], scope["__file__"], "exec"), scope)

    importer = Importer()
    sys.meta_path.append(importer)
    try:
        entry = importlib.import_module(_PACKAGE + ".package_layout").ENTRY_MODULE
        return importlib.import_module(f"{_PACKAGE}.{entry}")
    finally:
        sys.meta_path.remove(importer)


def _begin() -> None:
    if os.environ.get("SNAPDIFF_PROBE") and __name__ != "<attached>":
        try:
            vars(load_scheduler())["start_exported"]()
        except Exception as error:
            print("snapdiff: the probe is off:", error, file=sys.stderr)
    if __name__ == "sitecustomize":  # run the one that this file hides
        here = os.path.dirname(os.path.abspath(__file__))
        spec = importlib.machinery.PathFinder.find_spec(__name__, [p for p in sys.path if os.path.abspath(p) != here])
        if spec is not None and spec.loader is not None:
            sys.modules[__name__] = module = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)


_begin()
