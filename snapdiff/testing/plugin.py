"""The pytest plugin. It is loaded in every run of pytest, so it imports nothing until a test is to be checked."""

from __future__ import annotations

from collections import Counter
from typing import Any

import pytest

from snapdiff.testing import CHECKED, UNREPEATABLE


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("snapdiff").addoption(
        "--snapdiff", action="store_true", help="Run each test several times, and fail those that leak."
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "no_leaks(warm_up=1): run the test several times, and fail it if it leaks.")
    config.addinivalue_line("markers", "may_leak(reason): never check this test for leaks.")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol(item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
    marker = item.get_closest_marker("no_leaks")
    if not (marker or item.config.option.snapdiff) or item.get_closest_marker("may_leak"):
        return None
    if not isinstance(item, pytest.Function):  # a doctest clears its own globals
        return None
    from snapdiff.testing.protocol import run_and_check

    run_and_check(item, nextitem, marker)
    return True


def pytest_terminal_summary(terminalreporter: Any) -> None:
    reports = (report for reports in terminalreporter.stats.values() for report in reports)
    outcomes = {report.nodeid: report.snapdiff for report in reports if hasattr(report, "snapdiff")}
    if outcomes:
        counts = Counter(outcomes.values())
        terminalreporter.write_line(f"snapdiff: {counts[CHECKED]} checked for leaks")
        if unrepeatable := [name for name, outcome in outcomes.items() if outcome == UNREPEATABLE]:
            terminalreporter.write_line(f"snapdiff: {len(unrepeatable)} not checked, since they fail when run again:")
            for name in unrepeatable[: None if terminalreporter.verbosity > 0 else 10]:
                terminalreporter.write_line(f"  {name}")
