"""A runtime that `formats.py` does not list borrows neither the advice nor the public names of another."""

import sys

import pytest

import snapdiff
from snapdiff import readers
from snapdiff.formats import format_of
from snapdiff.readers.unity.container import MAGIC
from snapdiff.storage.schema import Frame, Origin
from tests.support.heaps import list_series
from tests.support.redaction import decompressed

UNLISTED = "lua"


def test_unlisted_runtime_gets_generic_advice(tmp_path):
    def finding(runtime):
        paths = list_series(tmp_path, (100, 200, 300), type_name="threading.Thread", name="workers", runtime=runtime)
        (leak,) = snapdiff.diff(*paths).findings
        return leak.kind, leak.advice

    assert finding("cpython")[0] == "threads"
    advice = "Remove the entries of workers when they are finished with, or limit its size."
    assert finding(UNLISTED) == ("container", advice)


@pytest.mark.parametrize(("runtime", "are_kept"), [("cpython", True), (UNLISTED, False)])
def test_unlisted_runtime_has_every_name_redacted(tmp_path, cli, runtime, are_kept):
    def from_library(_, tables):
        tables["frames"] = [Frame("argparse.py", 7, "parse_args", Origin.RUNTIME)]

    list_series(tmp_path, (5, 9), type_name="bytearray", name="zebras", change=from_library, runtime=runtime)
    assert cli("redact", tmp_path, "--out", tmp_path / "copies").status == 0
    data = decompressed(tmp_path / "copies")
    assert [name in data for name in (b'"bytearray"', b'"list"', b"argparse")] == [are_kept] * 3
    assert b"zebras" not in data and b'"app"' not in data


def test_file_does_not_load_the_readers_that_its_start_rules_out(tmp_path, monkeypatch):
    for name in ("unity", "snapdiff_file"):
        monkeypatch.setitem(sys.modules, f"snapdiff.readers.{name}", None)
    (path := tmp_path / "a.heapsnapshot").write_text('{"snapshot":{"meta":')
    assert readers.reader_of(str(path))
    assert format_of("unity").magic == MAGIC
