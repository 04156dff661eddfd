"""What the Unity reader makes of whole, messy and damaged files."""

import gzip
import random
import struct

import numpy as np
import pytest

import snapdiff
from tests.support.commands import assert_refused
from tests.support.programs import slow
from tests.support.unity_files import HEAP, VM, Capture, small_game, unity_series


def totals(outcome):
    return {(row["key"], row["space"]): (row["count"], row["bytes"]) for row in outcome.json["types"] if row["bytes"]}


def shown(cli, path):
    return cli("show", path, "--format", "json", "--top", 0)


@pytest.mark.parametrize("version", range(8, 21))
@pytest.mark.parametrize(
    ("word", "mono", "chunk_bytes"), [(8, True, 13), (8, False, 512), (4, True, 512), (4, False, 7)]
)
def test_live_objects_and_their_sizes(cli, tmp_path, version, word, mono, chunk_bytes):
    outcome = shown(
        cli, small_game(version=version, word=word, mono=mono).write(tmp_path / "a", chunk_bytes=chunk_bytes)
    )
    managed = {"Pose[]": 8, "InStructArray": 2, "Derived": 4, "Pinned": 2, "UnityEngine.Texture2D": 3}
    assert outcome.err == "" and totals(outcome) == {
        **{(name, "heap"): (1, words * word) for name, words in managed.items()},
        ("System.String", "heap"): (1, 2 * word + 4 + 8),
        ("Texture2D", "native"): (1, 100),
        ("Texture2D", "gpu"): (1, 900),
    }


def test_gzipped_file_reads_the_same_and_why_names_fields_and_ids(cli, tmp_path):
    plain = small_game().write(tmp_path / "plain")
    (tmp_path / "packed").write_bytes(gzip.compress(plain.read_bytes()))
    assert totals(shown(cli, tmp_path / "packed")) == totals(shown(cli, plain))
    assert cli("why", tmp_path / "packed", "InStructArray", "--format", "json").json["paths"] == [
        "World.poses[*].target"
    ]
    texture = cli("why", plain, "--id", -2, "--format", "json").json["objects"]
    named = {"path": "<no holder: Texture2D>/Sky", "value": "Sky"}
    assert texture == [{"id": -2, "type": "Texture2D", "bytes": 100, "retained_bytes": 1024, **named}]
    assert cli("why", plain, "Texture2D", "--format", "json").json["count"] == 1


def test_long_chain_and_tables_that_must_be_enlarged(tmp_path):
    game, link = Capture(word=4), 0
    for _ in range(30_000):
        link = game.new("Link", rest=link)
    game.static("World.chain", game.array("Link", [link] * 100_000))
    snapshot = snapdiff.load(game.write(tmp_path / "a"))
    assert (int(snapshot.sizes.sum()), len(snapshot.ref_targets)) == (30_000 * 12 + 400_016, 130_000)


def test_more_objects_than_the_tables_first_have_room_for(tmp_path):
    game = Capture(word=4)
    smallest = [game.new("Empty") for _ in range(50_000)]
    game.static("World.twice", game.array("Empty", smallest + smallest[:100]))
    snapshot = snapdiff.load(game.write(tmp_path / "a"))
    assert int(snapshot.sizes.sum()) == 50_000 * 8 + 16 + 50_100 * 4
    assert snapshot.ids[snapshot.ref_targets[:50_100]].tolist() == smallest + smallest[:100]


def test_bad_pointers_and_repeated_handles_are_skipped_with_a_warning(cli, tmp_path):
    game = small_game()
    whole = totals(shown(cli, game.write(tmp_path / "whole")))
    too_long = [game.array("System.Byte", b"", length) for length in (10**6, 2**32 - 1)]
    game.handles += [*game.handles, 0, 8, 2**64 - 8, HEAP + len(game.heap) - 4, game.handles[0] + 8, *too_long]
    outcome = shown(cli, game.write(tmp_path / "messy"))
    assert totals(outcome) == whole and outcome.err.startswith(f"warning: {tmp_path / 'messy'} has managed references")


@pytest.mark.parametrize(
    ("options", "warning", "kept"),
    [
        ({"without": range(15, 35)}, "has no managed objects", ("Texture2D", "gpu")),
        ({"without": range(5, 15)}, "has no native objects", ("Derived", "heap")),
        ({"without": range(35, 58)}, "has no native allocations", ("Texture2D", "native")),
        ({"replace": {4: bytes(24)}}, "neither Mono's nor IL2CPP's", ("Texture2D", "gpu")),
        ({"replace": {0: struct.pack("<I", 21), 120: b"new"}}, "newer than 20", ("Derived", "heap")),
        ({"replace": {81: np.zeros(1, "S3")}}, "lacks the dimensions of textures", ("Texture2D", "gpu")),
        ({"replace": {120: b"new"}}, "entries of an unknown kind", ("Derived", "heap")),
    ],
)
def test_what_is_missing_gets_a_warning_and_the_rest_is_read(cli, tmp_path, options, warning, kept):
    outcome = shown(cli, small_game().write(tmp_path / "a", **options))
    (line,) = outcome.err.splitlines()
    assert warning in line and kept in totals(outcome) and outcome.json["warnings"] == [line.removeprefix("warning: ")]


@pytest.mark.parametrize("word", [4, 8])
def test_static_fields_of_format_20_are_read_for_every_thread(cli, tmp_path, word):
    game = small_game(word=word)
    poses, derived = np.frombuffer(bytes(game.types["World"]["statics"]), f"<u{word}").tolist()
    counted = struct.pack("<Q", 1) + game.pack(poses) + struct.pack("<Q", 2) + game.pack(0, derived)
    newer = {0: struct.pack("<I", 20), 102: [counted * (name == "World") for name in game.types]}
    path = game.write(tmp_path / "new", without=(26,), replace=newer)
    assert totals(shown(cli, path)) == totals(shown(cli, game.write(tmp_path / "old")))
    assert cli("why", path, "Derived", "--format", "json").json["paths"] == ["World.derived"]


def test_coreclr_heap_is_crawled_with_its_own_layout(cli, tmp_path):
    game = small_game(version=20, coreclr=True)
    game.on_stacks.append(game.new("Local"))
    game.types[game.define("Cell[,]", base="System.Object")]["flags"] |= 2 << 16
    bounds = struct.pack("<4i", 1, 2, 0, 0)
    game.static(
        "World.grid", game.place(game.pack(game.header("Cell[,]"), 2) + bounds + game.pack(0, game.new("Cell")))
    )
    outcome = shown(cli, path := game.write(tmp_path / "a"))
    sizes = {name: size for (name, space), (_, size) in totals(outcome).items() if space == "heap"}
    words = {"Pose[]": 6, "InStructArray": 1, "Derived": 3, "Pinned": 1, "UnityEngine.Texture2D": 2, "Local": 1}
    assert outcome.err == ""
    assert sizes == {name: 8 * count for name, count in words.items()} | {"System.String": 20, "Cell[,]": 48, "Cell": 8}
    assert cli("why", path, "Cell", "--format", "json").json["paths"] == ["World.grid[*]"]


def test_coreclr_capture_without_bytes_is_read_from_its_lists(tmp_path):
    def play(game, count):
        game.static("Replay.steps", game.list("Step", [game.new("Step", next=0) for _ in range(count)]))
        for _ in range(count):
            game.new("Garbage")

    report = snapdiff.diff(*unity_series(tmp_path, play, without=(18, 19), version=20, coreclr=True))
    assert [(leak.types[0], leak.holder) for leak in report.findings] == [("Step", "Replay.steps[*]")]
    assert "their bytes cannot be read" in report.warnings[0]


@pytest.mark.parametrize(
    "oddity",
    [
        {81: np.full(2, -1, "<i4")},
        {81: [struct.pack("<i", -1)]},
        {2: [b"\0" * 8], 0: np.array([18], "<u4")},
        {13: np.array([2**64 - 5], "<u8")},
        {11: ["Sky", "One name too many"]},
    ],
    ids=["longer column", "numbers of variable size", "values as arrays", "wrapped size", "longer texts"],
)
def test_what_unity_tolerates_changes_nothing(cli, tmp_path, oddity):
    outcome = shown(cli, small_game().write(tmp_path / "odd", replace=oddity))
    assert outcome.err == "" and totals(outcome) == totals(shown(cli, small_game().write(tmp_path / "plain")))


def test_column_that_the_result_needs_must_be_whole(cli, tmp_path):
    assert_refused(cli("show", small_game().write(tmp_path / "a", replace={28: np.zeros(2, "<i4")})), "entry 28")


@pytest.mark.parametrize("continues", [True, False])
def test_array_that_runs_past_its_section_keeps_what_is_there(cli, tmp_path, continues):
    game = Capture()
    game.static("Replay.steps", game.array("System.Object", [game.new("Step") for _ in range(10)]))
    sections = {18: np.array([HEAP, VM, HEAP + len(game.heap) - 16], "<u8")}
    sections[19] = [game.heap[:-16], game._managed()[19][1], game.heap[-16:] * continues]
    outcome = shown(cli, game.write(tmp_path / "a", replace=sections))
    assert totals(outcome)["Step", "heap"][0] == (10 if continues else 8)
    assert ("whose end was not captured (1)" in outcome.err) != continues


def test_types_without_an_instance_are_never_laid_out(tmp_path, monkeypatch):
    monkeypatch.setattr("snapdiff.readers.unity.layouts._MOST_SLOTS", 100)
    game = small_game()
    for number in range(200):
        game.define(f"Unused{number}", base="System.MulticastDelegate")
        game.static(f"Unused{number}.s_Instance", 0)
    snapshot = snapdiff.load(game.write(tmp_path / "a"))
    assert len(snapshot) == len(snapdiff.load(small_game().write(tmp_path / "b")))


def test_missing_connections_get_a_warning(cli, tmp_path):
    game = small_game()
    game.game_object("Player")
    assert "has no connections" in shown(cli, game.write(tmp_path / "a", without=(16, 17))).err


def test_table_that_only_the_later_capture_has_is_no_leak(cli, tmp_path):
    game = small_game()
    for _ in range(100):
        game.allocate("UnsafeUtility:Malloc(Persistent)", 100_000)
    outcome = cli("diff", game.write(tmp_path / "0", without=range(39, 58)), game.write(tmp_path / "1"))
    assert outcome.out.startswith("NO LEAK") and "only some of the snapshots have native allocations" in outcome.err


def test_folder_is_in_the_order_of_capture(tmp_path):
    for path, name in zip(unity_series(tmp_path, lambda *_: None), ("start", "later", "end"), strict=True):
        path.rename(tmp_path / name)
    (tmp_path / "jest.snap").write_text("exports[`a`] = `b`;")
    assert snapdiff.diff(tmp_path).snapshots == [str(tmp_path / name) for name in ("start", "later", "end")]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda whole: whole[:-1], "cut off"),
        (lambda whole: whole[:4], "cut off"),
        (lambda whole: gzip.compress(whole)[:-20], "cut off"),
        (lambda whole: whole[:-12] + b"\xff" * 8 + whole[-4:], "corrupt"),
        (lambda whole: whole[:4] + b"\7" + whole[5:], "older than 8"),
    ],
)
def test_damaged_file_gets_one_line(cli, tmp_path, spoil, cause):
    path = small_game().write(tmp_path / "a.snap")
    path.write_bytes(spoil(path.read_bytes()))
    assert_refused(cli("show", path), path, cause)


def test_types_that_contain_or_derive_from_themselves_end(cli, tmp_path):
    game = small_game()
    game.define("Ping", {"a": "Pong", "b": "Pong"}, size=16)
    game.define("Pong", {"a": "Ping", "b": "Ping"}, size=16)
    path = game.write(tmp_path / "a", replace={27: np.arange(len(game.types), dtype="<i4")})
    assert totals(shown(cli, path))["Derived", "heap"] == (1, 32)


@slow
def test_random_damage_is_refused_or_survived(tmp_path):
    game = small_game()
    game.component(game.game_object("Child", game.game_object("Top")), "MonoBehaviour")
    good = game.write(tmp_path / "good")
    whole, choose, refused = good.read_bytes(), random.Random(0), 0
    for number in range(150):
        damaged = bytearray(whole)
        for _ in range(5):
            damaged[choose.randrange(4, len(whole))] = choose.choice((0, 1, 0x7F, 0xFF))
        (tmp_path / str(number)).write_bytes(damaged)
        try:
            snapdiff.diff(good, tmp_path / str(number))
        except snapdiff.SnapdiffError:
            refused += 1
    assert 10 < refused < 140
