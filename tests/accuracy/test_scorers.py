"""A second opinion from the scorers in the folder `shared` beside the checkout. Without that folder these skip."""

import json
import runpy
import shutil
from argparse import Namespace

import pytest

from tests.support.known_programs import PROGRAMS
from tests.support.programs import SHARED, both_ways, python, require, skip_unless, slow

BENCHMARK = sorted(path.parent.name for path in SHARED.glob("leaks/*/truth.json"))
V8_SAMPLES = sorted(path.parent.name for path in SHARED.glob("samples/v8/*/expected.json"))
pytestmark = [slow, pytest.mark.skipif(not BENCHMARK, reason="needs ../shared")]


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


@both_ways
@pytest.mark.parametrize("name", BENCHMARK or ["none"])
def test_scorer_finds_the_benchmark_case_wholly_right(score, recording, name, fork):
    original = SHARED / "leaks" / name
    assert (PROGRAMS / name / "case.py").read_text() == (original / "case.py").read_text(), "the copy is out of date"
    truth, paths = json.loads((original / "truth.json").read_text()), recording(name, fork)
    for chosen in (paths, paths[1::2]):
        options = Namespace(pair=len(chosen) == 2, native=False)
        assert score.grade_python(score.snapdiff("diff", *chosen), truth, options) == []


def test_benchmark_case_that_leaks_with_malloc_is_wholly_right_with_native_sites(tmp_path):
    """Here the scorer runs as a command, and so does each `snapdiff` that it calls."""
    require("memray")
    done = python(tmp_path, SHARED / "score.py", "leaks", SHARED / "leaks" / "status_bridge", "--native", check=False)
    assert done.stdout.endswith("1 of 1 wholly right\n"), done.stdout + done.stderr


@pytest.mark.parametrize(
    ("mode", "samples"), [("series", "unity"), ("series", "v8"), ("totals", "unity"), ("totals", "torch")]
)
def test_recorded_samples_are_wholly_right(score, mode, samples):
    folders = score.find_cases(mode, [SHARED / "samples" / samples])
    faults = {folder.name: score.SCORERS[mode](folder, Namespace()) for folder in folders}
    assert faults and not any(faults.values()), faults


@pytest.mark.parametrize("name", V8_SAMPLES or ["none"])
def test_v8_totals_and_retained_sizes_are_those_of_devtools(score, name):
    assert score.score_totals(SHARED / "samples" / "v8" / name, Namespace()) == []


@pytest.mark.parametrize("seed", ["1", "2"])
def test_trend_scorer_passes(tmp_path, seed):
    done = python(tmp_path, SHARED / "score_trends.py", "--seed", seed, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(
    "case", ["python/backup_packer", "python/header_proxy", "node/tide-poller", "node/tide-poller-fixed"]
)
def test_release_scorer_finds_the_case_right(tmp_path, case):
    """Each case installs a real library, so these few stand for the rest."""
    skip_unless(shutil.which("npm"), "npm")
    done = python(tmp_path, SHARED / "score_releases.py", SHARED / "releases" / case, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("case", ["filter_poles", "raw_fragments", "serial_gauge", "tagged_enemies", "order-schemas"])
def test_release_scorer_finds_our_own_case_right(tmp_path, case):
    skip_unless(shutil.which("npm"), "npm")
    done = python(tmp_path, SHARED / "score_releases.py", PROGRAMS.with_name("releases") / case, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
