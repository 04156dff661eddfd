"""The C library builds without warnings for every system, and the package installs with or without it."""

import runpy
import sys
import zipfile

import pytest

from tests.support.programs import ROOT, linux_only, python, require, slow

pytestmark = slow
TARGETS = {
    "x86_64-linux-gnu.2.17": "linux",
    "aarch64-linux-musl": "linux",
    "x86_64-windows-gnu": "win32",
    "aarch64-macos.11.0": "darwin",
}


@pytest.mark.parametrize("target", TARGETS)
def test_zig_builds_it_with_warnings_as_errors(tmp_path, target):
    require("ziglang")
    build = runpy.run_path(str(ROOT / "hatch_build.py"))
    build["compile_library"]([*build["ZIG"], "-target", target], tmp_path / "core", "-Werror", system=TARGETS[target])
    assert b"walk_begin" in (tmp_path / "core").read_bytes()


@linux_only
def test_wheel_that_is_built_from_the_sources_without_a_system_compiler_has_a_library_that_loads(tmp_path):
    require("build")
    python(tmp_path, "-m", "build", "--outdir", ".", ROOT, env={"CC": "no-such-compiler", "PYTHONPATH": ""})
    (wheel,) = tmp_path.glob("*-py3-none-linux_*.whl")
    zipfile.ZipFile(wheel).extractall(tmp_path / "installed")
    check = "from snapdiff.inprocess.native import library; print(library.core is not None, library.__file__)"
    printed = python(tmp_path, "-S", "-c", check, interpreter=sys.executable, env={"PYTHONPATH": "installed"}).stdout
    assert printed.startswith(f"True {tmp_path / 'installed'}")
