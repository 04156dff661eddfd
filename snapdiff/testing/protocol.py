"""Runs one pytest item many times, each with fresh fixtures, and reports it once.

pytest has no public way to run an item again, so this uses what pytest-rerunfailures uses.
"""

from __future__ import annotations

import contextlib
import sys
import warnings
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import pytest
from _pytest.runner import runtestprotocol

from snapdiff.errors import SnapdiffError
from snapdiff.model.rules import Rule
from snapdiff.testing.plugin import CHECKED, UNREPEATABLE
from snapdiff.testing.repetition import leaks_of

_FIXTURES = "fixtures"


class _FailedAgain(Exception):
    """Its argument is the failure."""


class _Repeater:
    def __init__(self, item: pytest.Function) -> None:
        self._item: Any = item

    def _wider_fixtures(self) -> list[Any]:
        """Those that are set up now, between two runs."""
        finalizers = (entry for entries, _ in self._item.session._setupstate.stack.values() for entry in entries)
        fixtures = dict.fromkeys(filter(None, map(_fixture_of, finalizers)))
        return [fixture for fixture in fixtures if fixture.cached_result is not None]

    def run(self) -> None:
        """What pytest records of a run is dropped, so that it is neither reported twice nor counted."""
        item = self._item
        records = [item._report_sections, item.user_properties, item.own_markers]
        records += [fixture._finalizers for fixture in self._wider_fixtures()]
        lengths = list(map(len, records))
        with warnings.catch_warnings(record=True), _unlogged(item):
            reports = runtestprotocol(item, log=False, nextitem=item.parent)
        for position, (record, length) in enumerate(zip(records, lengths, strict=True)):
            # A wider fixture is told to finish each narrower one that used it, which has finished by now.
            record[length:] = [entry for entry in record[length:] if position > 2 and not _is_spent(entry)]
        if failed := next((report for report in reports if not report.passed), None):
            raise _FailedAgain(failed.longreprtext)

    @contextlib.contextmanager
    def fixtures_as_holders(self) -> Iterator[None]:
        """What only pytest holds is noise. But a server in a wider fixture can leak, unlike a list or a mock there."""
        module = ModuleType(_FIXTURES)
        module.__file__ = str(self._item.path)
        for fixture in self._wider_fixtures():
            package = str(type(value := fixture.cached_result[0]).__module__).partition(".")[0]
            if fixture.argname in self._item.fixturenames and package not in (*sys.stdlib_module_names, "mock"):
                setattr(module, fixture.argname, value)
        sys.modules[key := f"snapdiff {_FIXTURES}"] = module
        try:
            yield
        finally:
            del sys.modules[key]


def _fixture_of(finalizer: Any) -> Any:
    owner = getattr(getattr(finalizer, "func", None), "__self__", None)
    return owner if isinstance(owner, pytest.FixtureDef) else None


def _is_spent(finalizer: Any) -> bool:
    return (fixture := _fixture_of(finalizer)) is not None and fixture.cached_result is None


@contextlib.contextmanager
def _unlogged(item: pytest.Item) -> Iterator[None]:
    """Subtests log their own reports. Until the block ends, only their failures are heard."""
    relay: Any = item.config.hook.pytest_runtest_logreport
    original = relay._hookexec

    def failures_only(name: str, plugins: Any, arguments: Any, first_result: bool) -> Any:
        return original(name, plugins, arguments, first_result) if arguments["report"].failed else []

    relay._hookexec = failures_only
    try:
        yield
    finally:
        relay._hookexec = original


def _own_noise(item: pytest.Function) -> list[Rule]:
    """A logger that a test names after its temporary folder is new only because the test is repeated."""
    has_folder = not {"tmp_path", "tmpdir"}.isdisjoint(item.fixturenames)
    return [Rule("named after a folder", holder="manager.loggerDict", site=item.originalname)] * has_folder


def _check(item: pytest.Function, marker: pytest.Mark | None, report: Any) -> None:
    repeater, failure = _Repeater(item), None
    report.snapdiff = CHECKED
    try:
        if marker and (marker.args or marker.kwargs.keys() - {"warm_up"}):
            raise SnapdiffError("no_leaks takes only warm_up=N.")
        warm_up = max(marker.kwargs.get("warm_up", 1) if marker else 1, 1) - 1  # its real run was the first
        failure = leaks_of(
            repeater.run, warm_up, str(item.config.rootpath), _own_noise(item), repeater.fixtures_as_holders
        )
    except _FailedAgain as error:
        report.snapdiff = UNREPEATABLE
        failure = f"It cannot be checked for leaks, since it fails when run again:\n\n{error}" if marker else None
    except SnapdiffError as error:
        failure = f"snapdiff: {error}"
    if failure is not None:
        call = pytest.CallInfo.from_call(lambda: pytest.fail(failure, pytrace=False), "call")
        report.outcome, report.longrepr = "failed", pytest.TestReport.from_item_and_call(item, call).longrepr


def run_and_check(item: pytest.Function, nextitem: pytest.Item | None, marker: pytest.Mark | None) -> None:
    item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
    # With its parent as the next item, only the test's own fixtures are torn down.
    reports = runtestprotocol(item, log=False, nextitem=item.parent)  # type: ignore[arg-type]
    if len(reports) == 3 and all(report.passed and not hasattr(report, "wasxfail") for report in reports):
        _check(item, marker, reports[1])
    for report in reports[:-1]:
        item.ihook.pytest_runtest_logreport(report=report)
    is_last = item.session.shouldfail or item.session.shouldstop
    rest = pytest.CallInfo.from_call(
        lambda: item.session._setupstate.teardown_exact(None if is_last else nextitem),
        "teardown",
        reraise=(pytest.exit.Exception, KeyboardInterrupt),
    )
    teardown = pytest.TestReport.from_item_and_call(item, rest) if rest.excinfo else reports[-1]
    item.ihook.pytest_runtest_logreport(report=teardown)
    item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
