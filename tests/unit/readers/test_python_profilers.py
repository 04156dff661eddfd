"""The files of tracemalloc, pympler and objgraph, written by those tools, and pickles that ask for more than data."""

import contextlib
import gzip
import os
import pickle
import random
import tracemalloc

import pytest

import snapdiff
from tests.support.commands import assert_refused
from tests.support.programs import every_python, leaks_in, line_of, python, run, write_program

TRACED = """
import copy, tracemalloc
template, kept, dumps = [bytearray(500)], [], []
tracemalloc.start({frames})
for number in range(4):
    for _ in range(100):
        kept.append(copy.deepcopy(template))  # site
    del kept[:{dropped}]
    dumps.append(tracemalloc.take_snapshot())
    dumps[-1].dump(f"{{number}}.dump")
"""
COUNTED = """
import contextlib, json, objgraph, pickle, sys
from pympler import muppy, summary
class Order:
    def __init__(self):
        self.lines = [1]
orders, tool = [], sys.argv[1]
for number in range(2):
    orders += [Order() for _ in range(8000 if {leaks} or not number else 0)]
    data = summary.summarize(muppy.get_objects()) if tool == "pympler" else objgraph.typestats()
    with open(f"{{tool}}-{{number}}.json", "w") as text, open(f"{{tool}}-{{number}}.pickle", "wb") as binary:
        json.dump(data, text), pickle.dump(data, binary)
    for name in (f"{{tool}}-{{number}}.txt", f"{{tool}}.log"):
        with open(name, "a") as text, contextlib.redirect_stdout(text):
            print("step", number)
            summary.print_(data) if tool == "pympler" else objgraph.show_most_common_types()
"""


def dumps(folder, frames=10, dropped=0, **options):
    run(folder, TRACED.format(frames=frames, dropped=dropped), **options)
    return [folder / f"{number}.dump" for number in range(4)]


@every_python
def test_tracemalloc_leak_is_one_finding_at_the_users_line(tmp_path, interpreter):
    (leak,) = leaks_in(dumps(tmp_path, interpreter=interpreter))
    assert leak.sites[0].endswith(line_of(TRACED, "# site")) and (leak.holder, leak.graph) == (None, None)
    assert leak.bytes_per_interval == pytest.approx(100 * 650, rel=0.1)


def test_tracemalloc_twin_is_quiet_and_its_earlier_snapshots_are_noise(tmp_path):
    paths = dumps(tmp_path, dropped=100)
    assert leaks_in(paths) == [] and snapdiff.diff(*paths).noise[0].reason == "data of tracemalloc"


@pytest.mark.parametrize("frames", [1, 10])
def test_figures_per_line_equal_those_of_compare_to(tmp_path, frames):
    first, *_, last = dumps(tmp_path, frames)
    differences = tracemalloc.Snapshot.load(last).compare_to(tracemalloc.Snapshot.load(first), "lineno")
    expected = {
        str(d.traceback): (d.size, d.size_diff, d.count, d.count_diff)
        for d in differences
        if d.size_diff or d.count_diff
    }
    rows = snapdiff.diff(first, last, keep_noise=True).growth["site"]
    assert {row.key: (row.bytes_after, row.bytes_delta, row.count_after, row.count_delta) for row in rows} == expected


def test_dump_in_the_layout_of_python_3_6(cli, tmp_path):
    traces = [(0, 100, (("a.py", 1),)), (389047, 4000, (("a.py", 2),))]
    (tmp_path / "a").write_bytes(pickle.dumps(tracemalloc.Snapshot(traces, 1), 4))
    shown = cli("show", tmp_path / "a", "--format", "json").json
    assert [(row["key"], row["bytes"]) for row in shown["types"]] == [("numpy array data", 4000), ("memory block", 100)]


@pytest.mark.parametrize(
    ("folder", "file", "is_standard"),
    [
        (r"C:\Users\me\miniconda3\Lib", "copy.py", True),
        (r"C:\ProgramData\Anaconda3\lib", "copy.py", True),
        (r"d:\tools\envs\game\lib", r"json\decoder.py", True),
        (r"C:\hostedtoolcache\windows\Python\3.10.11\x64\lib", "copy.py", True),
        (r"C:\Program Files\WindowsApps\PythonSoftwareFoundation.Python.3.10_x64__qbz5n2kfra8p0\lib", "copy.py", True),
        (r"D:\game\lib", "queue.py", False),
        (r"D:\python-game\lib", "track.py", False),
    ],
)
def test_standard_library_of_windows_is_told_from_a_projects_lib_folder(tmp_path, folder, file, is_standard):
    inner, outer = (f"{folder}\\{file}", 5), (r"D:\game\app.py", 9)
    for number in range(3):
        traces = [(0, 1000, (inner, outer), 2)] * (100 + 100 * number)
        tracemalloc.Snapshot(traces, 2).dump(tmp_path / f"{number}.dump")
    (leak,) = snapdiff.diff(*sorted(tmp_path.iterdir())).findings
    assert leak.sites[0].endswith("app.py:9" if is_standard else f"{file}:5")


@pytest.fixture(scope="module", params=[True, False], ids=["leak", "twin"])
def counted(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("counted")
    write_program(folder, COUNTED.format(leaks=request.param))
    for tool in ("pympler", "objgraph"):
        python(folder, "app.py", tool)
    return folder, request.param


@pytest.mark.parametrize("tool", ["pympler", "objgraph"])
@pytest.mark.parametrize("form", ["-?.json", "-?.pickle", "-?.txt", ".log"])
def test_type_totals_in_every_form(counted, tool, form):
    folder, leaks = counted
    report = snapdiff.diff(folder / f"{tool}{form}")
    found = [(leak.types[0].rpartition(".")[2], leak.count_per_interval) for leak in report.findings]
    assert found == [("Order", 8000)] * leaks and any("references" in note for note in report.notes)


TABLE = """
             types |   # objects |   total size
================== | =========== | ============
        <class 'dict |       1,200 |      1.50 MB
  __main__.Bestellübersicht |          30 |    960     B
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_pasted_table_in_any_encoding(cli, tmp_path, encoding):
    (tmp_path / "a").write_text(f"After an hour:\n{TABLE}\n>>> ", encoding=encoding, newline="\r\n")
    rows = [
        (row["key"], row["count"], row["bytes"])
        for row in cli("show", tmp_path / "a", "--format", "json").json["types"]
    ]
    assert rows == [("dict", 1200, 1_572_864), ("__main__.Bestellübersicht", 30, 960)]


def test_table_that_went_through_a_logger(cli, tmp_path):
    (tmp_path / "a").write_text("".join(f"2024-01-01 10:00:00,123 INFO {line}\n" for line in TABLE.splitlines()[1:4]))
    assert [row["key"] for row in cli("show", tmp_path / "a", "--format", "json").json["types"]] == ["dict"]


@pytest.mark.parametrize(("count", "verdict"), [(520, "no-leak"), (5000, "suspect")])
def test_type_that_just_makes_it_into_a_short_table_is_no_leak(tmp_path, count, verdict):
    (tmp_path / "0").write_text("function 9000\ndict 6000\ncell 500\n")
    (tmp_path / "1").write_text(f"function 9000\ndict 6000\nOrder {count}\n")
    assert snapdiff.diff(tmp_path).verdict == verdict


@pytest.mark.parametrize("around", ["```json\n{}\n```\n", "// after an hour\n{}", "\x1b[32m{}\x1b[0m"])
def test_what_was_pasted_along_with_the_counts_is_ignored(cli, tmp_path, around):
    (tmp_path / "a").write_text(around.format('{"dict": 5, "list": 2}'))
    assert cli("show", tmp_path / "a", "--format", "json").json["objects"] == 7


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"dict": null, "list": 2}', "the row 'dict' has a figure"),
        ('{"dict": 5, "list": 2,}', "not valid JSON at line 1"),
        ('[["dict", 5, 100], ["li', "cut off"),
        ("types;# objects;total size\ndict;5;100 B", "no rows as pympler prints them"),
    ],
)
def test_malformed_totals_get_their_cause(cli, tmp_path, text, cause):
    (tmp_path / "a").write_text(text)
    assert_refused(cli("show", tmp_path / "a"), cause)


def test_mismatched_files_and_a_printed_diff_are_refused(cli, counted, tmp_path):
    assert_refused(cli("diff", counted[0] / "pympler-0.json", counted[0] / "objgraph-1.json"), "is of objgraph")
    (tmp_path / "a").write_text(TABLE.replace(" 30", "-30"))
    assert_refused(cli("show", tmp_path / "a"), "already a diff")


class Attack:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.parametrize("protocol", [0, 2, 5])
@pytest.mark.parametrize(
    "wrap",
    [
        lambda x: x,
        lambda x: {"segments": [], "more": x},
        lambda x: [["dict", 1, 2], x],
        lambda x: tracemalloc.Snapshot([x], 1),
    ],
    ids=["alone", "CUDA", "pympler", "tracemalloc"],
)
def test_pickle_that_would_run_code_is_refused_by_name(cli, tmp_path, protocol, wrap):
    data = wrap(Attack(tmp_path / "ran"))
    (tmp_path / "a").write_bytes(pickle.dumps(data, max(protocol, 2 * isinstance(data, tracemalloc.Snapshot))))
    assert_refused(cli("show", tmp_path / "a"), ".mkdir", "refused")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda whole: whole[:-5], "cut off"),
        (lambda whole: gzip.compress(whole)[:-9], "cut off"),
        (lambda whole: whole[:-1] + b"r\xff\xff\xff\xff.", "corrupt"),
        (lambda whole: pickle.dumps({"segments": [{"blocks": 7}]}), "not laid out as"),
    ],
    ids=["cut off", "gzip", "huge memo", "shape"],
)
def test_damaged_pickle_gets_one_line(cli, tmp_path, spoil, cause):
    (tmp_path / "a").write_bytes(spoil(pickle.dumps({"segments": [], "device_traces": [[]]}, 2)))
    assert_refused(cli("show", tmp_path / "a"), cause)


def test_random_damage_to_a_dump_is_refused_or_survived(tmp_path):
    traces = [(0, 100 + n, (("a.py", n), ("b.py", 1)), 2) for n in range(9)]
    whole, choose, read = pickle.dumps(tracemalloc.Snapshot(traces, 2)), random.Random(0), 0
    for number in range(300):
        damaged = bytearray(whole)
        damaged[choose.randrange(len(whole))] = choose.randrange(256)
        (tmp_path / str(number)).write_bytes(damaged)
        with contextlib.suppress(snapdiff.SnapdiffError):
            read += len(snapdiff.load(tmp_path / str(number))) > 0
    assert 10 < read < 200
