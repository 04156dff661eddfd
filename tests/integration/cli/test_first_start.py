"""The first use of a kernel, where its compiled form is hard to keep."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support.programs import HANG_S, ROOT, linux_only, slow

USE = """
import numpy
from snapdiff.graph import compile_status, hashing
print(hashing.factorize(numpy.array([7, 9, 7]))[0].tolist(), compile_status.has_compiled.is_set())
"""


@slow
@linux_only
@pytest.mark.parametrize("has_user_cache", [True, False])
def test_several_start_at_once_from_a_package_that_cannot_be_written(tmp_path, has_user_cache):
    package = shutil.copytree(ROOT / "snapdiff", tmp_path / "snapdiff", ignore=shutil.ignore_patterns("__pycache__"))
    (package / "graph" / "__pycache__").touch()  # a file in the folder's place stops root as well
    if not has_user_cache:
        (tmp_path / "cache").touch()
    env = {**os.environ, "XDG_CACHE_HOME": str(tmp_path / "cache"), "NUMBA_CACHE_DIR": ""}

    def outputs(count):
        options = {"cwd": tmp_path, "env": env, "stdout": subprocess.PIPE, "text": True}
        started = [subprocess.Popen([sys.executable, "-c", USE], **options) for _ in range(count)]
        return [process.communicate(timeout=HANG_S)[0].strip() for process in started]

    assert [output.rpartition(" ")[0] for output in outputs(3)] == ["[0, 1, 0]"] * 3
    assert outputs(1) == [f"[0, 1, 0] {not has_user_cache}"]


@slow
def test_cached_kernel_runs_without_numba_compiling_its_runtime(tmp_path):
    use = f"{USE}from numba.core.runtime import rtsys; print(rtsys._init)"
    options = {"cwd": ROOT, "env": {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path)}, "text": True, "timeout": HANG_S}
    outputs = [subprocess.check_output([sys.executable, "-c", use], **options) for _ in range(2)]
    assert outputs == ["[0, 1, 0] True\nTrue\n", "[0, 1, 0] False\nFalse\n"]
