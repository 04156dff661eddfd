"""The ways in which real programs grow outside their heap, each beside a twin that does not."""

import subprocess
import sys

import pytest

import snapdiff
from tests.support.programs import line_of, linux_only, record, require, run, slow

pytestmark = linux_only


def kinds(report):
    outside = ("native", "paging-in", "copy-on-write", "shared-memory", "fragmentation", "file-pages")
    return [f.kind for f in report.findings], [f.kind for f in report.bounded if f.kind in outside]


REPLAY = """
import numpy as np
class Agent:
    def __init__(self):
        self.observations = np.zeros(({rows}, 1 << 16), np.uint8)
agent = Agent()
def step(n):
    agent.observations[{row}] = 1
"""


@slow
def test_preallocated_buffer_that_is_filling_is_no_leak_and_its_full_size_is_given(tmp_path):
    report = snapdiff.diff(*record(tmp_path, REPLAY.format(rows=4000, row="n")))
    assert kinds(report) == ([], ["paging-in"])
    (buffer,) = [entry for entry in report.bounded if entry.kind == "paging-in"]
    assert (buffer.holder, buffer.bound_bytes) == ("__main__.agent.observations", pytest.approx(4000 << 16, rel=1e-3))
    assert buffer.bytes_per_interval == pytest.approx(100 << 16, rel=0.2) and "preallocated buffer" in report.notes[0]


@slow
@pytest.mark.parametrize("touched", [0, 40_000], ids=["a reservation", "a leak"])
def test_pages_of_a_filling_buffer_are_not_counted_as_native_growth_beside_it(tmp_path, touched):
    """OpenBLAS reserves tens of megabytes at its first call, and hardly touches them."""
    more = f"""\
    libc = __import__("ctypes").CDLL(None)
    if n == 250: libc.mmap(None, 64 << 20, 3, 0x22, -1, 0)
    if {touched}: libc.strdup(b"x" * {touched})
    """
    report = snapdiff.diff(*record(tmp_path, REPLAY.format(rows=4000, row="n") + more))
    assert kinds(report) == (["native"] * bool(touched), ["paging-in"])
    assert report.balance.findings == pytest.approx(300 * touched, rel=0.1)
    assert report.balance.other_objects == pytest.approx(300 << 16, rel=0.2)


@slow
def test_buffer_that_is_not_being_filled_stays_quiet(tmp_path):
    assert kinds(snapdiff.diff(*record(tmp_path, REPLAY.format(rows=4000, row="0")))) == ([], [])


@slow
def test_buffer_beyond_the_memory_is_a_finding(tmp_path):
    source = """
    import mmap, os
    ring = mmap.mmap(-1, 2 * os.sysconf("SC_PHYS_PAGES") * 4096, mmap.MAP_PRIVATE | 0x4000)  # MAP_NORESERVE
    def step(n):
        ring.write(bytes(1 << 16))
    """
    report = snapdiff.diff(*record(tmp_path, source))
    assert kinds(report) == (["paging-in"], []) and "lower the buffer's size" in report.findings[0].advice


MAPPED_FILE = """
import ctypes, mmap, os
libc = ctypes.CDLL(None)
libc.mmap.restype = ctypes.c_void_p
(file := open("data", "w+b")).truncate(length := 2 * os.sysconf("SC_PHYS_PAGES") * 4096)
def mapped(length):
    return libc.mmap(None, ctypes.c_size_t(length), mmap.PROT_READ, mmap.MAP_SHARED, file.fileno(), ctypes.c_size_t(0))
"""


@slow
@pytest.mark.parametrize(
    ("start", "read", "expected", "holder"),
    [
        ("rows = mmap.mmap(file.fileno(), 0)", "rows.read(1 << 16)", ([], ["file-pages"]), "__main__.rows"),
        ("rows = mapped(1 << 30)", "ctypes.string_at(rows + (n << 16), 1 << 16)", ([], ["file-pages"]), None),
        ("", "ctypes.string_at(mapped(1 << 16), 1 << 16)", (["file-mappings"], []), None),
    ],
    ids=["larger than the memory", "mapped by compiled code", "mapped again and again"],
)
def test_pages_of_a_mapped_file_are_no_leak_but_ever_more_mappings_may_be(tmp_path, start, read, expected, holder):
    if "tmpfs" in subprocess.check_output(["stat", "-fc%T", tmp_path], text=True):
        pytest.skip("files in memory count as shared memory")
    report = snapdiff.diff(*record(tmp_path, f"{MAPPED_FILE}{start}\ndef step(n):\n    {read}\n"))
    assert kinds(report) == expected and report.verdict == ("suspect" if report.findings else "no-leak")
    assert [found.holder for found in (*report.findings, *report.bounded) if found.kind.startswith("file")] == [holder]


@slow
def test_private_mapping_is_not_taken_for_a_file_that_is_read_beside_it(tmp_path):
    source = """ring, rows = mmap.mmap(-1, length, mmap.MAP_PRIVATE | 0x4000), mmap.mmap(file.fileno(), 0)
def step(n):
    ring.write(rows.read(1 << 13) * 8)
"""
    assert kinds(snapdiff.diff(*record(tmp_path, MAPPED_FILE + source)))[0] == ["paging-in"]


@slow
def test_database_that_maps_each_of_ever_more_files_once_is_no_suspect(tmp_path):
    source = """def step(n):
    global file
    (file := open(f"{n}.table", "w+b")).truncate(1 << 16)
    ctypes.string_at(mapped(1 << 16), 1 << 16)
"""
    assert "file-mappings" not in kinds(snapdiff.diff(*record(tmp_path, MAPPED_FILE + source)))[0]


@slow
@pytest.mark.parametrize(
    ("table", "expected"),
    [("[bytes(2000) + b'x' for _ in range(20_000)]", ["copy-on-write"]), ("bytearray(20_000)", [])],
)
def test_copy_on_write_in_a_forked_worker(tmp_path, table, expected):
    source = f"""
    import os, sys, snapdiff
    table = {table}
    if os.fork():
        sys.exit(os.wait()[1])
    def step(n):
        for row in table[40 * n : 40 * n + 40]:
            pass
    """
    assert kinds(snapdiff.diff(*record(tmp_path, source))) == ([], expected)


@slow
def test_shared_memory_that_is_never_unlinked_is_a_leak_and_its_twin_is_not(tmp_path):
    source = """
    from multiprocessing.shared_memory import SharedMemory
    from multiprocessing import resource_tracker
    def step(n):
        segment = SharedMemory(create=True, size=1 << 16)
        segment.buf[:] = bytes(1 << 16)
        segment.close()
        {cleanup}
    """
    assert kinds(snapdiff.diff(*record(tmp_path, source.format(cleanup="segment.unlink()")))) == ([], [])
    report = snapdiff.diff(*record(tmp_path, source.format(cleanup="")))  # the resource tracker removes them at exit
    assert kinds(report) == (["shared-memory"], [])
    assert report.findings[0].bytes_per_interval == pytest.approx(100 << 16, rel=0.1)
    assert abs(report.balance.unexplained) < 100 << 16  # the process maps none of them


LIBC = """
import ctypes, collections
libc = ctypes.CDLL(None)
libc.malloc.restype = libc.strdup.restype = ctypes.c_void_p
libc.free.argtypes = [ctypes.c_void_p]
"""


@slow
def test_memory_that_is_freed_but_not_returned_is_told_from_a_leak(tmp_path):
    source = f"""{LIBC}
def step(n):
    if n % 100 == 99:
        blocks = [libc.strdup(b"x" * 50_000) for _ in range(2 * n)]
        for block in sorted(blocks)[:-1]:  # the survivor pins the top of the heap
            libc.free(block)
"""
    report = snapdiff.diff(*record(tmp_path, source))
    assert kinds(report) == ([], ["fragmentation"]) and "malloc_trim" in report.bounded[0].advice


@slow
@pytest.mark.parametrize("call", ["libc.malloc(30_000)", "libc.strdup(text)"])
def test_line_behind_a_malloc_leak_is_named_beside_a_larger_native_ring(tmp_path, call):
    require("memray")
    source = f"""{LIBC}
import snapdiff
text, ring = b"x" * 30_000, collections.deque(libc.malloc(100_000) for _ in range(100))
def step():
    libc.free(ring.popleft())
    ring.append(libc.malloc(100_000))
    {call}  # site
snapdiff.start(native=True)
for number in range(4):
    for _ in range(100):
        step()
    snapdiff.capture(f"{{number}}.snapdiff")
snapdiff.stop()
"""
    run(tmp_path, source)
    (leak,) = snapdiff.diff(tmp_path).findings
    assert (leak.kind, leak.sites[0]) == ("native", f"step {line_of(source, '# site')}")


def test_start_without_memray_warns_and_goes_on(monkeypatch):
    monkeypatch.setitem(sys.modules, "memray", None)
    with pytest.warns(RuntimeWarning, match="pip install memray"):
        snapdiff.start(1, native=True)
    snapdiff.stop()


@slow
@pytest.mark.parametrize("leaks", [True, False])
@pytest.mark.parametrize(("size", "start"), [(12288, ""), (4096, "snapdiff.start()")], ids=["large", "sampled"])
def test_steady_leak_of_pages_that_bypass_malloc_is_a_suspect(tmp_path, leaks, size, start):
    source = f"""
    import ctypes, mmap, snapdiff
    {start}
    libc = ctypes.CDLL(None)
    libc.mmap.restype = ctypes.c_void_p
    def step(n):
        flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
        pages = ctypes.c_void_p(libc.mmap(None, ctypes.c_size_t({size}), 3, flags, -1, ctypes.c_long(0)))
        ctypes.memset(pages, 1, {size})
        if not {leaks}:
            libc.munmap(pages, ctypes.c_size_t({size}))
    """
    report = snapdiff.diff(*record(tmp_path, source))
    assert [(found.kind, found.trend) for found in report.findings] == [("native", "unknown")] * leaks


@slow
def test_samples_of_objects_that_were_lost_at_the_start_hide_no_later_loss(tmp_path):
    source = """
    import ctypes, gc, snapdiff
    snapdiff.start()
    def lose(value):
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))
    for n in range(10_000):
        lose((n % 7, "table"))
    gc.collect()  # which stops tracking such tuples, so that only samples show them
    for number in range(4):
        for n in range(300):
            lose(("rows", [bytes(500)]))
        snapdiff.capture(f"{number}.snapdiff")
    """
    run(tmp_path, source)
    assert [(found.kind, found.trend) for found in snapdiff.diff(tmp_path).findings] == [("native-held", "linear")]
