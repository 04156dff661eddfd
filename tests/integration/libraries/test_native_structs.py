"""The native struct behind each small tensor or surface belongs to that object, and is no leak of the library's."""

import textwrap

import psutil
import pytest

import snapdiff
from tests.support.programs import SERIES, line_of, linux_only, needs_library, record, require, run, slow

pytestmark = [slow, linux_only, needs_library]

LIMIT, PER_INTERVAL = 100_000, 3000
MAKERS = {
    "torch": "torch.randn(16)",
    "torch view": "torch.zeros(2).unsqueeze(0)",
    "pygame": "pygame.Surface((8, 8))",
    "jax.numpy": "jax.numpy.zeros(4) + n",
    "tensorflow": "tensorflow.constant([1.0, n])",
}


def program(name, limit=LIMIT, more="pass"):
    require((module := name.split()[0]).partition(".")[0])
    return f"""
    import collections, ctypes, {module}
    memory, malloc = collections.deque(maxlen={limit}), ctypes.CDLL(None).malloc
    def step(n):
        for _ in range({PER_INTERVAL // 100}):
            memory.append({MAKERS[name]})
            {more}
    """


@pytest.mark.parametrize("name", MAKERS)
def test_replay_memory_of_small_objects_is_no_leak_and_its_size_has_their_structs(tmp_path, name):
    report = snapdiff.diff(*record(tmp_path, program(name)))
    (memory,) = (found for found in report.bounded if found.kind == "declared-bound")
    assert report.verdict == "no-leak" and not any("outside the heap" in note for note in report.notes)
    assert memory.bound_bytes / LIMIT > memory.bytes_per_interval / PER_INTERVAL + 200


def test_leak_of_small_tensors_is_one_finding_with_their_structs(tmp_path):
    (leak,) = snapdiff.diff(*record(tmp_path, program("torch", None))).findings
    assert (leak.holder, leak.library) == ("__main__.memory[*]", None)
    assert 200 < leak.estimated_bytes_per_interval / PER_INTERVAL < 500


def test_native_leak_on_another_line_is_still_found(tmp_path):
    source = program("torch", more="malloc(150)")
    (leak,) = snapdiff.diff(*record(tmp_path, source)).findings
    assert (leak.kind, leak.library, len(leak.sites)) == ("native", None, 1)
    assert leak.sites[0].endswith(line_of(source, "malloc(150)"))


def test_without_lines_a_native_leak_beyond_the_structs_is_still_found(tmp_path):
    source = program("torch", more="malloc(1000)")
    run(tmp_path, textwrap.dedent(source) + SERIES.format(snapshots=4, steps=100, fork=True).replace(".start(5)", ""))
    assert [found.kind for found in snapdiff.diff(tmp_path).findings] == ["native"]


def test_size_of_a_bounded_pool_has_the_native_memory_of_its_opaque_objects(tmp_path):
    source = """
    import collections, zlib
    pool = collections.deque(maxlen=1000)
    def step(n):
        pool.append(zlib.compressobj())
    """
    (pool,) = (found for found in snapdiff.diff(*record(tmp_path, source)).bounded if found.kind == "declared-bound")
    assert 200_000 < pool.bound_bytes / 1000 < 350_000  # zlib's manual gives 256 KiB for each


def test_pool_whose_native_memory_would_not_fit_the_machine_is_a_leak(tmp_path):
    source = """
    import collections, psutil, zlib
    pool = collections.deque(maxlen=psutil.virtual_memory().total // 10_000)
    def step(n):
        pool.append(zlib.compressobj())
    """
    (leak,) = snapdiff.diff(*record(tmp_path, source)).findings
    assert leak.holder == "__main__.pool[*]" and leak.bound_bytes > 20 * psutil.virtual_memory().total
    assert any("more than the machine has" in detail for detail in leak.details)


def test_native_growth_on_another_line_than_a_pool_of_opaque_objects_is_a_suspect(tmp_path):
    source = """
    import collections, ctypes, hashlib
    pool, malloc = collections.deque(maxlen=10_000), ctypes.CDLL(None).malloc
    def step(n):
        pool.append(hashlib.sha256())
        malloc(100_000)
    """
    report = snapdiff.diff(*record(tmp_path, source))
    (found,), (pool,) = report.findings, report.bounded
    assert (report.verdict, found.kind) == ("suspect", "native") and pool.bound_bytes < 10_000 * 1000
    assert found.sites[0].endswith(line_of(source, "malloc(100_000)"))


@pytest.mark.parametrize("limit", [LIMIT, None])
def test_unpickled_arrays_each_have_a_dtype_that_is_neither_lost_nor_native(tmp_path, limit):
    source = f"""
    import collections, numpy, pickle
    memory, sent = collections.deque(maxlen={limit}), pickle.dumps(numpy.zeros(4))
    def step(n):
        memory.extend(pickle.loads(sent) for _ in range(100))
    """
    report = snapdiff.diff(*record(tmp_path, source))
    assert [(leak.holder, leak.estimated_bytes_per_interval) for leak in report.findings] == (
        [] if limit else [("__main__.memory[*]", 0)]
    )
