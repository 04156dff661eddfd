"""Whole programs with known answers. `programs/README.md` describes them."""

from collections import Counter

import pytest

from tests.support.grading import program_faults
from tests.support.known_programs import BENCHMARK, TRUTHS, TWINNED
from tests.support.programs import linux_only, slow

IN_A_PLAIN_CLONE = ("review_service", "status_bridge", "tile_server")  # two leaks, a native one and a control


def benchmark_runs():
    for name in BENCHMARK:
        platform = [linux_only] if name == "status_bridge" else []
        yield pytest.param(
            name, True, id=f"{name}-forked", marks=platform if name in IN_A_PLAIN_CLONE else [*platform, slow]
        )
        yield pytest.param(name, False, id=f"{name}-in-process", marks=[*platform, slow])


def graded_reports(cli, paths, truth):
    """Check the reports on the whole series and on its second and last snapshots, and return both."""
    series, pair = (cli("diff", *chosen, "--format", "json").json for chosen in (paths, paths[1::2]))
    assert program_faults(series, truth) == []
    assert program_faults(pair, truth, intervals=2) == []
    return series, pair


@pytest.mark.parametrize(("name", "fork"), list(benchmark_runs()))
def test_benchmark_case_is_wholly_right_as_a_series_and_as_a_pair(cli, recording, name, fork):
    graded_reports(cli, recording(name, fork), TRUTHS[name])


@slow
@pytest.mark.parametrize("name", TWINNED)
def test_own_case_matches_its_truth(cli, recording, name):
    reports = graded_reports(cli, recording(name, fork=True), TRUTHS[name])
    series, pair = (Counter((leak["kind"], leak["holder"]) for leak in report["findings"]) for report in reports)
    assert series == pair
