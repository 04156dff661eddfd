"""Diff heap snapshots to learn what leaks, who holds it, which line made it and how to fix it.

The names in `__all__` are the whole public API. Each is imported when first used, so that a measured program loads
nothing outside the standard library. PYTEST_DONT_REWRITE: pytest may load its plugin after this is imported.
"""

from __future__ import annotations

__version__ = "0.1.0"

TYPE_CHECKING = False  # importing `typing` would take longer than importing this package
if TYPE_CHECKING:
    from snapdiff.api import diff, load
    from snapdiff.errors import SnapdiffError
    from snapdiff.inprocess.capture import capture
    from snapdiff.inprocess.libraries.registry import register
    from snapdiff.inprocess.sites.tracing import start, stop
    from snapdiff.interactive.inspection import inspect
    from snapdiff.interactive.tracker import track
    from snapdiff.model.report import Finding
    from snapdiff.report import Report
    from snapdiff.testing.assertion import assert_no_leaks

__all__ = [
    "Finding",
    "Report",
    "SnapdiffError",
    "assert_no_leaks",
    "capture",
    "diff",
    "inspect",
    "load",
    "register",
    "start",
    "stop",
    "track",
]

_MODULES = {
    "Finding": "model.report",
    "Report": "report",
    "SnapdiffError": "errors",
    "assert_no_leaks": "testing.assertion",
    "capture": "inprocess.capture",
    "diff": "api",
    "inspect": "interactive.inspection",
    "load": "api",
    "register": "inprocess.libraries.registry",
    "start": "inprocess.sites.tracing",
    "stop": "inprocess.sites.tracing",
    "track": "interactive.tracker",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'snapdiff' has no attribute {name!r}")
    if name == "start":
        __import__("snapdiff.inprocess.capture")  # now, so that no snapshot shows its import as growth
    value = globals()[name] = getattr(__import__(f"snapdiff.{_MODULES[name]}", fromlist=[name]), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
