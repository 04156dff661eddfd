"""Redacted copies: no planted secret in any byte, the same report, and the way back."""

import json
import os
import shutil
import zipfile

import pytest

import snapdiff
from tests.support.commands import assert_refused
from tests.support.heaps import list_series
from tests.support.javascript import node_series
from tests.support.programs import ROOT, SAMPLES, SHARED, record, run, slow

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


def decompressed(folder):
    data = b""
    for path in sorted(folder.rglob("*.snapdiff")):
        with zipfile.ZipFile(path) as archive:
            data += path.name.encode() + path.read_bytes() + b"".join(map(archive.read, archive.namelist()))
    return data


def assert_no_trace(folder, *secrets):
    data = decompressed(folder).lower()
    found = [data[at - 40 : at + 40] for word in secrets if (at := data.find(word.lower().encode())) >= 0]
    assert data and not found, found[:10]
    assert not any(word.lower().encode("utf-16-le") in data for word in secrets)


def essence(report, hides=lambda text: text):
    """Without what depends on how names are spelled: ids, and the order of equals."""
    keys = ("kind", "title", "advice", "trend", "holder", "bytes_by_snapshot", "count_per_interval", "names", "details")
    findings = [
        json.dumps(
            [
                [finding[key] for key in keys],
                finding["types"][:1],
                [site.rpartition(":")[2] for site in finding["sites"]],
            ]
        )
        for finding in report["findings"]
    ]
    types = sorted(list(row.values())[1:] for row in report["growth"]["type"])
    return (
        report["verdict"],
        sorted(findings),
        report["balance"],
        types,
        sorted(n["bytes_delta"] for n in report["noise"]),
    )


@pytest.fixture
def copy_of(tmp_path, cli):
    """Redacts, and checks that the revealed report on the copies is the report on the originals."""

    def redact(source, *options):
        assert cli("redact", source, "--out", tmp_path / "shared", *options).status == 0
        cli("diff", tmp_path / "shared", "--format", "json", "--top", 0, "--out", tmp_path / "theirs.json")
        revealed = cli("reveal", tmp_path / "theirs.json")
        assert (revealed.err, essence(revealed.json)) == ("", essence(snapdiff.diff(source).to_dict()))
        return tmp_path / "shared"

    return redact


def test_python_program_keeps_its_findings_and_the_names_of_libraries_and_loses_its_own(tmp_path, copy_of):
    (tmp_path / "zebra" / "site-packages").mkdir(parents=True)
    (tmp_path / "zebra" / "site-packages" / "zebrainstalled.py").write_text("class ZebraInstalled: pass")
    record(tmp_path / "zebra", SECRETS, snapshots=3)
    shared = copy_of(tmp_path / "zebra")
    assert_no_trace(shared, "zebra", "app.py", tmp_path.name)
    assert all(name in decompressed(shared) for name in (b'"logging.Logger"', b'".handlers"', b'"bytearray"'))
    assert sorted(finding.kind for finding in snapdiff.diff(shared).findings) == ["cache", "container", "listeners"]


@pytest.mark.parametrize(
    ("sample", "secrets", "kept"),
    [
        ("clones", ["Material", "build_track", "track.py", "materials"], "bytearray"),
        pytest.param("tensors", ["agent.py", 'decide"'], "torch.Tensor", marks=slow),
        ("unity_race_track", ["Asphalt"], "Texture2D"),
    ],
)
def test_samples(copy_of, sample, secrets, kept):
    shared = copy_of(SAMPLES / sample)
    assert_no_trace(shared, *secrets)
    assert f'"{kept}"'.encode() in decompressed(shared)


@slow
@pytest.mark.parametrize(
    "folder", sorted(SHARED.glob("samples/[uv]*/*/expected.json")), ids=lambda path: path.parent.name
)
def test_recorded_series(tmp_path, copy_of, folder):
    expected = json.loads(folder.read_text())
    if "truth" not in expected:
        pytest.skip("it is no series")
    (tmp_path / "series").mkdir()
    for name in expected["files"]:
        shutil.copy(folder.with_name(name), tmp_path / "series")
    copy_of(tmp_path / "series")


@slow
def test_installed_package_can_be_declared_private(tmp_path, cli):
    record(tmp_path, "import networkx\ngraph = networkx.DiGraph()\nstep = graph.add_node\n", snapshots=1)
    assert "networkx" in cli("redact", tmp_path / "0.snapdiff", "--out", tmp_path / "a.snapdiff").err
    cli("redact", tmp_path / "0.snapdiff", "--out", tmp_path / "b" / "0.snapdiff", "--private", "networkx")
    assert_no_trace(tmp_path / "b", "networkx", "DiGraph")


@slow
def test_javascript(tmp_path, copy_of):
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
    assert_no_trace(copy_of(tmp_path / "zebra"), "zebra", "app.mjs")


def test_tracemalloc_dumps_and_pympler_tables(tmp_path, copy_of):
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
    assert_no_trace(copy_of(tmp_path / "dumps"), "zebra", tmp_path.name)
    (tmp_path / "tables").mkdir()
    for number in (1, 2, 3):
        rows = [
            ["dict", 5, 500],
            ["str", 9, 900],
            ["zebra.Order", 100 * number, 50_000 * number],
            ["function (zebra)", 1, 9],
        ]
        (tmp_path / "tables" / f"{number}.json").write_text(json.dumps(rows))
    assert_no_trace(copy_of(tmp_path / "tables"), "zebra", "Order")


def test_tokens_hold_across_calls_and_mean_nothing_with_another_key(tmp_path, cli):
    first, second = list_series(tmp_path, (0, 100), name="orders")

    def holder(key):
        for path in (first, second):
            cli("redact", path, "--out", tmp_path / key / path.name, "--key", tmp_path / f"{key}.key")
        return snapdiff.diff(tmp_path / key).findings[0].holder

    mine = holder("mine")
    assert mine == holder("mine") != holder("guessed") and "orders" not in mine
    assert os.name == "nt" or (tmp_path / "mine.key").stat().st_mode & 0o77 == 0
    (tmp_path / "answer.txt").write_text(f"Clear {mine}.")
    assert cli("reveal", tmp_path / "answer.txt", "--key", tmp_path / "mine.key").out == "Clear app.orders[*]."
    assert "2 names" in cli("reveal", tmp_path / "answer.txt", "--key", tmp_path / "guessed.key").err


@pytest.mark.parametrize("option", ["--html", "--svg", "--out"])
def test_revealed_names_stay_text(tmp_path, cli, option):
    list_series(tmp_path, (0, 100), name="a&b\x1b'\ud800")
    cli("redact", tmp_path, "--out", tmp_path / "shared")
    cli("diff", tmp_path / "shared", option, tmp_path / "report")
    expected = "a&b\\x1b'\\ud800" if option == "--out" else "a&amp;b\\x1b&#x27;\\ud800"
    assert expected in cli("reveal", tmp_path / "report").out


def test_nothing_is_overwritten(tmp_path, cli):
    first, second = list_series(tmp_path, (0, 100))
    assert_refused(cli("redact", first, "--out", first), "would be overwritten")
    assert_refused(cli("redact", first, "--out", tmp_path / "a.snapdiff", "--key", second), "is not a snapdiff key")
    assert_refused(cli("reveal", first, "--key", tmp_path / "none.key"), "does not exist")


def test_copy_of_version_2_and_key_of_version_1_open(tmp_path, cli):
    formats = ROOT / "tests" / "data" / "formats"
    cli("why", formats / "version-2.snapdiff", "--id", 48, "--out", tmp_path / "why.txt")
    assert "app.items[*]" in cli("reveal", tmp_path / "why.txt", "--key", formats / "key-1.jsonl").out
