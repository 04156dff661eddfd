"""Which line the sampler names, and what it leaves alone."""

import shutil
import subprocess
import sys

import numpy as np
import pytest

import snapdiff
from tests.support.programs import (
    both_ways,
    every_python,
    line_of,
    linux_only,
    needs_library,
    require,
    run,
    skip_unless,
    slow,
)

pytestmark = needs_library

SERIES = """
from snapdiff import capture
from snapdiff.inprocess.sites import sampler, tracing
tracing.set_mode(sampler.{mode})
for number in range(4):
    for n in range({steps}):
        step(n)
    capture(f"{{number}}.snapdiff", fork=number % 2)
"""
LOSE = "import ctypes\nlose = lambda obj: ctypes.pythonapi.Py_IncRef(ctypes.py_object(obj))\n"
LIBC = """import ctypes
libc = ctypes.CDLL(None)
libc.malloc.restype = libc.strdup.restype = libc.mmap.restype = ctypes.c_void_p
libc.free.argtypes = [ctypes.c_void_p]
"""


def report_on(folder, source, steps, mode="DENSE", **options):
    run(folder, source + SERIES.format(mode=mode, steps=steps), **options)
    return snapdiff.diff(*sorted(folder.glob("*.snapdiff")))


@every_python
@pytest.mark.smoke
def test_recycled_object_has_the_line_that_took_it_from_the_free_list(tmp_path, interpreter):
    """The first line has all the blocks first, and the allocator never hears from the others."""
    source = """pairs, records = [], []
def step(n):
    passing = [((n, None), {"n": None}) for _ in range(40)]; del passing
    pair = (None, step)  # pair
    record = {"n": None}  # record
    pairs.append(pair), records.append(record)
"""
    report = report_on(tmp_path, source, 200, interpreter=interpreter)
    sites = {leak.types[0]: leak.sites[0] for leak in report.findings}
    assert sites == {"tuple": f"step {line_of(source, '# pair')}", "dict": f"step {line_of(source, '# record')}"}


@every_python
def test_dict_of_an_instance_does_not_have_the_line_of_its_class(tmp_path, interpreter):
    """All those dicts share one table of keys, which the class or its first instance made."""
    source = """kept = []
def step(n):
    global Record
    if not kept:
        Record = type("Record", (), {})
        kept.append(Record()), kept[0].__dict__.update(a=None)
    record = Record(); record.a = None; vars(record)  # record
    kept.append(record)
"""
    report = report_on(tmp_path, source, 300, interpreter=interpreter)
    assert [row.key for row in report.growth["site"] if row.count_delta > 20] == [f"step {line_of(source, '# record')}"]


@slow
def test_rare_event_beside_a_busy_line_has_its_site_and_the_shares_are_scaled(tmp_path, cli):
    source = """kept, rare = [], []
def step(n):
    kept.append(bytes(100))  # busy
    if n % 20 == 0:
        kept.append(bytes(100))  # seldom
    if n % 1000 == 0:
        rare.append(bytes(400))  # rare
"""
    report = report_on(tmp_path, source, 40_000)
    busy, rare = report.findings
    assert rare.sites[0] == f"step {line_of(source, '# rare')}"
    gains = {row.key: row.count_delta for row in report.growth["site"]}
    assert gains[f"step {line_of(source, '# busy')}"] == pytest.approx(120_000, rel=0.05)
    assert gains[f"step {line_of(source, '# seldom')}"] == pytest.approx(6000, rel=0.3)
    assert busy.count_per_interval == 42_000
    assert report.sites_are_estimated and "by allocation site (estimated)" in str(report)
    shown = cli("show", tmp_path / "3.snapdiff", "--format", "json").json
    assert shown["sites"][0]["count"] == pytest.approx(160_000, rel=0.2)  # about 650 samples
    assert "estimated" in shown["notes"][0]


def test_scaled_sample_of_busy_lines_adds_up_to_their_blocks(tmp_path):
    """There are more lines than countdowns, so some count down, and the others draw for each block."""
    lines = "    keep(Kept())\n" * 1500
    source = f"""import snapdiff
from snapdiff.inprocess.sites import sampler, tracing
class Kept: __slots__ = ()
def busy(keep):
{lines}
kept = []
tracing.set_mode(sampler.DENSE._replace(first_blocks=16))
for _ in range(400):
    busy(kept.append)
snapdiff.capture("0.snapdiff")
"""
    run(tmp_path, source)
    snapshot = snapdiff.load(tmp_path / "0.snapdiff")
    is_kept = np.array([info.name == "__main__.Kept" for info in snapshot.types])[snapshot.type_of]
    weights = snapshot.stacks.weights[snapshot.stack_of[is_kept]]
    assert weights.sum() == pytest.approx(600_000, rel=0.03) and np.count_nonzero(weights) < 200_000


def test_lines_that_run_once_have_their_sites_in_a_program_with_many_busy_lines(tmp_path):
    """A line that shares a busy line's counter is passed over. Without tags, about 90 of these would."""
    busy, once = "    bytes(100)\n" * 1500, "kept.append(Once())\n" * 1000
    source = f"""import snapdiff
from snapdiff.inprocess.sites import sampler, tracing
class Once: __slots__ = ()
def busy():
{busy}
kept = []
tracing.set_mode(sampler.DENSE._replace(first_blocks=16))
for _ in range(500):
    busy()
    busy()
{once}
snapdiff.capture("0.snapdiff")
"""
    run(tmp_path, source)
    snapshot = snapdiff.load(tmp_path / "0.snapdiff")
    stacks = snapshot.stack_of[[snapshot.types[number].name == "__main__.Once" for number in snapshot.type_of]]
    assert len(stacks) == 1000 and (stacks == 0).sum() < 12  # about 1, by a shared tag


@slow
def test_light_sample_of_a_busy_program_names_the_lines_and_scales_them(tmp_path, cli):
    source = """data, records = [], []
def step(n):
    passing = [({"n": str(n)}, n) for _ in range(8)]; del passing
    data.append(bytes(100))  # data
    records.append({"n": None})  # record
"""
    report = report_on(tmp_path, source, 150_000, "LIGHT")
    sites = {leak.types[0]: leak.sites[0] for leak in report.findings}
    assert sites == {"bytes": f"step {line_of(source, '# data')}", "dict": f"step {line_of(source, '# record')}"}
    before, after = (cli("show", tmp_path / f"{n}.snapdiff", "--format", "json").json["sites"] for n in (2, 3))
    counts = [next(row["count"] for row in rows if row["key"] == sites["bytes"]) for rows in (before, after)]
    assert counts[1] - counts[0] == pytest.approx(150_000, rel=0.5)  # over 100 samples


@slow
def test_long_interval_has_a_thinner_sample_that_gives_the_same_estimate(tmp_path):
    source = """
    from snapdiff import capture
    from snapdiff.inprocess.sites import sampler, tracing
    for every_s in (5, 600):
        tracing.set_mode(sampler.LIGHT)
        sampler.sampler.pace(every_s)
        kept = [bytes(2000) for _ in range(150_000)]
        print(sampler.sampler.take_churn()["bytes_per_sample"])
        capture(f"{every_s}.snapdiff")
        tracing.stop()
        del kept
    """
    assert run(tmp_path, source).split() == [str(128 << 10), str(1 << 20)]
    counts = []
    for every_s in (5, 600):
        snapshot = snapdiff.load(tmp_path / f"{every_s}.snapdiff")
        stacks = snapshot.stack_of[snapshot.sizes == sys.getsizeof(bytes(2000))]
        assert snapshot.stacks.weights[stacks].sum() == pytest.approx(150_000, rel=0.3)
        counts.append((stacks > 0).sum())
    assert 4 < counts[0] / counts[1] < 10


@slow
def test_samples_that_share_a_bit_of_the_filter_are_each_forgotten_when_they_are_freed(tmp_path):
    """The filter repeats after 64 MiB of addresses."""
    source = """
    from snapdiff import capture
    from snapdiff.inprocess.sites import sampler, tracing
    tracing.set_mode(sampler.EXACT)
    blocks = [bytes(470) for _ in range(400_000)]
    kept = blocks[::3]
    del blocks
    capture("0.snapdiff")
    """
    run(tmp_path, source)
    snapshot = snapdiff.load(tmp_path / "0.snapdiff")
    assert (snapshot.stack_of[snapshot.sizes == sys.getsizeof(bytes(470))] > 0).sum() == 133_334
    native_bytes = sum(total.size_bytes for total in snapshot.about.native_sites)
    # Where the arenas happen to cross a multiple of 16 GiB, pymalloc allocates 128 KiB more for its map of them.
    assert (native_bytes < 100_000 or 0 <= native_bytes - 2**17 < 100_000) and len(snapshot.lost_objects) < 10


BUSY = "def play():\n    return sum(len(str(n) + 'x') for n in range(200_000))\n"


@linux_only
@pytest.mark.parametrize(
    ("module", "made"),
    [
        ("numpy", "numpy.ones(100_000)"),
        pytest.param("torch", "torch.ones(200_000)", marks=slow),
        pytest.param("PIL.Image", "PIL.Image.new('RGB', (450, 450), 'red')", marks=slow),
        pytest.param("pygame", "pygame.Surface((450, 450), depth=32)", marks=slow),
    ],
)
def test_few_large_buffers_in_a_busy_program_have_the_line_that_made_them(tmp_path, module, made):
    """Their small wrappers are hardly ever sampled."""
    require(module.partition(".")[0])
    source = f"""import {module}
{BUSY}kept = []
def step(n):
    play()
    frame = {made}  # site
    kept.append(frame)
"""
    report = report_on(tmp_path, source, 3, "LIGHT")
    (leak,) = report.findings
    assert leak.sites == [f"step {line_of(source, '# site')}"]
    assert report.growth["site"][0].bytes_delta == pytest.approx(9 * 800_000, rel=0.05)
    assert all(site.size_bytes < 800_000 for site in snapdiff.load(tmp_path / "3.snapdiff").about.native_sites)


def test_program_that_has_become_quiet_is_sampled_densely_again(tmp_path, cli):
    source = f"""import time
from snapdiff import capture
from snapdiff.inprocess.sites import sampler, tracing
{BUSY}tracing.set_mode(sampler.LIGHT)
play()
for _ in range(2):  # the first still counts some of the work
    time.sleep(0.25), sampler.sampler.pace()
kept = [bytes(100) for _ in range(12)]  # site
capture("0.snapdiff")
"""
    run(tmp_path, source)
    snapshot = snapdiff.load(tmp_path / "0.snapdiff")
    stacks = snapshot.stack_of[snapshot.sizes == sys.getsizeof(bytes(100))]
    assert [snapshot.stacks.weights[stack] for stack in stacks if stack] == [1] * 12


@linux_only
@slow
def test_samples_do_not_keep_mallocs_heap_from_shrinking(tmp_path):
    source = """
    import snapdiff
    from snapdiff.inprocess.system.memory_stats import used_bytes
    def job(count):
        blobs, records = [None] * count, [None] * count
        for n in range(count):
            blobs[n] = b"x" * (60_000 + n % 2)
            records[n] = {"path": f"{n:08}.jpg", "size": (n * 1000, n * 2000), "caption": "word " * (n % 80)}
        return records
    snapdiff.start()
    before = used_bytes()
    for number in range(1, 5):
        kept = job(1000 * number)[-300:]
        snapdiff.capture("0.snapdiff")
        print(used_bytes() - before)
    """
    assert int(run(tmp_path, source).split()[-1]) < 60_000_000  # of the blobs' 240


@pytest.mark.parametrize(
    ("made", "name"),
    [("f'row {n}'", "str"), ("n + 10**12", "int"), ("bytes(600 + n % 9)", "bytes"), ("(n + 1000, None)", "tuple")],
)
def test_lost_objects_are_one_finding_with_their_type_line_and_rate(tmp_path, made, name):
    source = LOSE + f"def step(n):\n    lose({made})  # site\n"
    (leak,) = report_on(tmp_path, source, 5000).findings
    assert (leak.kind, leak.types[0], leak.sites[0]) == ("native-held", name, f"step {line_of(source, '# site')}")
    assert leak.count_per_interval == pytest.approx(5000, rel=0.3)
    assert leak.estimated_bytes_per_interval > 0 and leak.identical_share is None


@pytest.mark.parametrize(
    "source",
    [
        LOSE + "def step(n):\n    lose(row := f'row {n}'); ctypes.pythonapi.Py_DecRef(ctypes.py_object(row))\n",
        # A range does not tell the collector of its numbers.
        "from collections import deque\nlast = deque(maxlen=50_000)\ndef step(n):\n    last.append(range(n + 10**12))",
    ],
    ids=["released", "parts of a bounded container's entries"],
)
@slow
def test_objects_that_only_seem_lost_are_no_leak(tmp_path, source):
    assert report_on(tmp_path, source, 5000).verdict == "no-leak"


@slow
@every_python
@both_ways
def test_walks_own_objects_in_blocks_from_free_lists_are_not_lost_objects(tmp_path, interpreter, fork):
    source = f"""
    import snapdiff
    snapdiff.start()
    lines = "kept += [(dict(a=n), (n, n), [n]) for n in range(4)]\\n" * 40  # each has its first blocks sampled
    for number in range(3):
        for _ in range(159_000 + 3000 * number):  # until the free lists are in use again
            dict(), []
        exec(lines, dict(kept=[]))
        snapdiff.capture(f"{{number}}.snapdiff", fork={fork})
    """
    run(tmp_path, source, interpreter=interpreter)
    assert max(len(snapdiff.load(path).lost_objects) for path in tmp_path.glob("*.snapdiff")) < 10


@linux_only
@slow
def test_native_memory_that_lost_objects_pin_goes_to_their_finding(tmp_path):
    source = LOSE + "import numpy\ndef step(n):\n    lose(numpy.ones(10_000))  # site\n"
    (leak,) = report_on(tmp_path, source, 100).findings
    assert (leak.types[0], leak.sites[0]) == ("numpy.ndarray", f"step {line_of(source, '# site')}")
    assert leak.bytes_per_interval == pytest.approx(8_000_000, rel=0.1)


@linux_only
@pytest.mark.parametrize(
    ("call", "library"),
    [
        ("libc.strdup(b'x' * 20_000)", "libc"),
        ("libc.malloc(20_000)", None),
        pytest.param("ctypes.memset(libc.mmap(None, 40_960, 3, 0x22, -1, 0), 1, 40_960)", None, marks=slow),
    ],
)
@slow
def test_native_leak_has_its_line_and_its_library_without_memray(tmp_path, call, library):
    source = LIBC + f"def step(n):\n    libc.free(libc.malloc(500_000))\n    {call}  # site\n"
    (leak,) = report_on(tmp_path, source, 200, "LIGHT").findings
    assert (leak.kind, leak.sites) == ("native", [f"step {line_of(source, '# site')}"])
    named = [detail for detail in leak.details if "is allocated by" in detail]
    assert [library in detail for detail in named] == [True] * bool(library)
    assert "With ctypes" in leak.advice


BREAK_MOVER = """
#include <string.h>
#include <unistd.h>
void keep(void) { memset(sbrk(40960), 1, 40960); }
void borrow(void) { for (int n = 0; n < 3; n++) sbrk(409600); sbrk(-3 * 409600); }
"""


@linux_only
@slow
def test_allocator_that_moves_the_break_has_a_line_only_for_what_it_keeps(tmp_path):
    skip_unless(shutil.which("gcc"), "gcc")
    command = ["gcc", "-shared", "-fPIC", "-x", "c", "-o", tmp_path / "libmover.so", "-"]
    subprocess.run(command, input=BREAK_MOVER, text=True, check=True)
    source = "import ctypes\nmover = ctypes.CDLL('./libmover.so')\ndef step(n):\n    mover.keep()\n    mover.borrow()\n"
    (leak,) = report_on(tmp_path, source, 200, "LIGHT").findings
    assert leak.sites == [f"step {line_of(source, 'keep')}"]
    kept = snapdiff.load(tmp_path / "3.snapdiff").about.native_sites
    assert [total.size_bytes for total in kept if total.stack[1].line == 5] == []


BY_VARIABLE = """
#include <stdlib.h>
#include <string.h>
static char pool[20000];
static void *from_pool(size_t bytes) { return pool; }
void *(*usual)(size_t) = malloc, *(*replaced)(size_t) = malloc;
void (*release)(void *) = free;
__attribute__((constructor)) static void set_up(void) { replaced = from_pool; }
void keep(void) { memset(usual(20000), 1, 20000); }
int borrow(void) { release(usual(30000)); return replaced(20000) == pool && release == free; }
"""


@linux_only
@slow
def test_library_that_calls_malloc_through_a_variable_has_a_line_and_keeps_its_own_allocator(tmp_path):
    skip_unless(shutil.which("gcc"), "gcc")
    command = ["gcc", "-shared", "-fPIC", "-x", "c", "-o", tmp_path / "libtree.so", "-"]
    subprocess.run(command, input=BY_VARIABLE, text=True, check=True)
    source = (
        "import ctypes\ntree = ctypes.CDLL('./libtree.so')\ndef step(n):\n    tree.keep()\n    assert tree.borrow()\n"
    )
    (leak,) = report_on(tmp_path, source, 200, "LIGHT").findings
    assert leak.sites == [f"step {line_of(source, 'keep')}"]


OWN_MALLOC = """
#include <unistd.h>
void *__libc_malloc(size_t);
void *malloc(size_t bytes) { return bytes == 40000 ? (char *)sbrk(40960) + 64 : __libc_malloc(bytes); }
"""


@linux_only
@slow
def test_pages_that_another_malloc_takes_from_the_break_are_not_counted_beside_its_blocks(tmp_path):
    """tcmalloc gets its memory in this way."""
    skip_unless(shutil.which("gcc"), "gcc")
    command = ["gcc", "-shared", "-fPIC", "-fno-builtin", "-x", "c", "-o", tmp_path / "libown.so", "-"]
    subprocess.run(command, input=OWN_MALLOC, text=True, check=True)
    source = LIBC + "def step(n):\n    libc.malloc(40_000)\n"
    run(tmp_path, source + SERIES.format(mode="EXACT", steps=50), env={"LD_PRELOAD": str(tmp_path / "libown.so")})
    largest, *others = snapdiff.load(tmp_path / "3.snapdiff").about.native_sites
    assert largest.size_bytes == 200 * 40_000 and sum(total.size_bytes for total in others) < 1_000_000


@linux_only
@slow
def test_one_large_allocation_of_another_library_on_the_same_line_does_not_take_the_blame(tmp_path):
    source = f"""{LIBC}kept = []
def step(n):
    libc.strdup(b'x' * 20_000), kept or kept.append(libc.malloc(100_000_000))
"""
    (leak,) = report_on(tmp_path, source, 200, "LIGHT").findings
    assert ["libc" in detail for detail in leak.details if "is allocated by" in detail] == [True]


@linux_only
@slow
def test_samplers_own_tables_are_no_native_leak(tmp_path):
    """Every block of the filling deque is in the table, which grows by megabytes."""
    source = "import collections\nlast = collections.deque(maxlen=10**6)\ndef step(n):\n    last.append(n + 1000)\n"
    report = report_on(tmp_path, source, 100_000, "EXACT")
    assert (report.verdict, report.sites_are_estimated) == ("no-leak", False)
    assert [entry.bytes_delta > 10_000_000 for entry in report.noise if entry.reason == "profiler tables"] == [True]


@slow
def test_program_with_its_own_tracemalloc_keeps_its_traces_and_snapdiff_its_sites(tmp_path):
    source = """import tracemalloc
tracemalloc.start()
kept = []
def step(n):
    if number == 1 and n == 0:
        assert tracemalloc.get_object_traceback(kept[-1])[0].lineno == 8
        tracemalloc.stop()  # this drops the hooks that came after it
    kept.append(bytes(1000))  # site
"""
    (leak,) = report_on(tmp_path, source, 100).findings
    assert leak.sites == [f"step {line_of(source, '# site')}"]


@slow
def test_helper_waits_for_the_end_of_a_collection_but_not_for_ever(tmp_path):
    source = """
    import gc, snapdiff
    from snapdiff.inprocess.native.library import core
    class Cycle:
        def __del__(self):
            print(core.sleep_past_collection(0))
    snapdiff.start()
    cycle = Cycle()
    cycle.me = cycle
    del cycle
    gc.collect()
    print(core.sleep_past_collection(0))
    """
    assert run(tmp_path, source) == "1000\n0\n"


@slow
@pytest.mark.parametrize("is_pure", ["0", "1"])
def test_collectors_time_counts_only_the_collections(tmp_path, is_pure):
    source = f"""
    import gc, os, time
    os.environ["SNAPDIFF_PURE_PYTHON"] = "{is_pure}"
    from snapdiff.inprocess.system.gc_timer import gc_timer
    class Cycle:
        def __del__(self):
            time.sleep(0.05)
            print(gc_timer.metrics())
    gc.disable()
    gc_timer.start()
    cycle = Cycle()
    cycle.me = cycle
    del cycle
    time.sleep(0.05)
    began = time.perf_counter_ns()
    gc.collect()
    taken = time.perf_counter_ns() - began
    time.sleep(0.05)
    print(40e6 < gc_timer.metrics()["collector_ns"] <= taken)
    """
    assert run(tmp_path, source) == "{}\nTrue\n"


def test_stop_leaves_the_programs_own_tracing_on(tmp_path):
    source = """
    import snapdiff, tracemalloc
    tracemalloc.start(), snapdiff.start(), snapdiff.stop()
    print(tracemalloc.get_object_traceback(bytes(99)) is not None)
    """
    assert run(tmp_path, source) == "True\n"


@pytest.mark.skipif(sys.platform == "win32", reason="a file name needs a fixed encoding")
@slow
def test_names_in_any_script_survive(tmp_path):
    source = """kept = []
exec(compile("def 関数(n):\\n    kept.append(bytes(1000))", "é😀.py", "exec"))
step = 関数
"""
    (leak,) = report_on(tmp_path, source, 100).findings
    assert leak.sites[0] == "関数 é😀.py:2"


@linux_only
@slow
def test_thread_of_a_forked_worker_is_sampled_although_it_has_the_id_of_the_parents_helper(tmp_path):
    source = """
    import os, snapdiff, threading
    from snapdiff.inprocess.sites import tracing
    snapdiff.start()
    def helper():
        with tracing.own_allocations_left_out():
            is_inside.set(), threading.Event().wait()
    is_inside, kept = threading.Event(), []
    threading.Thread(target=helper, daemon=True).start(), is_inside.wait()
    if not os.fork():
        def work():
            for number in range(3):
                kept.extend(bytes(1000) for _ in range(100))  # site
                snapdiff.capture(f"{number}.snapdiff")
        (worker := threading.Thread(target=work)).start(), worker.join(), os._exit(0)
    os.wait()
    """
    run(tmp_path, source)
    assert [leak.sites for leak in snapdiff.diff(tmp_path).findings] == [[f"work {line_of(source, '# site')}"]]


def test_recycled_object_has_its_line_soon_after_a_busy_program_has_become_quiet(tmp_path):
    """The few objects that die in a quiet program would not end the time in which the free lists are in use."""
    source = f"""import time
from snapdiff import capture
from snapdiff.inprocess.sites import sampler, tracing
{BUSY}tracing.set_mode(sampler.LIGHT._replace(resting_turns=10_000))
play()
for n in range(50_000):
    dict(n=n)
for _ in range(2):
    time.sleep(0.25), sampler.sampler.pace()
kept = []
for n in range(12):
    passing = [(None,) * (n * 0 + 17) for _ in range(2)]; del passing
    kept.append((None,) * (n * 0 + 17))  # site
capture("0.snapdiff")
"""
    run(tmp_path, source)
    snapshot = snapdiff.load(tmp_path / "0.snapdiff")
    stacks = snapshot.stack_of[snapshot.sizes == sys.getsizeof((None,) * 17)]
    assert (stacks > 0).sum() >= 12


@slow
def test_parts_that_a_native_object_hides_do_not_give_the_leak_its_name(tmp_path):
    """MuJoCo's MjData has many arrays, to which only native code refers."""
    source = f"""{LOSE}import numpy, zlib
class State:
    def __init__(self):
        self.native = [zlib.decompressobj(), *(lose(numpy.ones(20)) for _ in range(100))][0]
states = []
def step(n):
    states.append(State())
"""
    (leak,) = report_on(tmp_path, source, 200).findings
    assert (leak.holder, leak.types[0]) == ("__main__.states[*]", "__main__.State")
