"""A bad `.snapdiff` file gets exit status 2 and one line that names the file, the cause and the next step."""

import random

import pytest

import snapdiff
from snapdiff.storage.writer import draft_path, writing
from tests.support.commands import assert_refused
from tests.support.heaps import Heap, list_series, packed, rewritten
from tests.support.programs import slow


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


def test_version_3_needs_the_weights_of_its_stacks(cli, good, tmp_path):
    bad = rewritten(good, tmp_path / "bad.snapdiff", "header.json", lambda text: text.replace(b"stack_weight", b"gone"))
    assert_refused(cli("show", bad), bad, "corrupt")


def test_newer_version(cli, tmp_path):
    assert_refused(cli("show", Heap().write(tmp_path / "new", version=4)), "new has format version 4", "Upgrade")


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


@pytest.mark.parametrize(
    "data",
    [packed([16, 32]), packed([16, 32, 48, 64]), packed([16, 32, 48]) + b"\x80", b"\x80" * 10 + bytes(3)],
    ids=["too few", "too many", "cut off", "too long a value"],
)
def test_malformed_packed_column(tmp_path, cli, data):
    path = str(tmp_path / "bad.snapdiff")
    with writing(path, draft_path(path)) as writer:
        writer.extend_packed("object_id", data, 3)
        writer.finish({"runtime": "cpython"}, {"types": [], "labels": [], "names": [], "frames": []})
    assert_refused(cli("show", path), "bad.snapdiff", "column object_id has the wrong length")


@slow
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


def test_more_objects_than_kernels_can_number(tmp_path, cli):
    whole = Heap().write(tmp_path / "whole")
    claim = rewritten(whole, tmp_path / "bad", "header.json", lambda t: t.replace(b'th": 1,', b'th": 2147483648,'))
    assert_refused(cli("show", claim), "bad", "the limit")
