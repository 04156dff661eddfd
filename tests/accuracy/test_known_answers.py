"""Whole programs with known answers: the benchmark beside the checkout, and the project's own cases."""

import json
import runpy
from argparse import Namespace
from pathlib import Path

import pytest

from tests.support.programs import SHARED, both_ways, leaks_in, python, require, slow

CASES = sorted(path.parent for path in Path(__file__).with_name("programs").glob("*/truth.json"))
BENCHMARK = sorted(path.parent.name for path in SHARED.glob("leaks/*/truth.json"))
V8_SAMPLES = sorted(path.parent.name for path in SHARED.glob("samples/v8/*/expected.json"))
needs_shared = pytest.mark.skipif(not BENCHMARK, reason="needs ../shared")
DRIVER = """
import case, snapdiff, sys
snapdiff.start()
case.setup()
for number in range(4):
    for _ in range(case.STEPS):
        case.step()
    snapdiff.capture(f"{sys.argv[1]}/{number}.snapdiff")
"""


@pytest.fixture
def score(cli):
    """score.py, with the commands run in this process: most of a short one's time is its start."""

    def report(*arguments):
        outcome = cli(*arguments, "--format", "json")
        assert outcome.status == 0, outcome.err
        return outcome.json

    scope = runpy.run_path(str(SHARED / "score.py"))["main"].__globals__
    scope["snapdiff"] = report
    return Namespace(**scope)


@needs_shared
@both_ways
@pytest.mark.parametrize("name", BENCHMARK or ["none"])
def test_benchmark_case_is_wholly_right_as_a_series_and_as_a_pair(tmp_path, score, name, fork):
    require("torch", "gymnasium", "pygfx", "pygame", "PIL")
    case = SHARED / "leaks" / name
    assert score.score_program(case, Namespace(native=False, in_process=not fork, keep=tmp_path, pair=False)) == []

    # What --pair grades, without running the program a second time.
    report = score.snapdiff("diff", tmp_path / name / "1.snapdiff", tmp_path / name / "3.snapdiff")
    truth = json.loads((case / "truth.json").read_text())
    assert score.grade_python(report, truth, Namespace(pair=True, native=False)) == []


@needs_shared
def test_benchmark_case_that_leaks_with_malloc_is_wholly_right_with_native_sites(tmp_path):
    require("memray")
    done = python(tmp_path, SHARED / "score.py", "leaks", SHARED / "leaks" / "status_bridge", "--native", check=False)
    assert done.stdout.endswith("1 of 1 wholly right\n"), done.stdout + done.stderr


@needs_shared
@pytest.mark.parametrize(
    ("mode", "samples"), [("series", "unity"), ("series", "v8"), ("totals", "unity"), ("totals", "torch")]
)
def test_recorded_samples_are_wholly_right(tmp_path, mode, samples):
    done = python(tmp_path, SHARED / "score.py", mode, SHARED / "samples" / samples, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


@needs_shared
@pytest.mark.parametrize("name", V8_SAMPLES or ["none"])
def test_v8_totals_and_retained_sizes_are_those_of_devtools(score, name):
    assert score.score_totals(SHARED / "samples" / "v8" / name, Namespace()) == []


@slow
@pytest.mark.parametrize("folder", CASES, ids=lambda folder: folder.name)
def test_own_case_matches_its_truth(tmp_path, folder):
    truth = json.loads((folder / "truth.json").read_text())
    require(*truth["requires"])
    python(folder, "-B", "-c", DRIVER, tmp_path)

    findings = leaks_in([tmp_path / f"{number}.snapdiff" for number in range(4)])

    assert len(findings) == len(truth["expected"])
    for finding, expected in zip(findings, truth["expected"], strict=True):
        assert finding.types[0].rpartition(".")[2] in expected["types"]
        assert any(name in holder for name in expected["holder"] for holder in (finding.holder, *finding.other_holders))
        assert finding.sites[0].split()[-1] in expected["site"]
        assert 0.5 <= finding.bytes_per_interval / expected["bytes_per_interval"] <= 2
