"""Mutated files never crash a parser, and compression bombs are refused within a cap on memory."""

import gzip
import zipfile

import pytest

from tests.stress import fuzzing
from tests.support.cuda_files import CUDA_START
from tests.support.heaps import Heap
from tests.support.programs import linux_only, python, slow
from tests.support.v8_files import V8_START

pytestmark = slow

CAPPED = """
import resource, sys
from snapdiff.cli.app import dispatch
resource.setrlimit(resource.RLIMIT_AS, (3 << 30, 3 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
for arguments in sys.argv[1:]:
    try:
        dispatch(arguments.split())
    except SystemExit as ending:
        print(ending.code)
"""


@pytest.mark.parametrize("parser", fuzzing.PARSERS)
def test_mutated_samples_are_read_or_refused(tmp_path, parser):
    outcomes, faults = fuzzing.fuzz(parser, 150, tmp_path)
    assert not faults and outcomes["read"] and outcomes["refused"], "\n".join(faults)


@linux_only
def test_bombs_are_refused_under_a_cap_on_memory_and_time(tmp_path):
    filler = gzip.compress(b" " * (1 << 24)) * 120  # 2 GB
    starts = {"v8": V8_START, "cuda": CUDA_START, "table": b"function 90\ndict 60\n", "log": b"0 1GB\n"}
    for name, start in starts.items():
        (tmp_path / name).write_bytes(gzip.compress(start) + filler)
    with zipfile.ZipFile(Heap().write(tmp_path / "zip"), "a", zipfile.ZIP_DEFLATED) as archive:
        for part in range(20):
            archive.writestr(f"ref_label/{part}", bytes(1 << 24))
    commands = [*(f"show {name}" for name in ("v8", "cuda", "table", "zip")), "trend log"]
    done = python(tmp_path, "-c", CAPPED, *commands)
    assert (done.stdout.split(), done.stderr.count("the limit")) == (["2"] * 5, 5), done.stderr
