"""The V8 reader, on synthetic files small enough to add up by eye."""

import gzip
import io
import json
import os
import random

import pytest

import snapdiff
from snapdiff.readers.common.reader import Damaged
from snapdiff.readers.v8 import scanner
from tests.support.commands import assert_refused
from tests.support.programs import slow
from tests.support.v8_files import ENTRY, FIELDS, V8_START, bun_heap, heap, tables_of, write


@pytest.mark.parametrize("piece_bytes", [1000, 1 << 20])
@pytest.mark.parametrize("indent", [None, 1])
def test_totals_do_not_depend_on_the_columns_the_layout_or_the_pieces(cli, tmp_path, monkeypatch, piece_bytes, indent):
    monkeypatch.setattr(scanner, "_PIECE_BYTES", piece_bytes)
    data = heap(items=300, fields=("id", "detachedness", "trace_node_id", "name", "type", "self_size", "edge_count"))
    data["strings"] += ['"\\[' * 50] * 50
    plain = write(tmp_path / "a", data, indent=indent, ensure_ascii=False)
    (tmp_path / "b").write_bytes(gzip.compress(plain.read_bytes()))
    shown = cli("show", tmp_path / "b", "--format", "json", "--top", 0).json
    assert (shown["objects"], shown["references"], shown["bytes"]) == (310, 313, 30_532)
    assert {("Item", 300), ("Detached <div>", 1)} <= {(row["key"], row["count"]) for row in shown["types"]}


def test_native_size_that_overflowed_an_int_is_restored(cli, tmp_path):
    data = heap()
    data["nodes"][7 * len(FIELDS) + FIELDS.index("self_size")] = 2**48 - 2**30
    assert cli("show", write(tmp_path / "a", data), "--format", "json").json["bytes"] == 3 * 2**30 + 482


@pytest.mark.parametrize(
    "entry", [ENTRY, "1 / part of key (%s @%u) -> value (%s @%u) pair in WeakMap (table @%u)", "%d / %s"]
)
def test_value_in_a_weak_map_belongs_to_its_key(cli, tmp_path, entry):
    data = heap()
    data["strings"][data["strings"].index(ENTRY)] = entry
    path = write(tmp_path / "a", data)
    retained = [cli("why", path, "--id", n, "--format", "json").json["objects"][0]["retained_bytes"] for n in (1, 7, 9)]
    assert retained == [532, 420, 30]
    assert cli("why", path, "Value", "--format", "json").json["paths"] == ["globalThis.key"]


def test_compiled_code_and_the_console_are_noise_beside_a_leak(tmp_path):
    report = snapdiff.diff(*(write(tmp_path / str(n), heap(items=n, code=n, logged=n)) for n in (50, 100, 150)))
    assert [(leak.holder, leak.count_per_interval) for leak in report.findings] == [("globalThis.items[*]", 50)]
    noise = [(entry.reason, entry.bytes_delta) for entry in report.noise]
    assert noise == [("data of the JIT compiler", 100_000), ("data of the inspector", 10_000)]


def test_files_without_a_time_go_by_their_numbers_or_else_by_age(tmp_path):
    numbered = [write(tmp_path / f"heap{n}", heap(items=n)) for n in (11, 10, 9)][::-1]
    assert snapdiff.diff(*sorted(numbered)).snapshots == snapdiff.diff(tmp_path).snapshots == list(map(str, numbered))
    for age, (path, name) in enumerate(zip(numbered, ("start", "middle", "end"), strict=True)):
        os.utime(path.rename(tmp_path / name), (age, age))
    write(tmp_path / "package.json", {"name": "app", "version": 1})
    assert [os.path.basename(name) for name in snapdiff.diff(tmp_path).snapshots] == ["start", "middle", "end"]


@pytest.mark.parametrize("kept", [0.2, 0.6, 0.99])
def test_cut_off_file(cli, tmp_path, kept):
    text = json.dumps(heap(items=20))
    (tmp_path / "a").write_text(text[: int(kept * len(text))])
    assert_refused(cli("show", tmp_path / "a"), tmp_path / "a", "cut off")


@pytest.mark.parametrize(
    ("where", "kind", "type_name", "holder"),
    [
        ("in_array", "container", "Session", "list[*]"),
        ("in_map", "cache", "Order", "<a Map or Set: Order>"),
        ("in_cycles", "cache", "Peer", "<a Map or Set: Peer>"),
        ("timers", "timers", "Timeout", "<native code: Timeout>"),
    ],
)
def test_leaks_in_buns_files(tmp_path, where, kind, type_name, holder):
    def report(*counts):
        return snapdiff.diff(*(write(tmp_path / str(n), bun_heap(**{where: c})) for n, c in enumerate(counts)))

    (leak,) = report(200, 400, 600).findings
    assert (leak.kind, leak.types[0], leak.holder, leak.count_per_interval) == (kind, type_name, holder, 200)
    assert ("Large enough to hold them: byId." in leak.advice) == (kind == "cache")
    quiet = report(200, 190, 200)
    assert quiet.verdict == "no-leak" and any("no references from a Map" in note for note in quiet.notes)


@pytest.mark.parametrize(("prefix", "verdict"), [("", "no-leak"), ("id ", "leak")])
def test_buns_cache_of_numbers_is_no_leak_but_other_strings_of_its_roots_are(tmp_path, prefix, verdict):
    heaps = (bun_heap(rooted_texts=[f"{prefix}{n}" for n in range(count)]) for count in (300, 600, 900))
    report = snapdiff.diff(*(write(tmp_path / str(n), heap) for n, heap in enumerate(heaps)))
    assert report.verdict == verdict and not any("for you" in leak.advice for leak in report.findings)


def bun_report(folder, table_kib, in_map=None):
    pairs = zip(table_kib, in_map or [0] * len(table_kib), strict=True)
    heaps = (bun_heap(in_map=count, table_bytes=kib << 10) for kib, count in pairs)
    return snapdiff.diff(*(write(folder / str(n), heap) for n, heap in enumerate(heaps)))


@pytest.mark.parametrize(
    ("table_kib", "longer"),
    [([32, 128, 128, 128], "twice"), ([512] * 3 + [2560] * 5, "3 times"), ([512, 512, 512, 2560], "5 times")],
)
def test_buns_table_of_numbers_that_may_still_be_filling_is_a_suspect(tmp_path, table_kib, longer):
    report = bun_report(tmp_path, table_kib)
    (suspect,) = report.findings
    assert (report.verdict, suspect.holder) == ("suspect", "byId")
    assert f"Log its .size, or run {longer} as long" in suspect.details[-1]


@pytest.mark.parametrize(
    ("table_kib", "in_map"),
    [
        ([512] * 4, None),
        ([32] + [128] * 7, None),  # a leak would have filled it
        ([32, 128, 32, 32], None),
        ([32, 128, 128, 128], [600, 1100, 1100, 1100]),  # its entries show that it has stopped
    ],
)
def test_buns_table_that_is_not_filling_is_no_leak(tmp_path, table_kib, in_map):
    assert bun_report(tmp_path, table_kib, in_map).verdict == "no-leak"


def test_buns_map_without_a_name_is_said_to_have_none(tmp_path):
    paths = [write(tmp_path / str(n), bun_heap(in_map=200 * n, is_named=False)) for n in (1, 2, 3)]
    assert "hold them: a variable whose name is not recorded." in snapdiff.diff(*paths).findings[0].advice


@pytest.mark.parametrize(
    ("holder", "path"),
    [
        ("(Handle scope)", "globalThis.world.zone[*]"),
        ("(Strong roots)", "globalThis.world.zone[*]"),
        ("(Stack roots)", "rows[*]"),
    ],
)
def test_scope_that_only_the_compilers_handles_keep_does_not_start_paths(tmp_path, holder, path):
    variables = [("internal", "scope_info", 5), ("context", "rows", 10), ("context", "f", 6)]

    def snapshot(count):
        return tables_of([
            ("synthetic", "", 0, [("element", 1, 1), ("shortcut", "global", 2), ("element", 2, 3)]),
            ("synthetic", holder, 0, [("internal", "1", 4)]),
            ("object", "global", 10, [("property", "world", 9)]),
            ("hidden", "system / NativeContext", 5, [("internal", "global_object", 2)]),
            ("object", "system / Context", 10, variables),
            ("hidden", "system / ScopeInfo", 10, []),
            ("closure", "f", 10, [("internal", "context", 4), ("internal", "shared", 7)]),
            ("code", "f", 10, [("internal", "script", 8)]),
            ("code", "/app/main.js", 10, []),
            ("object", "World", 10, [("property", "zone", 10)]),
            ("object", "Array", 16, [("element", n, 11 + n) for n in range(count)]),
            *[("object", "Item", 100, [])] * count,
        ])  # fmt: skip

    (leak,) = snapdiff.diff(*(write(tmp_path / str(n), snapshot(300 * n)) for n in (1, 2, 3))).findings
    assert leak.holder == path


def test_kind_of_node_that_the_header_does_not_list_is_the_engines(cli, tmp_path):
    data = heap()
    data["nodes"][9 * len(FIELDS)] = 15
    assert cli("show", write(tmp_path / "a", data), "--format", "json").json["bytes"] == 532


@pytest.mark.parametrize("separator", [",", "\n,", ", ", ",\r\n"])
def test_numbers_of_every_length_are_read_across_pieces(monkeypatch, separator):
    monkeypatch.setattr(scanner, "_PIECE_BYTES", 61)
    numbers = [int("9876543210123456"[at : at + length]) for at in range(1, 16) for length in range(1, 16)]
    reader = scanner.Scanner(io.BytesIO(f'{{"a":[{separator.join(map(str, numbers))}],"b":1}}'.encode()))
    assert reader.next_key() == "a"
    assert [number for values, _ in reader.numbers() for number in values.tolist()] == numbers
    assert reader.next_key() == "b"


def numbers_in(array):
    reader = scanner.Scanner(io.BytesIO(f'{{"a":{array},"b":"[x"}}'.encode()))
    reader.next_key()
    return [pair for values, depths in reader.numbers() for pair in zip(values.tolist(), depths.tolist(), strict=True)]


@pytest.mark.parametrize("piece_bytes", [6, 7, 64, 1000])
def test_nested_numbers_have_their_depths(monkeypatch, piece_bytes):
    monkeypatch.setattr(scanner, "_PIECE_BYTES", piece_bytes)
    expected = [(1, 1), (100_000_005, 2), (2**53, 3), (10_000_000, 2), (0, 1)]
    assert numbers_in(f"[1,[100000005,[],[{2**53}],10000000],0]") == expected


@pytest.mark.parametrize("item", [2**53 + 1, 10**16 + 1, 10**30, "1.5", "1e3", "null", '"1"', "{}", "é"])
def test_table_with_anything_but_whole_numbers_is_refused(item):
    with pytest.raises(Damaged, match="whole numbers"):
        numbers_in(f"[1,{item},2]")


@pytest.mark.parametrize(
    ("name", "content", "advice"),
    [
        ("a.json", b'{"head":{"callFrame":{"functionName":"(root)"},"selfSize":0}}', "v8.writeHeapSnapshot()"),
        ("a", b'{"version":3,"type":"Inspector","nodes":[0]}', "JavaScriptCore"),
        ("A.MEMSNAP2", b"\0\1\0\0\0\xff\xff", "com.unity.memoryprofiler"),
        ("a.memsnap3", b'{"m_NativeTypes":[]}', "com.unity.memoryprofiler"),
    ],
)
def test_file_of_another_kind_is_named_with_what_to_record(cli, tmp_path, name, content, advice):
    (tmp_path / name).write_bytes(content)
    for argument in (tmp_path / name, tmp_path, tmp_path / "*"):
        assert_refused(cli("diff", argument), tmp_path / name, advice)


@pytest.mark.parametrize(
    ("table", "place"), [("nodes", 0), ("nodes", 1), ("nodes", 4), ("edges", 0), ("edges", 4), ("edges", 2)]
)
@pytest.mark.parametrize("value", [256, 2**40, 0.5, "x"])
def test_no_index_reaches_a_kernel_unchecked(cli, tmp_path, table, place, value):
    data = heap()
    data[table][place] = value
    assert_refused(cli("show", write(tmp_path / "a", data)), "corrupt")


@slow
def test_random_damage_is_refused_or_survived(tmp_path):
    good, choose, refused = write(tmp_path / "good", heap(items=5, logged=1)), random.Random(0), 0
    for _ in range(200):
        damaged = bytearray(good.read_bytes())
        damaged[choose.randrange(len(damaged))] = choose.choice(b'0123456789"],')
        (tmp_path / "bad").write_bytes(damaged)
        try:
            snapdiff.diff(good, tmp_path / "bad")
        except snapdiff.SnapdiffError:
            refused += 1
    assert 50 < refused < 195


def test_v8_file_with_endless_tables(tmp_path, cli):
    (tmp_path / "bad").write_bytes(V8_START + b"0,0,1,8,0]" + b',"more":1' * 1_000_000 + b"}")
    assert_refused(cli("show", tmp_path / "bad"), "bad", "more tables")
