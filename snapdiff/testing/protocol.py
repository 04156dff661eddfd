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
from snapdiff.model.config import Rule
from snapdiff.testing import CHECKED, UNREPEATABLE
from snapdiff.testing.repetition import leaks_of

_FIXTURES = "fixtures"


class _FailedAgain(Exception):
    """A repeated run did not pass. The argument is the failure's text, or empty if the test was skipped."""


class _Repeater:
    def __init__(self, item: pytest.Function) -> None:
        self._item: Any = item

    def _wider_fixtures(self) -> list[Any]:
        """Return the fixtures with a scope wider than the test, which are those still set up between two runs."""
        finalizers = (entry for entries, _ in self._item.session._setupstate.stack.values() for entry in entries)
        fixtures = dict.fromkeys(filter(None, map(_fixture_of, finalizers)))
        return [fixture for fixture in fixtures if fixture.cached_result is not None]

    def run(self) -> None:
        """Run the test once more, and raise `_FailedAgain` unless it passes.

        What pytest records of the run is dropped, so that it is neither reported twice nor counted as a leak.
        """
        item = self._item
        records = [item._report_sections, item.user_properties, item.own_markers]
        records += [fixture._finalizers for fixture in self._wider_fixtures()]
        lengths = list(map(len, records))
        _forget_instance(item)
        with warnings.catch_warnings(record=True), _subtest_reports(item, are_logged=False) as subtests:
            reports = runtestprotocol(item, log=False, nextitem=item.parent)
        for position, (record, length) in enumerate(zip(records, lengths, strict=True)):
            # A wider fixture is told to finish each narrower one that used it, which has finished by now.
            record[length:] = [entry for entry in record[length:] if position > 2 and not _is_torn_down(entry)]
        if failed := next((report for report in (*reports, *subtests) if report.failed), None):
            raise _FailedAgain(failed.longreprtext)
        if not all(report.passed for report in reports):
            raise _FailedAgain("")

    @contextlib.contextmanager
    def fixtures_as_holders(self) -> Iterator[None]:
        """Put the values of the test's wider fixtures in a temporary module, so that they can be blamed.

        What only pytest holds is noise, but a server in a wider fixture can leak. A list or a mock there is left out.
        """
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


def _is_torn_down(finalizer: Any) -> bool:
    return (fixture := _fixture_of(finalizer)) is not None and fixture.cached_result is None


def _forget_instance(item: Any) -> None:
    """Drop the test class's instance, so that each run gets a new one, as each test does under pytest."""
    if (instance := vars(item).get("_instance")) is not None and getattr(item.obj, "__self__", None) is instance:
        del item._instance
        item._obj = None


@contextlib.contextmanager
def _subtest_reports(item: pytest.Item, are_logged: bool) -> Iterator[list[Any]]:
    """Collect the reports that subtests log by themselves, and let them reach the log only if `are_logged`."""
    relay: Any = item.config.hook.pytest_runtest_logreport
    original, reports = relay._hookexec, []

    def intercept(name: str, plugins: Any, arguments: Any, first_result: bool) -> Any:
        reports.append(arguments["report"])
        return original(name, plugins, arguments, first_result) if are_logged else []

    relay._hookexec = intercept
    try:
        yield reports
    finally:
        relay._hookexec = original


def _own_noise(item: pytest.Function) -> list[Rule]:
    """Return the noise rules for growth that the repetition itself causes.

    A logger that a test names after its temporary folder is new only because the test is repeated.
    """
    has_folder = not {"tmp_path", "tmpdir"}.isdisjoint(item.fixturenames)
    return [Rule("named after a folder", holder="manager.loggerDict", site=item.originalname)] * has_folder


def _check(item: pytest.Function, marker: pytest.Mark | None, report: Any) -> None:
    """Repeat a test that has passed, and turn its `report` into a failure if it leaks."""
    repeater, failure = _Repeater(item), None
    report.snapdiff = CHECKED
    try:
        options = {"warm_up": 1, **(marker.kwargs if marker else {})}
        if (marker and marker.args) or len(options) > 1 or type(options["warm_up"]) is not int:
            raise SnapdiffError("no_leaks takes only a number of runs, such as warm_up=10.")
        warm_up = max(options["warm_up"] - 1, 0)  # its real run was the first
        failure = leaks_of(
            repeater.run, warm_up, str(item.config.rootpath), _own_noise(item), repeater.fixtures_as_holders
        )
    except _FailedAgain as error:
        report.snapdiff = UNREPEATABLE
        failure = (
            f"It cannot be checked for leaks, since it fails when run again:\n\n{error}"
            if marker and str(error)
            else None
        )
    except SnapdiffError as error:
        failure = f"snapdiff: {error}"
    if failure is not None:
        call = pytest.CallInfo.from_call(lambda: pytest.fail(failure, pytrace=False), "call")
        report.outcome, report.longrepr = "failed", pytest.TestReport.from_item_and_call(item, call).longrepr


def run_and_check(item: pytest.Function, nextitem: pytest.Item | None, marker: pytest.Mark | None) -> None:
    """Run a test in place of pytest's own protocol, check it for leaks if it passes, and log its reports once."""
    item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
    # With its parent as the next item, only the test's own fixtures are torn down.
    with _subtest_reports(item, are_logged=True) as subtests:
        reports = runtestprotocol(item, log=False, nextitem=item.parent)  # type: ignore[arg-type]
    has_passed = len(reports) == 3 and all(report.passed and not hasattr(report, "wasxfail") for report in reports)
    if has_passed and not any(report.failed for report in subtests):
        _check(item, marker, reports[1])
    for report in reports[:-1]:
        item.ihook.pytest_runtest_logreport(report=report)
    item.ihook.pytest_runtest_logreport(report=_tear_down_the_rest(item, nextitem, reports[-1]))
    item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)


def _tear_down_the_rest(
    item: pytest.Function, nextitem: pytest.Item | None, own: pytest.TestReport
) -> pytest.TestReport:
    """Tear down the wider fixtures that the next item does not need, and return one report of both teardowns."""
    is_last = item.session.shouldfail or item.session.shouldstop
    capture: Any = item.config.pluginmanager.get_plugin("capturemanager")
    with capture.item_capture("teardown", item) if capture else contextlib.nullcontext():
        rest = pytest.CallInfo.from_call(
            lambda: item.session._setupstate.teardown_exact(None if is_last else nextitem),
            "teardown",
            reraise=(pytest.exit.Exception, KeyboardInterrupt),
        )
    if rest.excinfo is None:
        return own
    report: pytest.TestReport = item.ihook.pytest_runtest_makereport(item=item, call=rest)
    if own.failed:
        report.longrepr = f"{own.longreprtext}\n\n{report.longreprtext}"
    return report
