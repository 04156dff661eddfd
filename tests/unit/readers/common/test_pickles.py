"""Pickles that are damaged, or that ask for more than data, are refused."""

import gzip
import os
import pickle
import tracemalloc

import pytest

from tests.support.commands import assert_refused
from tests.support.cuda_files import CUDA_START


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


@pytest.mark.parametrize(
    "key",
    [b")" + b"\x85" * 1_000_000, b")" + b"q\x09h\x09\x86" * 60, b")" + b"\x85(e" * 100_000],
    ids=["deep", "doubling", "deep, behind empty appends"],
)
def test_tuple_that_would_take_for_ever_to_hash(tmp_path, cli, key):
    (tmp_path / "bad").write_bytes(CUDA_START + key + b"Ns.")
    assert_refused(cli("show", tmp_path / "bad"), "bad", "the limit")


def test_frame_that_is_longer_than_its_pickle(tmp_path, cli):
    whole = pickle.dumps({"segments": []}, 4)
    (tmp_path / "bad").write_bytes(whole[:3] + (1 << 50).to_bytes(8, "little") + whole[11:])
    assert_refused(cli("show", tmp_path / "bad"), "bad", "cut off")
