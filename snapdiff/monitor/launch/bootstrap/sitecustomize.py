"""Python imports this at start-up, because `snapdiff run` puts its folder on PYTHONPATH.

It may be any Python, with nothing installed. So the package is loaded from where this file is, and `sys.path` is left
as the program would have had it.
"""

import importlib.machinery
import importlib.util
import os
import sys

_HELPERS = ("from multiprocessing.resource_tracker import",)  # Python's own, which have nothing to leak


def _load(name: str, folders: "list[str]") -> None:
    spec = importlib.machinery.PathFinder.find_spec(name, folders)
    if spec is not None and spec.loader is not None:
        sys.modules[name] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


def _is_subinterpreter() -> bool:
    """Only the main interpreter may call this function of signals. At start-up, the call changes nothing."""
    signals = importlib.import_module("_signal")
    try:
        signals.set_wakeup_fd(signals.set_wakeup_fd(-1))
    except ValueError:
        return True
    return False


def _begin() -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != here]
    try:
        if "SNAPDIFF_RUN" not in os.environ:
            return
        if sys.implementation.name != "cpython" or sys.hexversion < 0x030A0000:
            sys.stderr.write("snapdiff: no snapshots are taken, because that needs CPython 3.10 or newer.\n")
            return
        if _is_subinterpreter() or any(helper in " ".join(sys.orig_argv[1:]) for helper in _HELPERS):
            return
        _load("snapdiff", [here.rpartition(os.path.join(os.sep, "snapdiff", ""))[0] + os.sep])
        entry = importlib.import_module("snapdiff.package_layout").ENTRY_MODULE
        importlib.import_module("snapdiff." + entry).start_under_run()
    finally:
        _load("sitecustomize", sys.path)  # the one that this file hides


_begin()
