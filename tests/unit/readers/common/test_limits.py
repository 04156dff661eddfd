"""Input that is nested too deeply is refused by every reader of JSON."""

from tests.support.commands import assert_refused
from tests.support.heaps import Heap, rewritten


def test_deeply_nested_json(tmp_path, cli):
    nest = b"[" * 200_000 + b"]" * 200_000
    rewritten(Heap().write(tmp_path / "whole"), tmp_path / "zip", "tables.json", lambda _: nest)
    (tmp_path / "v8").write_bytes(b'{"snapshot":{"meta":' + nest + b'},"nodes":[]}')
    (tmp_path / "totals").write_bytes(b'[["dict", 1, 1], ' + nest + b"]")
    for name in ("zip", "v8", "totals"):
        assert_refused(cli("show", tmp_path / name), name, "JSON")
