"""`snapdiff run` on Node programs."""

import json
import os
import shutil

import pytest

import snapdiff
from tests.support.javascript import NODES, every_node
from tests.support.programs import skip_unless, slow
from tests.support.runs import snapdiff_run

APP = """
const fs = require("fs"), sessions = new Map();
class Session { constructor() { this.cart = Array.from({ length: 40 }, (_, i) => ({ i })); } }
let number = 0;
const timer = setInterval(() => {
  for (let n = 0; n < 5; n++) sessions.set(++number, new Session());
  console.log({ number, session: sessions.get(number) });
  if (!process.env.LEAKS) sessions.clear();
  if (fs.existsSync(`out/process-${process.pid}/4.heapsnapshot`)) clearInterval(timer);
}, 10);
process.exitCode = 3;
"""


def node_report(folder, *command, leaks, source=APP):
    (folder / "app.js").write_text(source)
    done = snapdiff_run(folder, "--out", "out", "--format", "json", "--", *command, env={"LEAKS": "1" * leaks})
    assert done.returncode == 3 and "warning" not in done.stderr
    return json.loads(done.stdout)


@slow
@every_node
@pytest.mark.parametrize("leaks", [True, False])
def test_leak_is_named_with_its_function_and_its_twin_is_quiet(tmp_path, node, leaks):
    skip_unless(node, "node")
    report = node_report(tmp_path, node, "app.js", leaks=leaks)
    assert (report["verdict"], report["is_conclusive"]) == ("leak" if leaks else "no-leak", True)
    assert [(leak["holder"], leak["types"][0]) for leak in report["findings"]] == [("sessions[*]", "Session")] * leaks
    assert all(leak["sites"][0].split()[-1].startswith("app.js:") for leak in report["findings"])
    assert any("that the heap had left" in note for note in report["notes"]) == leaks


@slow
def test_data_of_buffers_is_not_set_against_the_limit_of_the_heap(tmp_path):
    skip_unless(NODES, "node")
    source = APP.replace("Array.from({ length: 40 }, (_, i) => ({ i }))", "Buffer.alloc(200_000)")
    notes = node_report(tmp_path, NODES[0], "app.js", leaks=True, source=source)["notes"]
    assert ["heap" in note for note in notes if "The leaks take" in note] == [False]


@slow
@pytest.mark.parametrize(
    ("trimming", "verdict"),
    [
        ("if (sessions.size >= MOST) sessions.delete(sessions.keys().next().value);", "suspect"),
        ("if (sessions.size >= 20) sessions.delete(0);", "leak"),
        ("if (sessions.size >= MOST) console.warn('full');", "leak"),
        ("// if (sessions.size >= MOST) sessions.delete(0);", "leak"),
        ("if (sessions.size >= MOST) old_sessions.delete(0);", "leak"),
    ],
    ids=["trimmed", "beyond its limit", "only warned of", "commented out", "another one"],
)
def test_map_that_the_code_trims_is_only_a_suspect_while_it_fills(tmp_path, trimming, verdict):
    skip_unless(NODES, "node")
    source = APP.replace("if (!process.env.LEAKS) sessions.clear();", trimming)
    (tmp_path / "app.js").write_text(f"const MOST = 5_000_000, LONG_WORD = '{'ab' * 400_000}';{source}")
    report = json.loads(snapdiff_run(tmp_path, "--out", "out", "--format", "json", "--", NODES[0], "app.js").stdout)
    (found,) = report["findings"]
    assert (report["verdict"], "at 5,000,000 entries" in found["advice"]) == (verdict, verdict == "suspect")


@slow
@pytest.mark.parametrize(
    ("engine", "counts"),
    [
        ("{ state: { numTensors: 7, numBytes: 2800 } }", (7, 2800)),
        ("{ get state() { process.exit(9); } }", (None, None)),
    ],
    ids=["plain fields", "a getter"],
)
def test_snapshot_has_the_counts_of_tensorflow_js_unless_reading_them_would_run_code(tmp_path, engine, counts):
    skip_unless(NODES, "node")
    (tmp_path / "app.js").write_text(f"globalThis._tfengine = {engine};{APP}")
    assert snapdiff_run(tmp_path, "--out", "out", "--", NODES[0], "app.js").returncode == 3
    metrics = snapdiff.load(next(tmp_path.glob("out/process-*/1.heapsnapshot"))).about.metrics
    assert (metrics.tensors, metrics.tensor_bytes) == counts


@slow
def test_child_of_npm_takes_snapshots_and_npm_none(tmp_path):
    skip_unless(NODES and shutil.which("npm"), "npm")
    (tmp_path / "package.json").write_text('{"scripts": {"start": "node app.js"}}')
    (tmp_path / ".npmrc").write_text("update-notifier=false\n")
    report = node_report(tmp_path, "npm", "start", leaks=True)
    assert [leak["holder"] for leak in report["findings"]] == ["sessions[*]"]
    assert sum(name.startswith("process-") for name in os.listdir(tmp_path / "out")) == 1


@slow
@every_node
def test_console_keeps_nothing_that_it_is_given(tmp_path, node):
    skip_unless(node, "node")
    source = """
    const logged = new WeakRef(((row) => (console.log(row), row))({ number: 1 }));
    setTimeout(() => (gc(), console.log(logged.deref())), 0);
    """
    done = snapdiff_run(tmp_path, "--", node, "--expose-gc", "-e", source)
    assert done.stdout == "{ number: 1 }\nundefined\n"


@slow
def test_modules_that_node_loads_late_are_no_finding(tmp_path):
    skip_unless(NODES, "node")
    (tmp_path / "late.js").write_text("""
    const timer = setInterval(() => {
      if (!require("fs").existsSync(`out/process-${process.pid}/1.heapsnapshot`)) return;
      clearInterval(timer), require("http"), require("crypto"), console.log("done");
    }, 10);
    """)
    done = snapdiff_run(tmp_path, "--out", "out", "--format", "json", "--", NODES[0], "late.js")
    assert [json.loads(done.stdout)[key] for key in ("verdict", "is_conclusive")] == ["no-leak", True]
