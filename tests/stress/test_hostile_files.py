"""Files that ask too much are refused quickly, and mutated ones never crash a parser."""

import gzip
import pickle
import zipfile

import pytest

from tests.stress import fuzzing
from tests.support.commands import assert_refused
from tests.support.heaps import Heap
from tests.support.programs import linux_only, python, slow

CAPPED = """
import resource, sys
from snapdiff.cli.app import dispatch
resource.setrlimit(resource.RLIMIT_AS, (3 << 30, 3 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
for arguments in sys.argv[1:]:
    try:
        dispatch(arguments.split())
    except SystemExit as ending:
        print(ending.code)
"""
CUDA_START = pickle.dumps({"segments": []}, 2)[:-1]
V8_START = b"""{"snapshot":{"meta":{"node_fields":["type","name","id","self_size","edge_count"],
"node_types":[["object"]],
"edge_fields":["type","name_or_index","to_node"],"edge_types":[["property"]]},
"node_count":1,"edge_count":0},"nodes":["""


@pytest.mark.parametrize("parser", fuzzing.PARSERS)
def test_mutated_samples_are_read_or_refused(tmp_path, parser):
    outcomes, faults = fuzzing.fuzz(parser, 150, tmp_path)
    assert not faults and outcomes["read"] and outcomes["refused"], "\n".join(faults)


@pytest.mark.parametrize(
    "key",
    [b")" + b"\x85" * 1_000_000, b")" + b"q\x09h\x09\x86" * 60, b")" + b"\x85(e" * 100_000],
    ids=["deep", "doubling", "deep, behind empty appends"],
)
def test_tuple_that_would_take_for_ever_to_hash(tmp_path, cli, key):
    (tmp_path / "bad").write_bytes(CUDA_START + key + b"Ns.")
    assert_refused(cli("show", tmp_path / "bad"), "bad", "the limit")


@slow
@linux_only
def test_bombs_are_refused_under_a_cap_on_memory_and_time(tmp_path):
    filler = gzip.compress(b" " * (1 << 24)) * 120  # 2 GB
    starts = {"v8": V8_START, "cuda": CUDA_START, "table": b"function 90\ndict 60\n", "log": b"0 1GB\n"}
    for name, start in starts.items():
        (tmp_path / name).write_bytes(gzip.compress(start) + filler)
    with zipfile.ZipFile(Heap().write(tmp_path / "zip"), "a", zipfile.ZIP_DEFLATED) as archive:
        for part in range(20):
            archive.writestr(f"ref_label/{part}", bytes(1 << 24))
    commands = [*(f"show {name}" for name in ("v8", "cuda", "table", "zip")), "trend log"]
    done = python(tmp_path, "-c", CAPPED, *commands)
    assert (done.stdout.split(), done.stderr.count("the limit")) == (["2"] * 5, 5), done.stderr


def test_frame_that_is_longer_than_its_pickle(tmp_path, cli):
    whole = pickle.dumps({"segments": []}, 4)
    (tmp_path / "bad").write_bytes(whole[:3] + (1 << 50).to_bytes(8, "little") + whole[11:])
    assert_refused(cli("show", tmp_path / "bad"), "bad", "cut off")


def rewritten(source, target, member, change):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for name in old.namelist():
            new.writestr(name, change(old.read(name)) if name == member else old.read(name))
    return target


def test_more_objects_than_kernels_can_number(tmp_path, cli):
    whole = Heap().write(tmp_path / "whole")
    claim = rewritten(whole, tmp_path / "bad", "header.json", lambda t: t.replace(b'th": 1,', b'th": 2147483648,'))
    assert_refused(cli("show", claim), "bad", "the limit")


def test_deeply_nested_json(tmp_path, cli):
    nest = b"[" * 200_000 + b"]" * 200_000
    rewritten(Heap().write(tmp_path / "whole"), tmp_path / "zip", "tables.json", lambda _: nest)
    (tmp_path / "v8").write_bytes(b'{"snapshot":{"meta":' + nest + b'},"nodes":[]}')
    (tmp_path / "totals").write_bytes(b'[["dict", 1, 1], ' + nest + b"]")
    for name in ("zip", "v8", "totals"):
        assert_refused(cli("show", tmp_path / name), name, "JSON")


@pytest.mark.parametrize("repeated", ["blocks", "trace"])
def test_small_pickle_that_stands_for_billions_of_entries(tmp_path, cli, repeated):
    segment = {"address": 0, "total_size": 512, "blocks": [{"size": 512, "state": "active_allocated"}] * 100_000}
    trace = [{"action": "alloc", "size": 512}] * 100_000
    data = {"segments": [segment] * 100_000} if repeated == "blocks" else {"device_traces": [trace] * 100_000}
    (tmp_path / "bad").write_bytes(pickle.dumps({"segments": []} | data))
    assert_refused(cli("show", tmp_path / "bad"), "bad", "several places")


def test_name_that_a_pickle_repeats_is_cut_short(tmp_path, cli):
    (tmp_path / "long").write_bytes(pickle.dumps([["dict", 1, 1], *[["x" * 1_000_000, 1, 8]] * 10_000]))
    largest = cli("show", tmp_path / "long", "--format", "json").json["types"][0]
    assert (largest["key"], largest["count"]) == ("x" * 1000, 10_000)


def test_v8_file_with_endless_tables(tmp_path, cli):
    (tmp_path / "bad").write_bytes(V8_START + b"0,0,1,8,0]" + b',"more":1' * 1_000_000 + b"}")
    assert_refused(cli("show", tmp_path / "bad"), "bad", "more tables")
