"""`snapdiff show` and `snapdiff why` on one synthetic snapshot."""

from tests.support.commands import assert_refused
from tests.support.heaps import Heap, list_series
from tests.support.reports import svg_texts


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


def test_unknown_type_and_id(cli, tmp_path):
    (good,) = list_series(tmp_path, (50,))
    assert_refused(cli("why", good, "Iten"), "Did you mean Item?")
    assert_refused(cli("why", good, "--id", 17), "no object with id 17")
    assert_refused(cli("why", good), "either a type or one --id")
