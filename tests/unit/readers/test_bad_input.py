"""Bad input gets one line that names the file, the cause and the next step, and exit status 2."""

import gzip
import mmap
import os
import pickle
import random

import pytest

import snapdiff
from snapdiff.graph.holders import holder_tree
from snapdiff.graph.paths import object_path
from snapdiff.readers.common.files import mapped
from snapdiff.storage.schema import Frame, Note
from tests.support.commands import assert_refused
from tests.support.heaps import Heap, list_series
from tests.support.programs import ROOT


@pytest.fixture
def good(tmp_path):
    return list_series(tmp_path, (50,))[0]


def flip_data(whole):
    at = whole.index(b"object_id/0") + 30
    return whole[:at] + bytes([whole[at] ^ 0xFF]) + whole[at + 1 :]


@pytest.mark.parametrize("command", ["diff", "show", "why"])
@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (None, "does not exist"),
        (lambda whole: b"", "is empty"),
        (lambda whole: whole[: len(whole) // 2], "cut off"),
        (flip_data, "corrupt"),
        (lambda whole: b"cos\nsystem\n(S'true'\ntR.", "not a snapshot"),
    ],
    ids=["missing", "empty", "cut off", "corrupt", "foreign"],
)
def test_spoilt_file(cli, good, tmp_path, command, spoil, cause):
    bad = tmp_path / "bad.snapdiff"
    if spoil:
        bad.write_bytes(spoil(good.read_bytes()))
    arguments = {"diff": (good, bad), "show": (bad,), "why": (bad, "Item")}[command]
    assert_refused(cli(command, *arguments), bad, cause)


def test_newer_version(cli, tmp_path):
    assert_refused(cli("show", Heap().write(tmp_path / "new", version=3)), "new has format version 3", "Upgrade")


def test_one_snapshot_alone(cli, good, tmp_path):
    assert_refused(cli("diff", good), good, "needs two")
    assert_refused(cli("diff", tmp_path), good, "needs two")


def test_different_runtimes(cli, good, tmp_path):
    assert_refused(cli("diff", good, Heap().write(tmp_path / "other", runtime="v8")), "other is of v8", "synthetic")


def test_nothing_to_diff(cli, tmp_path):
    assert_refused(cli("diff", tmp_path), tmp_path, "no snapshots")
    assert_refused(cli("diff", tmp_path / "*.snapdiff"), "matches no snapshots")


def test_output_never_overwrites_a_snapshot(cli, good, tmp_path):
    before = good.read_bytes()
    assert_refused(cli("diff", good, good, "--svg", good), good, "is a snapshot")
    assert_refused(cli("diff", good, good, "--out", tmp_path / "none" / "report"), "cannot be written")
    assert good.read_bytes() == before


def test_unknown_type_and_id(cli, good):
    assert_refused(cli("why", good, "Iten"), "Did you mean Item?")
    assert_refused(cli("why", good, "--id", 17), "no object with id 17")
    assert_refused(cli("why", good), "either a type or one --id")


@pytest.mark.parametrize(
    "column",
    [
        "object_id",
        "object_type",
        "object_degree",
        "object_stack",
        "ref_target",
        "ref_label",
        "root_object",
        "root_label",
        "root_kind",
        "stack_depth",
        "stack_frame",
    ],
)
@pytest.mark.parametrize("value", [99, 2**32 - 1, None], ids=["beyond", "negative", "short"])
def test_no_index_reaches_a_kernel_unchecked(tmp_path, column, value):
    def change(columns, tables):
        columns[column][-1:] = [] if value is None else [value]

    with pytest.raises(snapdiff.SnapdiffError, match="is corrupt"):
        snapdiff.load(list_series(tmp_path, (5,), change=change)[0])


def test_random_damage_is_refused_or_harmless(good, tmp_path):
    whole, choose, refused = good.read_bytes(), random.Random(0), 0
    for _ in range(400):
        damaged = bytearray(whole)
        damaged[choose.randrange(len(whole))] = choose.randrange(256)
        (tmp_path / "bad").write_bytes(damaged)
        try:
            assert len(snapdiff.load(tmp_path / "bad")) == 52
        except snapdiff.SnapdiffError:
            refused += 1
    assert refused > 100


def test_file_of_format_version_1_opens_whole():
    """A synthetic file with every column in use. It is never written again: a new version gets a file of its own."""
    snapshot = snapdiff.load(ROOT / "tests" / "data" / "formats" / "version-1.snapdiff")
    assert snapshot.about[1:6] == ("synthetic", "1.0", "one", 1000, 900)
    assert snapshot.about.metrics.resident_bytes == 5000
    assert (snapshot.ids.tolist(), snapshot.sizes.tolist()) == ([16, 32, 48, 64, 80], [64, 72, 100, 100, 30])
    assert [snapshot.types[number].name for number in snapshot.type_of] == ["module", "list", "Item", "Item", "Held"]
    assert [snapshot.stacks[stack] for stack in snapshot.stack_of] == [[Frame("app.py", 7)]] * 5
    tree = holder_tree(snapshot)
    paths = ["app", "app.items", "app.items[*]", "app.items[*]", "<native code: Held>"]
    assert [str(object_path(tree, obj)) for obj in range(5)] == paths
    assert snapshot.ref_targets.tolist() == [1, 2, 3, 3]
    assert [snapshot.names[name] for name in snapshot.notes[Note.NAME].values] == ["first"]


def test_files_are_read_where_mapping_rewinds_them_as_on_windows(tmp_path, monkeypatch):
    def rewinding(descriptor, *arguments, real=mmap.mmap, **options):
        os.lseek(descriptor, 0, os.SEEK_SET)
        return real(descriptor, *arguments, **options)

    monkeypatch.setattr(mmap, "mmap", rewinding)
    (tmp_path / "a.gz").write_bytes(gzip.compress(b"content"))
    assert mapped(str(tmp_path / "a.gz")).tobytes() == b"content"
    (tmp_path / "b").write_bytes(pickle.dumps([[f"Type{n}", 1, 8] for n in range(20_000)]))
    assert len(snapdiff.load(tmp_path / "b")) == 20_000
