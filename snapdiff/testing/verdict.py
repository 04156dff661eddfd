"""Judges the snapshots of a repeated test, in a process of its own."""

from __future__ import annotations

import dataclasses
import json
import re
import sys
from itertools import takewhile
from pathlib import Path

from snapdiff.analysis.gate import fails, gated
from snapdiff.analysis.trend.snapshots import Thresholds
from snapdiff.config import find_config
from snapdiff.errors import SnapdiffError
from snapdiff.model.config import Config, Rule
from snapdiff.model.paths import StepKind
from snapdiff.model.report import Finding
from snapdiff.model.units import plural
from snapdiff.pipeline.diff import Options, diff_named
from snapdiff.render.text.layout import TextLayout
from snapdiff.render.text.report import finding_text

_BYTES_PER_RUN = 1000
_LEAST_NATIVE_BYTES = 128_000  # per interval
_SETS_FIXTURES_UP = "_pytest/fixtures.py"
_IS_TEST_MODULE = re.compile(r"test_\w*|\w+_test|tests?|conftest|fixtures").fullmatch
# A run in a new temporary folder adds an entry for that path to each of these.
_BY_PATH = tuple(
    Rule("the interpreter's table of paths", holder=holder)
    for holder in ("sys.path_importer_cache", "zipimport._zip_directory_cache", "linecache.cache", "importlib.metadata")
)
_WIDTH, _MOST_FINDINGS = 100, 5


def _is_in_tests(finding: Finding) -> bool:
    """Return whether the holder is a variable of a test module."""
    steps = finding._holder.steps if finding._holder else ()
    dotted = list(takewhile(lambda step: step.kind in (StepKind.ROOT, StepKind.ATTRIBUTE), steps))
    return any(_IS_TEST_MODULE(step.name) for step in dotted[:-1])


def _is_test_leak(finding: Finding) -> bool:
    """Return whether a finding counts as the test's leak.

    It must surely keep growing, and not be a record that fixtures keep in the tests' own modules.
    """
    if not finding.types:
        return finding._is_sure and finding.bytes_per_interval >= _LEAST_NATIVE_BYTES
    is_fixtures = any(frame.file.endswith(_SETS_FIXTURES_UP) for frame in finding._stack) and _is_in_tests(finding)
    return finding._is_sure and not is_fixtures


def _per_run(finding: Finding, runs: int) -> Finding:
    count = finding.count_per_interval and round(finding.count_per_interval / runs, 1)
    bytes_per_run = finding.bytes_per_interval // runs
    return dataclasses.replace(
        finding, bytes_per_interval=bytes_per_run, count_per_interval=count, bytes_per_second=None
    )


def _failure_text(folder: str, runs: int, project: Path, own_noise: list[Rule]) -> str | None:
    config = find_config(start=project)
    thresholds = Thresholds(runs, _BYTES_PER_RUN * runs, is_strict=True)
    report = diff_named(
        [folder], Options(thresholds, top=1, config=Config(noise=(*config.noise, *_BY_PATH, *own_noise)))
    )
    findings = [_per_run(finding, runs) for finding in report.findings if _is_test_leak(finding)]
    budget = config.budget._replace(bytes_per_hour=None, process_growth=None)
    report = gated(dataclasses.replace(report, findings=findings, gate=None), config._replace(budget=budget))
    if not fails(report):
        return None
    findings = [finding for finding in report.findings if finding.accepted is None]
    layout = TextLayout(_WIDTH)
    layout.line(f"{plural(len(findings), 'leak')}: {findings[0].title}")
    for number, finding in enumerate(findings[:_MOST_FINDINGS], 1):
        finding_text(layout, number, finding, is_gated=True, interval="run")
    return str(layout.text)


def main() -> None:
    """Print the failure message for a folder of snapshots as JSON, or null if the test does not leak."""
    folder, runs, project, noise = sys.argv[1:]
    try:
        print(json.dumps(_failure_text(folder, int(runs), Path(project), [Rule(*row) for row in json.loads(noise)])))
    except SnapdiffError as error:
        sys.exit(str(error))
