"""The C library does the program no harm. The programs are in hazards.py."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.programs import OTHER_PYTHONS, ROOT, linux_only, needs_library, python, run, skip_unless, slow

pytestmark = [linux_only, needs_library]
PROGRAM = Path(__file__).with_name("hazards.py")
every_hazard = pytest.mark.parametrize(
    "hazard",
    ["threads", "fork", "subinterpreters", "signals", "exit_", "failing_allocation", "other_profiler", "deep_nesting"],
)


@every_hazard
@pytest.mark.parametrize("interpreter", [sys.executable, *(pytest.param(path, marks=slow) for path in OTHER_PYTHONS)])
def test_program_is_unharmed(tmp_path, interpreter, hazard):
    assert python(tmp_path, PROGRAM, hazard, interpreter=interpreter).stdout == "unharmed\n"


@pytest.fixture(scope="module")
def sanitized(tmp_path_factory):
    """The environment for a copy of the package that is built with AddressSanitizer and UBSan."""
    skip_unless(shutil.which("gcc"), "gcc")
    folder = tmp_path_factory.mktemp("sanitized")
    shutil.copytree(ROOT / "snapdiff", folder / "snapdiff", ignore=shutil.ignore_patterns("__pycache__", "core-*"))
    shutil.copy(ROOT / "hatch_build.py", folder)
    flags = ("-Werror", "-g", "-fsanitize=address,undefined", "-fno-sanitize-recover=all")
    python(folder, "-c", f"import hatch_build; hatch_build.build_in_place(*{flags})", env={"CC": "gcc"})
    runtime = subprocess.check_output(["gcc", "-print-file-name=libasan.so"], text=True).strip()
    # With plain malloc beneath Python, the sanitizer knows the bounds and the life of every object.
    environment = {"PYTHONPATH": str(folder), "LD_PRELOAD": runtime, "PYTHONMALLOC": "malloc"}
    environment["ASAN_OPTIONS"] = "detect_leaks=0:allocator_may_return_null=1"
    assert (
        run(folder, "from snapdiff.inprocess.native.library import why_missing as why; print(why)", env=environment)
        == "\n"
    )
    return environment


@slow
@every_hazard
def test_sanitizers_find_no_fault(tmp_path, sanitized, hazard):
    assert python(tmp_path, PROGRAM, hazard, env=sanitized).stdout == "unharmed\n"


@slow
def test_sanitizers_find_no_fault_in_the_walk_of_a_generated_heap(tmp_path, sanitized):
    assert python(tmp_path, PROGRAM.with_name("generated_heap.py"), 2, env=sanitized).stdout


def test_program_goes_on_when_the_library_can_map_no_more_memory(tmp_path):
    source = """
    import resource, snapdiff
    from snapdiff.inprocess.sites import sampler, tracing
    snapdiff.capture("0.snapdiff", fork=False)
    spare = [bytes(50) for _ in range(400_000)]
    del spare[::2]  # so that Python has room of its own
    kept = [None] * 100_000
    tracing.set_mode(sampler.EXACT)
    used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + 500_000, -1))
    for n in range(100_000):
        kept[n] = bytes(50)
    try:
        snapdiff.capture("1.snapdiff", fork=False)
    except snapdiff.SnapdiffError:
        print("refused")
    resource.setrlimit(resource.RLIMIT_AS, (-1, -1))
    snapdiff.capture("2.snapdiff", fork=False)
    """
    assert run(tmp_path, source) == "refused\n"
    assert sorted(path.name for path in tmp_path.glob("*.snapdiff*")) == ["0.snapdiff", "2.snapdiff"]
