"""No secret that a real program plants is in any byte of its redacted snapshots, and the report stays the same."""

import json
import shutil

import pytest

import snapdiff
from tests.support.javascript import node_series
from tests.support.programs import SHARED, record, run, slow
from tests.support.redaction import assert_no_trace, decompressed, redacted_copy

SECRETS = """
import argparse, collections, ctypes, dataclasses, functools, logging, sys, threading, types
sys.path.insert(0, "site-packages")
import zebrainstalled
class ZebraMaterial:
    __slots__ = ("zebra_slot",)
    def __init__(self):
        self.zebra_slot = "zebra contents " + str(len(zebra_bag.zebra_listeners)) * 100
    def zebra_method(self): pass
class ZebraStruct(ctypes.Structure):
    _fields_ = [("zebra_field", ctypes.c_int)]
class ZebraError(Exception): pass
class ZebraThread(threading.Thread): pass
zebra_bag = types.SimpleNamespace(zebra_listeners=[], zebra_config={"zebra_key": [1], "other": 2})
zebra_made = [
    argparse.Namespace(zebra_option=[1]),
    dataclasses.make_dataclass("ZebraMade", ["zebra_column"])([1]),
    collections.namedtuple("ZebraTuple", "zebra_part")([1]),
    eval("type('ZebraEvaluated', (), {})()", {}),
    type("ZebraBorrowed", (), {"__module__": "logging"})(),
    type("ZebraTimed", (), {"__module__": "time"})(),
    ctypes.pointer(ZebraStruct()), (ZebraStruct * 2)(), ZebraThread(name="zebra thread"), ZebraError("zebra message"),
    zebrainstalled.ZebraInstalled(),
]
zebra_made[-2].zebra_detail = logging.getLogger("zebra.logger").zebra_extra = logging.zebra_patch = [1]
sys.modules["zebrafileless"] = types.ModuleType("zebrafileless")
sys.modules["zebrafileless"].zebra_global = [1]
def zebra_generator(zebra_argument):
    yield lambda: zebra_argument
zebra_running = zebra_generator([1])
zebra_closure = next(zebra_running)
zebra_queue = []
@functools.cache
def zebra_cached(zebra_number):
    return bytearray(1000)
def step(n):
    zebra_bag.zebra_listeners.append(ZebraMaterial().zebra_method)
    zebra_queue.append(bytes(1000 + n))
    zebra_cached(n)
"""


@slow
def test_python_program_keeps_its_findings_and_the_names_of_libraries_and_loses_its_own(tmp_path, cli):
    (tmp_path / "zebra" / "site-packages").mkdir(parents=True)
    (tmp_path / "zebra" / "site-packages" / "zebrainstalled.py").write_text("class ZebraInstalled: pass")
    record(tmp_path / "zebra", SECRETS, snapshots=3)
    shared = redacted_copy(cli, tmp_path, tmp_path / "zebra")
    assert_no_trace(shared, "zebra", "app.py", tmp_path.name)
    assert all(name in decompressed(shared) for name in (b'"logging.Logger"', b'".handlers"', b'"bytearray"'))
    assert sorted(finding.kind for finding in snapdiff.diff(shared).findings) == ["cache", "container", "listeners"]


@slow
def test_installed_package_can_be_declared_private(tmp_path, cli):
    record(tmp_path, "import networkx\ngraph = networkx.DiGraph()\nstep = graph.add_node\n", snapshots=1)
    assert "networkx" in cli("redact", tmp_path / "0.snapdiff", "--out", tmp_path / "a.snapdiff").err
    cli("redact", tmp_path / "0.snapdiff", "--out", tmp_path / "b" / "0.snapdiff", "--private", "networkx")
    assert_no_trace(tmp_path / "b", "networkx", "DiGraph")


@slow
def test_javascript(tmp_path, cli):
    source = """
    import { EventEmitter } from "node:events";
    class ZebraMaterial { #zebraPrivate = "zebra contents"; zebraField = { zebraKey: [1], "zebra key": [2] }; }
    const zebraBus = new EventEmitter(), zebraList = [];
    zebraBus.setMaxListeners(0);
    zebraBus[Symbol("zebraSymbol")] = globalThis.zebraGlobal = /zebra/;
    export const zebraExport = new Map([["zebra", { get zebraGetter() { return 1; } }]]);
    function step(n) {
      const zebraCaptured = new Array(100).fill(n);
      zebraBus.on("zebraEvent", function zebraHandler() { return zebraCaptured; });
      zebraList.push(new ZebraMaterial());
    }
    """
    (tmp_path / "zebra").mkdir()
    node_series(tmp_path / "zebra", source, tracked=True)
    assert_no_trace(redacted_copy(cli, tmp_path, tmp_path / "zebra"), "zebra", "app.mjs")


def test_tracemalloc_dumps_and_pympler_tables(tmp_path, cli):
    source = """
    import tracemalloc
    exec(compile("kept = []\\ndef zebra_step(): kept.append(bytes(1000))", "/home/zebra/zebra.py", "exec"))
    tracemalloc.start(5)
    for number in range(3):
        [zebra_step() for _ in range(100)]
        tracemalloc.take_snapshot().dump(f"dumps/{number}")
    """
    (tmp_path / "dumps").mkdir()
    run(tmp_path, source)
    assert_no_trace(redacted_copy(cli, tmp_path, tmp_path / "dumps"), "zebra", tmp_path.name)
    (tmp_path / "tables").mkdir()
    for number in (1, 2, 3):
        rows = [
            ["dict", 5, 500],
            ["str", 9, 900],
            ["zebra.Order", 100 * number, 50_000 * number],
            ["function (zebra)", 1, 9],
        ]
        (tmp_path / "tables" / f"{number}.json").write_text(json.dumps(rows))
    assert_no_trace(redacted_copy(cli, tmp_path, tmp_path / "tables"), "zebra", "Order")


@slow
@pytest.mark.parametrize(
    "folder", sorted(SHARED.glob("samples/[uv]*/*/expected.json")), ids=lambda path: path.parent.name
)
def test_recorded_series(tmp_path, cli, folder):
    expected = json.loads(folder.read_text())
    if "truth" not in expected:
        pytest.skip("it is no series")
    (tmp_path / "series").mkdir()
    for name in expected["files"]:
        shutil.copy(folder.with_name(name), tmp_path / "series")
    redacted_copy(cli, tmp_path, tmp_path / "series")
