"""Native memory that an object of the program owns, beside memory that a library has lost."""

import json
import re
import sys

import pytest

import snapdiff
from snapdiff.analysis.detect.exemptions import measurement
from snapdiff.analysis.explain.undoing import registering_call
from snapdiff.storage.schema import Trait
from tests.support.programs import linux_only, needs_library, record, require, slow, write_program
from tests.support.runs import snapdiff_run

pytestmark = [linux_only, needs_library, slow]

LIBRARY = """
import ctypes
libc = ctypes.CDLL(None)
libc.malloc.restype = libc.realloc.restype = ctypes.c_void_p
libc.free.argtypes = [ctypes.c_void_p]
def block(next_block=0):
    address = libc.malloc(100_000)
    ctypes.memset(address, 1, 100_000)
    ctypes.c_size_t.from_address(address).value = next_block
    return address
class Index:
    first = 0
    def remember(self):
        self.first = block(self.first)
    insert = CreateStaticBody = remember
    def search(self):
        block()
    def delete(self): pass
    def DestroyBody(self): pass
    def __del__(self, free=libc.free, read=ctypes.c_size_t.from_address):
        while self.first:
            address, self.first = self.first, read(self.first).value
            free(address)
def GX_CreateRGBSurfaceFromFile():
    return block()
create_model = GX_render = GX_CreateRGBSurfaceFromFile
def GX_FreeSurface(): pass
GX_FreeFile = GX_free = delete_model = GX_FreeSurface
class Label:
    def __init__(self):
        block()
    def destroy(self): pass
class Model:
    def __init__(self):
        self.handle = {handle}
    def __del__(self, free=libc.free):
        free(self.handle)
"""
JOB = """
import glob, os, signal, sys, time
sys.path.insert(0, os.path.abspath("site-packages"))
import engine
{setup}
while len(glob.glob("out/*.snapdiff")) < 5:
    {step}
    time.sleep(0.01)
{ending}
"""
# The next snapshot to appear may have been begun during an import.
AFTER_IMPORTS = """
early = glob.glob('out/*.snapdiff')
while glob.glob('out/*.snapdiff') == early: time.sleep(0.01)
for early in glob.glob('out/*.snapdiff'): os.unlink(early)"""
KILL = "os.kill(os.getpid(), signal.SIGKILL)"


def report_on(folder, setup, step, ending="", handle="block()", every="1s"):
    (folder / "site-packages").mkdir()
    (folder / "site-packages" / "engine.py").write_text(LIBRARY.format(handle=handle))
    write_program(folder, JOB.format(setup=setup, step=step, ending=ending))
    options = ("--out", "out", "--every", every, "--format", "json")
    return json.loads(snapdiff_run(folder, *options, "--", sys.executable, "app.py").stdout)


def test_object_that_grows_inside_is_named_as_the_owner(tmp_path):
    (leak,) = report_on(tmp_path, "index = engine.Index()", "index.remember()")["findings"]
    assert (leak["title"], leak["library"]) == ("Your Index holds ever more native memory", None)
    assert "__main__.index" in leak["advice"] and "was not lost" in leak["details"][0]


def test_library_is_named_beside_the_owner_if_no_method_on_the_line_stores(tmp_path):
    """From outside, this looks the same as a library's own cache inside the user's object."""
    require("lxml")
    setup = "from lxml import etree\nroot = etree.Element('log')"
    (leak,) = report_on(tmp_path, setup, "etree.SubElement(root, 'event').text = 'x' * 100_000")["findings"]
    assert leak["library"]["name"] == "lxml" and "The likeliest owner is __main__.root." in leak["advice"]


def test_object_is_named_where_the_librarys_own_allocator_hides_the_line(tmp_path):
    require("polars")
    setup = "import numpy, polars\nrows = polars.DataFrame({'x': numpy.ones(20_000)})\nlog = rows.clear()"
    (leak,) = report_on(tmp_path, setup, "log.vstack(rows * 2, in_place=True)")["findings"]
    assert re.match("A snapshot cannot see inside .*__main__.log", leak["advice"]) and leak["library"] is None


def test_objects_that_another_line_stores_in_native_code_are_not_called_lost(tmp_path, monkeypatch):
    require("cv2")
    setup = "import cv2, numpy\nmatcher, image = cv2.BFMatcher(), numpy.ones((300, 300), 'uint8')"
    (leak,) = report_on(tmp_path, setup, "features = cv2.flip(image, 0)\n    matcher.add([features])")["findings"]
    assert "adds them to __main__.matcher." in leak["advice"] and not re.search("loses|fails to", str(leak))
    # Now and then too few of the arrays are sampled to count. Their memory is then a native leak, and no less sure.
    monkeypatch.setattr(measurement, "_STANDARD_ERRORS", 1000)
    report = snapdiff.diff(tmp_path / "out")
    assert (report.verdict, [found.kind for found in report.findings]) == ("leak", ["native"])
    assert "adds them to __main__.matcher." in report.findings[0].advice and "harmlessly" not in str(report)


def test_local_variable_is_found_by_the_method_that_the_line_calls(tmp_path):
    setup = """other = engine.Index()
def main(store):
    while len(glob.glob("out/*.snapdiff")) < 5:
        store.remember()
        time.sleep(0.01)
main(engine.Index())"""
    (leak,) = report_on(tmp_path, setup, "pass")["findings"]
    assert "The likeliest owner is __main__.other or __main__.main().store." in leak["advice"]


def test_memory_that_outlives_the_object_is_not_said_to_be_its_own(tmp_path):
    (leak,) = report_on(tmp_path, "index = engine.Index()", "index.search()")["findings"]
    assert not leak["title"].startswith("Your") and "still not freed" in leak["details"][0]


@pytest.mark.parametrize(
    ("method", "undo"), [("insert", "delete"), ("CreateStaticBody", "DestroyBody"), ("remember", None)]
)
def test_killed_program_has_only_its_calls_as_evidence(tmp_path, method, undo):
    (leak,) = report_on(tmp_path, "index = engine.Index()", f"index.{method}()", KILL)["findings"]
    assert re.findall(r"None of your functions mentions Index.(\w+)", leak["advice"]) == [undo] * bool(undo)
    assert leak["title"].startswith("Your Index") == bool(undo)
    assert "shut down" not in " ".join(leak["details"])


def test_part_is_not_said_to_be_left_where_the_code_destroys_its_whole(tmp_path):
    setup = "index = engine.Index()\ndef end(world):\n    world.DestroyLevel()"
    (leak,) = report_on(tmp_path, setup, "index.CreateStaticBody()", KILL)["findings"]
    assert "DestroyBody" not in leak["advice"]


def test_convolutions_of_many_shapes_get_the_settings_that_limit_them(tmp_path):
    require("torch")
    setup = "import torch\ntorch.set_num_threads(1)\nlayer, length = torch.nn.Conv1d(8, 16, 3), 900"
    step = "layer(torch.ones(4, 8, (length := length + 1))); time.sleep(0.02)"
    findings = report_on(tmp_path, setup, step, every="2s")["findings"]
    assert any("ONEDNN_PRIMITIVE_CACHE_CAPACITY" in leak["advice"] for leak in findings)


@pytest.mark.parametrize(("ending", "verdict"), [(".cache()", "suspect"), ("", "no-leak")])
def test_dataset_that_is_being_cached_is_a_suspect_and_tensorflow_is_not_blamed(tmp_path, ending, verdict):
    require("tensorflow")
    setup = (
        f"import tensorflow as tf\ndata = tf.data.Dataset.range(10**9).map(lambda _: tf.random.normal([9999])){ending}"
    )
    report = report_on(tmp_path, f"{setup}\nitems = iter(data)", "next(items); time.sleep(0.02)", KILL, every="8s")
    found = [(leak["library"], "cache()" in leak["advice"]) for leak in report["findings"]]
    assert (report["verdict"], found) == (verdict, [(None, True)] * bool(ending))


def test_cached_dataset_does_not_hide_an_object_that_grows(tmp_path):
    require("tensorflow")
    setup = "import itertools, tensorflow as tf\ndata, keys = tf.data.Dataset.range(9).cache(), itertools.count()\n"
    setup += "table = tf.lookup.experimental.MutableHashTable(tf.int64, tf.float32, tf.zeros(9999))"
    step = "table.insert(tf.constant([next(keys)], tf.int64), tf.ones((1, 9999)))"
    assert "__main__.table" in report_on(tmp_path, setup, step, KILL, every="8s")["findings"][0]["advice"]


@pytest.mark.parametrize("is_stopped", [False, True])
def test_profiler_of_torch_is_named_only_while_it_records(tmp_path, is_stopped):
    require("torch")
    setup = "import torch\ntorch.set_num_threads(1)\nprofiler = torch.profiler.profile()\nprofiler.start()\n"
    setup += (
        "layer, length = torch.nn.Conv1d(8, 16, 3), 900"
        + "\nprofiler.stop()\nunused = torch.autograd.profiler.profile(enabled=False)" * is_stopped
    )
    step = "layer(torch.ones(4, 8, (length := length + 1)))" if is_stopped else "[torch.ones(4) for _ in range(100)]"
    leak = report_on(tmp_path, setup, f"{step}; time.sleep(0.02)", KILL, every="2s")["findings"][0]
    assert (leak["kind"], "profiler" in leak["title"], leak["library"] is None) == ("native", *[not is_stopped] * 2)


@pytest.mark.parametrize(("handle", "ending"), [("block()", KILL), ("ctypes.c_void_p(block())", "")])
def test_objects_with_a_handle_are_one_finding_with_their_memory(tmp_path, handle, ending):
    (leak,) = report_on(tmp_path, "models = []", "models.append(engine.Model())", ending, handle)["findings"]
    assert (leak["holder"], leak["kind"]) == ("__main__.models[*]", "container")
    assert leak["bytes_per_interval"] / leak["count_per_interval"] == pytest.approx(100_000, rel=0.2)


def test_class_of_the_users_with_a_finalizer_is_one_finding_with_its_memory(tmp_path):
    setup = "class Sim:\n    def __del__(self): pass\nsims = []"
    (leak,) = report_on(tmp_path, setup, "sims.append(sim := Sim()); sim.handle = engine.block()")["findings"]
    assert leak["holder"] == "__main__.sims[*]" and leak["estimated_bytes_per_interval"] > 1_000_000


@pytest.mark.parametrize(("kept", "count"), [("[]", 2), ("collections.deque(maxlen=100_000)", 1)])
def test_objects_of_another_library_and_line_do_not_take_the_native_memory(tmp_path, kept, count):
    setup = f"import collections, numpy\nindex, generators = engine.Index(), {kept}"
    step = "index.search()\n    generators.append(numpy.random.default_rng())"
    report = report_on(tmp_path, setup, step)
    assert (report["findings"][0]["kind"], report["findings"][0]["trend"]) == ("native", "linear")
    assert len(report["findings"]) == count


@pytest.mark.parametrize(
    ("library", "entry"),
    [("pyarrow", "pyarrow.record_batch({'a': [1], 'b': [2]})"), ("torch", "torch.eye(8).to_sparse()")],
)
def test_large_structs_that_are_freed_with_their_wrappers_have_their_limit(tmp_path, library, entry):
    require(library)
    setup = f"import collections, {library}\nreplay = collections.deque([{entry}], 1_000_000)"
    report = report_on(tmp_path, setup + AFTER_IMPORTS, f"replay.extend([{entry} for _ in range(20)])")
    assert report["verdict"] == "no-leak" and report["bounded"][0]["holder"] == "__main__.replay[*]"


def test_without_a_shutdown_such_structs_are_only_a_suspect(tmp_path):
    require("torch")
    setup = "import collections, torch\nreplay = collections.deque([torch.eye(8).to_sparse()], 1_000_000)"
    report = report_on(
        tmp_path, setup + AFTER_IMPORTS, "replay.extend([torch.eye(8).to_sparse() for _ in range(20)])", KILL
    )
    assert (report["verdict"], [found["kind"] for found in report["findings"]]) == ("suspect", ["native"])


@pytest.mark.parametrize(("entry", "verdict"), [("None", "leak"), ("numpy.random.default_rng()", "suspect")])
def test_limit_on_a_lines_objects_does_not_cover_what_it_leaves_after_shutdown(tmp_path, entry, verdict):
    setup = "import collections, numpy.random\nindex, replay = engine.Index(), collections.deque(maxlen=10_000)"
    report = report_on(tmp_path, setup, f"replay.append((index.search(), bytes(2000), {entry}))")
    assert (report["verdict"], report["findings"][0]["kind"]) == (verdict, "native")


def test_limit_on_a_lines_objects_does_not_cover_what_another_object_on_it_owns(tmp_path):
    setup = "import collections\nindex, replay = engine.Index(), collections.deque(maxlen=10_000)"
    report = report_on(tmp_path, setup, "replay.append((index.remember(), bytes(2000)))")
    assert report["verdict"] == "leak" and "__main__.index" in report["findings"][0]["advice"]


@pytest.mark.parametrize("entry", ["torch.tensor(1.0)", "(bytes(500), 1)"])
def test_limit_on_a_lines_objects_does_not_cover_another_librarys_memory(tmp_path, entry):
    require("torch")
    setup = f"""import collections, sqlite3, torch
replay, handles = collections.deque([{entry}], 10_000), [sqlite3.connect(":memory:")]
handles[0].execute("create table log (line)")
def log(): return handles[0].execute"""
    step = f"replay.append((log()('insert into log values (zeroblob(100000))').rowcount, {entry}))"
    report = report_on(tmp_path, setup + AFTER_IMPORTS, step)
    assert (report["verdict"], report["findings"][0]["kind"]) == ("leak", "native")


@pytest.mark.parametrize("written", [200_000, 4_000_000])
def test_rate_leaves_out_what_is_allocated_and_never_written_to(tmp_path, written):
    source = f"""
    import ctypes
    libc = ctypes.CDLL(None)
    libc.malloc.restype = ctypes.c_void_p
    libc.prctl(41, 1, 0, 0, 0)  # no huge pages, which would be resident as a whole
    def step(n):
        ctypes.memset(libc.malloc(4_000_000), 1, {written})
    """
    (leak,) = snapdiff.diff(*record(tmp_path, source, steps=20)).findings
    assert leak.bytes_per_interval == pytest.approx(20 * written, rel=0.15)
    assert ("not written to" in " ".join(leak.details)) == (written < 4_000_000)


def test_each_owner_is_given_its_share_of_what_is_never_written_to(tmp_path):
    source = """
    import ctypes
    libc = ctypes.CDLL(None)
    libc.malloc.restype = ctypes.c_void_p
    libc.prctl(41, 1, 0, 0, 0)
    class Arena:
        def __init__(self):
            self.handle, self.header = libc.malloc(4_000_000), bytes(2000)
            ctypes.memset(self.handle, 1, 100_000)
        def __del__(self): pass
    class Spare(Arena): pass
    arenas, spares = [], {}
    def step(n):
        arenas.extend([Arena(), Arena(), Arena()])
        spares[n] = Spare()
    """
    notes = [
        next(detail for detail in leak.details if "not written to" in detail)
        for leak in snapdiff.diff(*record(tmp_path, source, steps=20)).findings
    ]
    megabytes = [float(note.split()[1]) for note in notes]
    assert megabytes == pytest.approx([60 * 3.9, 20 * 3.9], rel=0.1)


def test_buffer_that_doubles_and_fills_is_a_leak_although_it_has_not_doubled_lately(tmp_path):
    source = """
    import ctypes
    libc = ctypes.CDLL(None)
    libc.realloc.restype, libc.realloc.argtypes = ctypes.c_void_p, [ctypes.c_void_p, ctypes.c_size_t]
    data, room, used = None, 10_000_000, 0
    def step(n):
        global data, room, used
        if data is None or used + 100_000 > room:
            data = libc.realloc(data, room := 2 * room)
        ctypes.memset(data + used, 1, 100_000)
        used += 100_000
    """
    report = snapdiff.diff(*record(tmp_path, source, steps=190))
    assert (report.verdict, report.findings[0].kind) == ("leak", "native")
    assert report.findings[0].bytes_per_interval == pytest.approx(19_000_000, rel=0.15)


@pytest.mark.parametrize(
    ("setup", "ending"),
    [
        ("def beat(): time.sleep(1000)\nthreading.Thread(target=beat, daemon=True).start()", ""),
        ("", "for _ in range(600): engine.block()"),
    ],
    ids=["daemon thread", "later allocations"],
)
def test_memory_that_is_left_for_another_reason_is_not_called_lost(tmp_path, setup, ending):
    report = report_on(tmp_path, f"import threading\nindex = engine.Index()\n{setup}", "index.insert()", ending)
    leak = report["findings"][0]
    assert leak["title"].startswith("Your Index") and "shut down" not in " ".join(leak["details"])


def test_samples_that_were_dropped_do_not_pass_for_freed_memory(tmp_path):
    ending = "sys.modules['snapdiff.inprocess.native.library'].core.sampler_stop()"
    (leak,) = report_on(tmp_path, "index = engine.Index()", "index.search()", ending)["findings"]
    assert "shut down" not in " ".join(leak["details"])


@pytest.mark.parametrize(
    ("kept", "entry"),
    [("collections.deque(maxlen=9000)", "ctypes.c_void_p(engine.block())"), ("[]", "[index.remember()] * 100")],
)
def test_objects_that_free_nothing_do_not_take_the_memory_of_their_line(tmp_path, kept, entry):
    setup = f"import collections, ctypes\nindex, kept = engine.Index(), {kept}"
    report = report_on(tmp_path, setup, f"kept.append({entry})")
    assert (report["verdict"], report["findings"][0]["kind"]) == ("leak", "native")


@pytest.mark.parametrize(("others", "undo"), [("", "removeBody()"), ("pybullet.resetSimulation", None)])
def test_what_pybullet_loads_is_the_users_unless_they_remove_it_somewhere(tmp_path, others, undo):
    """The module is a synthetic one with PyBullet's names."""
    info = tmp_path / "site-packages" / "pybullet-3.2.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Name: pybullet\nVersion: 3.2\n")
    (info / "RECORD").write_text("pybullet.py,,\n")
    (info.parent / "pybullet.py").write_text("loadURDF = removeBody = resetSimulation = len\n")
    source = f"""
    import sys
    sys.path.insert(0, {str(info.parent)!r})
    import pybullet
    def step(n):
        {others or "pass"}
    """
    snapshot = snapdiff.load(record(tmp_path, source, snapshots=1)[0])
    call = registering_call(snapshot, ["loadURDF"], [snapshot.library_of("pybullet")])
    assert (call and call.undo) == undo


def test_compiled_class_without_a_module_may_own_native_memory(tmp_path):
    """Rust's PyO3 makes such classes, as for polars."""
    source = """
    import ctypes
    class Spec(ctypes.Structure):
        _fields_ = [("name", ctypes.c_char_p), ("sizes", ctypes.c_int * 3), ("slots", ctypes.c_void_p)]
    slots = (ctypes.c_size_t * 4)(52, ctypes.cast(ctypes.pythonapi.PyObject_Free, ctypes.c_void_p).value)  # tp_dealloc
    spec = Spec(b"builtins.PyFrame", (32, 0, 0), ctypes.addressof(slots))
    ctypes.pythonapi.PyType_FromSpec.restype = ctypes.py_object
    frame = ctypes.pythonapi.PyType_FromSpec(ctypes.byref(spec))()
    def step(n): pass
    """
    traits = {info.name: info.traits for info in snapdiff.load(record(tmp_path, source, snapshots=1)[0]).types}
    assert traits["PyFrame"] & Trait.OPAQUE and not traits["dict"] & Trait.OPAQUE


@pytest.mark.parametrize(
    ("setup", "function", "undo"),
    [
        ("", "GX_CreateRGBSurfaceFromFile", "GX_FreeSurface"),
        ("def end():\n    engine.GX_FreeSurface()", "GX_CreateRGBSurfaceFromFile", None),
        ("", "create_model", None),
        ("", "GX_render", None),
        ("", "Label", "Label.destroy"),
        ("def end(label):\n    label.destroy()", "Label", None),
    ],
    ids=["never freed", "freed somewhere", "deleting is no freeing", "makes nothing", "a class", "destroyed somewhere"],
)
def test_what_a_c_function_makes_is_the_callers_to_free(tmp_path, setup, function, undo):
    (leak,) = report_on(tmp_path, setup, f"engine.{function}()")["findings"]
    assert re.findall(r"None of your functions mentions ([\w.]+)", leak["advice"]) == [undo] * bool(undo)
    assert (leak["title"] == f"What {function}() makes is never freed") == bool(undo)


def test_owner_is_the_object_whose_method_adds(tmp_path):
    setup = "index, model = engine.Index(), engine.Model()"
    (leak,) = report_on(tmp_path, setup, "model and index.insert()")["findings"]
    assert "The likeliest owner is __main__.index." in leak["advice"]


def test_chunk_cache_of_netcdf_is_no_sure_leak_and_a_smaller_one_settles_it(tmp_path):
    require("netCDF4")
    setup = """import netCDF4
{}
file, count = netCDF4.Dataset("rows.nc", "w"), 0
rows = file.createVariable("rows", "f8", (file.createDimension("time"), file.createDimension("x", 3000)))"""
    reports = []
    for name, setting in (("default", ""), ("small", "netCDF4.set_chunk_cache(100_000)")):
        (tmp_path / name).mkdir()
        reports.append(report_on(tmp_path / name, setup.format(setting), "rows[count] = count; count += 1"))
    assert reports[0]["verdict"] == "suspect" and "netCDF caches" in reports[0]["findings"][0]["details"][-1]
    rates = [sum(found["bytes_per_interval"] for found in report["findings"]) for report in reports]
    assert rates[1] < rates[0] / 10


def test_chunk_cache_of_hdf5_is_no_sure_leak(tmp_path):
    require("h5py")
    setup = """import h5py
file = h5py.File("rows.h5", "w", rdcc_nbytes=30_000_000)  # a fast machine fills the default one
rows, count = file.create_dataset("rows", (9000, 300), "f8", chunks=(8, 300)), 0"""
    report = report_on(tmp_path, setup, "rows[count] = count; count += 1")
    assert report["verdict"] == "suspect" and "HDF5 caches" in report["findings"][0]["details"][-1]
