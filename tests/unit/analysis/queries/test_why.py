"""`snapdiff why` on synthetic and stored snapshots."""

import shutil

import numpy as np
import pytest

import snapdiff
from snapdiff.analysis.queries.contents import contents
from snapdiff.analysis.queries.path_matching import PathMatcher
from snapdiff.graph.holders import holder_tree
from snapdiff.graph.paths import node_path, object_path
from tests.support.commands import assert_refused
from tests.support.heaps import LEAKING, Heap, list_series, series_folder
from tests.support.programs import SAMPLES, SHARED, skip_unless, slow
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
    assert_refused(cli("why", good), "Name either a type")


@pytest.fixture
def shop(tmp_path):
    heap = Heap()
    index = heap.add("dict", 10, heap.module, ".index")
    for order in heap.add_list("orders", "Order", 3):
        heap.refer(index, order)
        heap.add("Total", 7, order, '["grand total"]')
    link = heap.add("Link", 10, heap.module, ".head")
    for _ in range(9):
        link = heap.add("Link", 10, link, ".next")
    heap.add("Payload", 5, link, ".payload")
    return heap.write(tmp_path / "heap")


@pytest.mark.parametrize(
    ("path", "kind", "count"),
    [
        ("app.orders", "list", 1),
        ("app.index[*]", "Order", 3),
        ("app.orders[*]", "Order", 3),
        ('app.orders[*]["grand total"]', "Total", 3),
        ("app.orders[*][grand total]", "Total", 3),  # as a shell leaves it
        ("app.orders[*]['grand total']", "Total", 3),
        ("app.orders\n     [*]", "Order", 3),  # as a terminal wraps it
        ("orders[*]", "Order", 3),
        ("Link.payload", "Payload", 1),  # as advice names a library's container
        ("app.head", "Link", 1),
        ("app.head(.next)*", "Link", 10),
        ("app.head(.next)*.payload", "Payload", 1),
        ("app.head.payload", "Payload", 1),  # the path of its node
        ("app ... .payload", "Payload", 1),
    ],
)
def test_path_as_printed_or_typed(cli, shop, path, kind, count):
    answer = cli("why", shop, path, "--format", "json").json
    assert [(row["key"], row["count"]) for row in answer["types"]] == [(kind, count)]


def test_objects_and_what_they_hold_are_shown_by_path(cli, shop):
    answer = cli("why", shop, "Order", "--format", "json").json
    (path,) = answer["paths"]
    assert [obj["path"] for obj in answer["objects"]] == [path] * 3
    assert answer["holds"] == [{"path": f'{path}["grand total"]', "type": "Total", "count": 3, "retained_bytes": 21}]
    assert answer["sites"] == [{"key": "app.py:7", "count": 6, "bytes": 321}]


def test_wrong_path_gets_the_right_one(cli, shop):
    assert_refused(cli("why", shop, "app.ordres"), "no such path", "Did you mean app.orders?")
    assert_refused(cli("why", shop, "app.orders[*].customer"), "no such path")
    assert_refused(cli("why", shop, "((("), "no such path")


def test_name_that_is_both_a_type_and_a_path(cli, tmp_path):
    heap = Heap()
    heap.add("type", 500, heap.module, ".Order")
    heap.add_list("orders", "app.Order", 2)
    path = heap.write(tmp_path / "heap")

    as_type = cli("why", path, "app.Order", "--format", "json").json
    assert as_type["count"] == 2 and "--path app.Order" in as_type["notes"][0]
    assert cli("why", path, "--path", "app.Order", "--format", "json").json["bytes"] == 500


def test_finding_id_with_the_folder_the_last_file_or_that_file_alone(cli, tmp_path):
    folder = series_folder(tmp_path / "run")
    (finding,) = snapdiff.diff(folder).findings
    alone = shutil.copy(folder / "3.snapdiff", tmp_path)

    for named in (folder, folder / "3.snapdiff", alone):
        answer = cli("why", named, finding.id, "--format", "json").json
        assert (answer["count"], answer["paths"]) == (LEAKING[-1], [finding.holder])
    assert_refused(cli("why", folder, "0123456789ab"), "no finding 0123456789ab", "Take the id from snapdiff diff")


def test_finding_id_of_a_chain_needs_its_series(cli, tmp_path):
    for number, length in enumerate(LEAKING):
        heap = Heap()
        link = heap.add("Link", 100, heap.module, ".head")
        for _ in range(length - 1):
            link = heap.add("Link", 100, link, ".next")
        heap.write(tmp_path / f"{number}.snapdiff", taken_at=60 * number + 1)
    (finding,) = snapdiff.diff(tmp_path).findings

    assert finding.holder == "app.head(.next)*"
    assert cli("why", tmp_path / "3.snapdiff", finding.id, "--format", "json").json["count"] == LEAKING[-1]


@pytest.mark.parametrize(
    "folder",
    [
        pytest.param(folder, id=folder.name, marks=[] if folder.name == "unity_race_track" else slow)
        for folder in (
            *(SAMPLES / name for name in ("unity_race_track", "clones", "no_leak", "profiler_noise", "tensors")),
            *(SHARED / "samples" / name for name in ("unity/hallway", "v8/three-materials", "v8/tfjs-tensors")),
        )
    ],
)
def test_every_printed_path_is_taken_back(folder):
    skip_unless(folder.is_dir(), folder)
    report = snapdiff.diff(folder)
    snapshot = snapdiff.load(report.snapshots[-1])
    tree, shown = holder_tree(snapshot), contents(snapshot, 15)
    matcher = PathMatcher(tree)
    printed = {
        *(path for finding in report.findings + report.bounded for path in (finding.holder, *finding.other_holders)),
        *(row.key for row in report.growth["holder"][:30] if row.count_after),
        *(row.key for row in shown.holders),
        *(row.path for row in (*shown.retained, *shown.retained_by_program, *shown.waste)),
    }
    assert len(printed) > 15 and [path for path in printed - {None} if not len(matcher.objects(path))] == []

    for obj in np.unique(tree.host[np.random.default_rng(0).integers(len(snapshot), size=60)]).tolist():
        assert obj in matcher.objects(str(object_path(tree, obj))), str(object_path(tree, obj))
        node = int(tree.node_of[obj])
        assert node in matcher.nodes(str(node_path(tree.nodes, tree.node_labels, tree.labels, node)))


def test_this_of_a_javascript_module_is_taken_by_its_class(tmp_path):
    heap = Heap()
    heap.add("Listener", 10, heap.add("Emitter", 10, heap.module, ".this"), ".listener")
    matcher = PathMatcher(holder_tree(snapdiff.load(heap.write(tmp_path / "heap"))))
    assert matcher.objects("app.<Emitter>.listener").tolist() == [2]


def test_row_of_show_is_taken_with_its_type(cli, tmp_path):
    heap = Heap()
    heap.add_list("mixed", "app.Order", 3)
    heap.add("(string)", 20, heap.module + 1)
    path = heap.write(tmp_path / "heap")

    for row, count in (("app.mixed[*] (Order)", 3), ("app.mixed[*]\n    (string)", 1)):
        assert cli("why", path, row, "--format", "json").json["count"] == count
    assert_refused(cli("why", path, "app.mixed[*] (Total)"), "no such path")


def test_blank_name_and_bare_id(cli, shop):
    assert_refused(cli("why", shop, " "), "Name either a type")
    assert_refused(cli("why", shop, "64"), "use --id 64")
