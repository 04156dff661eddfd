"""The commands and their outputs, on the sample snapshots and on synthetic ones."""

import contextlib
import csv
import io
import time
import xml.etree.ElementTree as ET

import networkx as nx
import pygraphviz
import pytest

import snapdiff
from snapdiff.cli import output
from tests.support.heaps import Heap, list_series
from tests.support.programs import SAMPLES, python

HOSTILE = '=cmd()</text><script>[red]\x1b[2J\ud800|`x`\\N"&ü'


def svg_texts(path):
    return ["".join(node.itertext()).strip("\xa0") for node in ET.parse(path).iter("{http://www.w3.org/2000/svg}text")]


@pytest.mark.parametrize(
    ("sample", "kind", "holder", "site"),
    [
        ("clones", "clones", "__main__.game.renderer.materials[*]", "Game.build_track track.py:34"),
        ("tensors", "tensors", "__main__.agent.inputs[*]", "Agent.decide agent.py:15"),
        ("profiler_noise", "listeners", "__main__.lobby.listeners[*]", "Player.__init__ lobby.py:16"),
    ],
)
def test_sample_leaks(cli, tmp_path, sample, kind, holder, site):
    outcome = cli("diff", SAMPLES / sample, "--format", "json", "--fail-on-leak", "--svg", tmp_path / "leak.svg")
    assert outcome.status == 1
    assert [(f["kind"], f["holder"], f["sites"][0]) for f in outcome.json["findings"]] == [(kind, holder, site)]
    assert "." + holder.rpartition(".")[2].removesuffix("[*]") in svg_texts(tmp_path / "leak.svg")


def test_sample_without_a_leak_says_so_and_explains_its_growth(cli):
    outcome = cli("diff", SAMPLES / "no_leak", "--fail-on-leak")
    assert outcome.status == 0 and outcome.out.startswith("NO LEAK")
    assert "still grows" in outcome.out and "limited to 10,000 entries" in outcome.out


def test_text_is_plain_ascii_within_80_columns_and_in_order(cli):
    text = cli("diff", SAMPLES / "clones").out
    assert text.isascii() and "\x1b" not in text and max(map(len, text.splitlines())) <= 80
    parts = [
        "LEAK",
        "held by",
        "made at",
        "fix",
        "by type",
        "by allocation site",
        "by holder",
        "Set aside",
        "Process +",
    ]
    assert [text.index(part) for part in parts] == sorted(text.index(part) for part in parts)


def test_json_has_the_keys_of_the_contract_and_equals_the_api(cli):
    report = cli("diff", SAMPLES / "clones", "--format", "json", "--top", 0).json
    assert report == snapdiff.diff(SAMPLES / "clones").to_dict()
    assert report["schema"] == 1 and set(report["growth"]) == {"type", "site", "holder"}
    keys = "id kind title advice trend types names sites holder other_holders count_per_interval bytes_per_interval"
    assert set(keys.split()) <= set(report["findings"][0])
    assert set(report["noise"][0]) == {"reason", "types", "bytes_delta"}
    assert set(report["growth"]["site"][0]) == {"key", "count_before", "count_after", "bytes_before", "bytes_after"}
    by_type, by_holder = (
        sum(r["bytes_after"] - r["bytes_before"] for r in report["growth"][by]) for by in ("type", "holder")
    )
    assert by_type == by_holder == report["balance"]["findings"] + report["balance"]["other_objects"]


def test_by_top_and_out(cli, tmp_path):
    outcome = cli(
        "diff", SAMPLES / "clones", "--by", "type", "--top", 2, "--format", "csv", "--out", tmp_path / "t.csv"
    )
    rows = list(csv.DictReader(io.StringIO((tmp_path / "t.csv").read_text())))
    assert outcome.out == "" and [row["table"] for row in rows] == ["finding", "type", "type"]
    assert (rows[1]["key"], rows[1]["count_delta"]) == ("bytearray", "3600")


@pytest.mark.parametrize("given", ["folder", "wildcard", "sorted by a shell"])
def test_series_is_in_time_order_and_other_files_are_skipped(cli, tmp_path, given):
    paths = list_series(tmp_path, range(0, 1100, 100))
    (tmp_path / "notes.txt").write_text("not a snapshot")
    (tmp_path / "objgraph.log").write_text("function 9000\ndict 6000\n")
    arguments = {"folder": [tmp_path], "wildcard": [tmp_path / "*"], "sorted by a shell": sorted(paths, key=str)}[given]
    report = cli("diff", *arguments, "--format", "json").json
    assert (report["verdict"], report["snapshots"]) == ("leak", list(map(str, paths)))


def test_pair_in_the_wrong_order_is_pointed_out(tmp_path):
    first, second = list_series(tmp_path, (0, 100))
    assert "Name the earlier one first" in snapdiff.diff(second, first).notes[0]


def test_show_and_why(cli, tmp_path):
    heap = Heap()
    first, second = heap.add_list("owners", "app.Owner", 2, size=10)
    heap.add("Own", 1000, first, ".own")
    heap.refer(second, heap.add("Shared", 500, first, ".shared"), ".also")
    path = heap.write(tmp_path / "heap")

    shown = cli("show", path, "--format", "json", "--top", 1).json
    assert (shown["objects"], shown["references"], shown["bytes"], shown["gpu"]) == (6, 6, 1656, None)
    assert shown["types"] == [{"key": "Own", "space": "heap", "count": 1, "bytes": 1000}]
    owners = cli("why", path, "Owner", "--format", "json").json
    assert ([obj["retained_bytes"] for obj in owners["objects"]], owners["paths"]) == ([1010, 10], ["app.owners[*]"])
    text = cli("why", path, "--id", hex(16 * 6), "--svg", tmp_path / "why.svg").out
    assert "app.owners[*].shared" in text and "app.owners[*].also" in text
    assert "Shared" in svg_texts(tmp_path / "why.svg")


def test_leak_of_100_000_objects_in_many_shapes_is_a_small_graph(cli, tmp_path):
    for number, count in enumerate((100, 50_000)):
        heap = Heap()
        for position, entity in enumerate(heap.add_list("world", "Entity", count)):
            heap.add(f"Part{position % 90}", 200, entity, f".part{position % 90}")
        heap.write(tmp_path / f"{number}.snapdiff")

    graph = snapdiff.diff(tmp_path).findings[0].graph
    cli("diff", tmp_path, "--dot", tmp_path / "leak.dot")

    assert isinstance(graph, nx.DiGraph) and 3 < len(graph) <= 25 and nx.is_weakly_connected(graph)
    ((source, target, edge),) = [edge for edge in graph.edges(data=True) if edge[2]["cut"]]
    assert (graph.nodes[source]["label"], edge["label"]) == ("list", "[*]")
    assert graph.nodes[target] == {"label": "Entity", "count": 50_000, "bytes": 5_000_000, "role": "leaked"}
    assert len(pygraphviz.AGraph(str(tmp_path / "leak.dot"))) == len(graph)


@pytest.fixture
def hostile(tmp_path):
    return list_series(tmp_path, (0, 100), type_name=HOSTILE, name=HOSTILE, site_file=HOSTILE)


def test_names_stay_text_in_every_format(cli, hostile, tmp_path):
    text = cli("diff", *hostile, "--svg", tmp_path / "leak.svg").out
    assert "[red]\\x1b[2J\\ud800" in text and "\x1b" not in text
    assert '=cmd()</text><script>[red]\\x1b[2J\\ud800|`x`\\N"&ü'[:14] in "".join(svg_texts(tmp_path / "leak.svg"))
    assert "<script" not in (tmp_path / "leak.svg").read_text(encoding="utf-8")
    assert cli("diff", *hostile, "--format", "json").json["findings"][0]["types"] == [HOSTILE]
    rows = list(csv.reader(io.StringIO(cli("diff", *hostile, "--format", "csv").out)))
    assert {len(row) for row in rows} == {8} and not any(row[1].startswith("=") for row in rows)
    markdown = cli("diff", *hostile, "--format", "markdown").out
    assert "### 1. =cmd()\\</text\\>\\<script\\>\\[red\\]" in markdown
    assert {line.replace("\\|", "").count("|") for line in markdown.splitlines() if line.startswith("|")} == {6}


def test_console_that_lacks_a_character_gets_an_escape(hostile, tmp_path):
    done = python(tmp_path, "-m", "snapdiff", "diff", *hostile, env={"PYTHONIOENCODING": "ascii"})
    assert "\\xfc" in done.stdout and done.stdout.startswith("SUSPECT")


@pytest.mark.parametrize("form", ["csv", "markdown"])
def test_redirected_document_is_utf_8_whatever_the_code_page(cli, hostile, monkeypatch, form):
    stream = io.TextIOWrapper(io.BytesIO(), "cp1252", "backslashreplace")
    monkeypatch.delenv("PYTHONIOENCODING", raising=False)
    with contextlib.redirect_stdout(stream):
        cli("diff", *hostile, "--format", form)
    assert "ü".encode() in stream.buffer.getvalue()


def test_long_work_shows_progress_on_stderr_only(capsys, monkeypatch):
    monkeypatch.setattr(output, "_PATIENCE_S", 0)
    with output.progress() as step:
        step("Analysing a file")
        time.sleep(1)
    out, err = capsys.readouterr()
    assert (out, err.splitlines()[-1].removeprefix("(first run: compiling) ")) == ("", "Analysing a file ...")
