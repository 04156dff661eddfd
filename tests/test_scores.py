"""Whole programs with known answers: the benchmark beside the checkout, and the project's own cases."""

import json
import runpy
from argparse import Namespace
from pathlib import Path

import pytest
from programs import SHARED, leaks_in, python, require, slow

import snapdiff

CASES = sorted(path.parent for path in Path(__file__).with_name("cases").glob("*/truth.json"))
BENCHMARK = sorted(path.parent.name for path in SHARED.glob("leaks/*/truth.json"))
V8_SAMPLES = sorted(f"v8/{path.parent.name}" for path in SHARED.glob("samples/v8/*/expected.json"))
DRIVER = """
import case, snapdiff, sys
snapdiff.start()
case.setup()
for number in range(4):
    for _ in range(case.STEPS):
        case.step()
    snapdiff.capture(f"{sys.argv[1]}/{number}.snapdiff")
"""


@pytest.mark.skipif(not BENCHMARK, reason="needs ../shared")
@pytest.mark.parametrize("option", [(), ("--in-process",)], ids=["forked", "in-process"])
@pytest.mark.parametrize("name", BENCHMARK or ["none"])
def test_benchmark_case_is_wholly_right_as_a_series_and_as_a_pair(tmp_path, name, option):
    require("torch", "gymnasium", "pygfx", "pygame", "PIL")
    case = SHARED / "leaks" / name
    done = python(tmp_path, SHARED / "score.py", "leaks", case, "--keep", tmp_path, *option, check=False)
    assert done.stdout.endswith("1 of 1 wholly right\n"), done.stdout + done.stderr

    # What --pair grades, without running the program a second time.
    grade = runpy.run_path(str(SHARED / "score.py"))["grade_python"]
    report = snapdiff.diff(tmp_path / name / "1.snapdiff", tmp_path / name / "3.snapdiff").to_dict()
    assert grade(report, json.loads((case / "truth.json").read_text()), Namespace(pair=True, native=False)) == []


@pytest.mark.skipif(not BENCHMARK, reason="needs ../shared")
def test_benchmark_case_that_leaks_with_malloc_is_wholly_right_with_native_sites(tmp_path):
    require("memray")
    done = python(tmp_path, SHARED / "score.py", "leaks", SHARED / "leaks" / "status_bridge", "--native", check=False)
    assert done.stdout.endswith("1 of 1 wholly right\n"), done.stdout + done.stderr


@pytest.mark.skipif(not BENCHMARK, reason="needs ../shared")
@pytest.mark.parametrize(
    ("mode", "samples"),
    [("series", "unity"), ("series", "v8"), *(("totals", samples) for samples in ("unity", "torch", *V8_SAMPLES))],
)
def test_recorded_samples_are_wholly_right(tmp_path, mode, samples):
    done = python(tmp_path, SHARED / "score.py", mode, SHARED / "samples" / samples, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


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
