"""What `snapdiff show` leads with, and the waste that it lists, each beside a heap that has none."""

import dataclasses
import sys

import pytest

import snapdiff
from snapdiff.analysis.queries.contents import contents
from snapdiff.storage.schema import Frame, Note, SiteTotal
from tests.support.heaps import Heap, list_series


def shown(cli, folder, heap, notes=()):
    def add_notes(columns, _):
        rows = [(16 * (obj + 1), kind, value) for obj, kind, value in notes]
        columns |= {f"note_{name}": [row[at] for row in rows] for at, name in enumerate(("object", "kind", "value"))}

    return cli("show", heap.write(folder / "heap", change=add_notes), "--format", "json").json


def rows(answer, table, *keys):
    return [tuple(row[key] for key in keys) for row in answer[table]]


def test_it_leads_with_where_memory_piles_up_and_not_with_the_module(cli, tmp_path):
    heap = Heap()
    server = heap.add("Server", 50, heap.module, ".server")
    sessions = heap.add("list", 100, server, ".sessions")
    for _ in range(100):
        heap.add("bytes", 990, heap.add("Session", 10, sessions), ".body")
    heap.add("ndarray", 70_000, heap.add("Model", 50, server, ".model"), ".weights")

    answer = shown(cli, tmp_path, heap)

    assert rows(answer, "retained", "path", "type", "count", "retained_bytes", "site") == [
        ("app.server.sessions[*]", "Session", 100, 100_000, "app.py:7"),
        ("app.server.model.weights", "ndarray", 1, 70_000, "app.py:7"),
    ]
    assert answer["retained"][0]["largest_part"]["path"] == "app.server.sessions[*].body"
    text = cli("show", tmp_path / "heap").out
    assert text.index("app.server.sessions[*] (Session)") < text.index("Largest by type")


def test_few_siblings_lead_on_to_their_many_entries_and_keys_stay_with_their_values(cli, tmp_path):
    heap = Heap()
    for worker in heap.add_list("workers", "Worker", 2, size=10):
        queue = heap.add("list", 10, worker, ".queue")
        for _ in range(50):
            heap.add("Job", 100, queue)
    table = heap.add("dict", 100, heap.module, ".table")
    for _ in range(40):
        heap.add("str", 50, table, ".keys()[*]")
        heap.add("Row", 60, table)

    assert rows(shown(cli, tmp_path, heap), "retained", "path", "count", "retained_bytes") == [
        ("app.workers[*].queue[*]", 100, 10_000),
        ("app.table", 1, 4_500),
    ]


@pytest.mark.parametrize(
    ("group_of", "waste"),
    [
        (lambda n: 1 + n % 2, [("copies", 38, 380_000)]),
        (lambda n: n % 2, [("copies", 39, 390_000)]),  # every other one was compared, and all were equal
        (lambda n: 1 + n, []),
        (lambda n: 0, []),
    ],
)
def test_identical_copies(cli, tmp_path, group_of, waste):
    heap = Heap()
    notes = [(obj, Note.COPY_GROUP, group_of(n)) for n, obj in enumerate(heap.add_list("pages", "bytes", 40, 10_000))]
    assert rows(shown(cli, tmp_path, heap, notes), "waste", "kind", "count", "wasted_bytes") == waste


@pytest.mark.parametrize(
    ("kind", "entries", "waste"), [("Item", 10, ["sparse"]), ("NoneType", 9000, ["sparse"]), ("Item", 4000, [])]
)
def test_mostly_empty_list(cli, tmp_path, kind, entries, waste):
    heap = Heap()
    slots, entry = heap.add("list", 80_000, heap.module, ".slots"), heap.add(kind, 16)
    for _ in range(entries):
        heap.refer(slots, entry)
    assert [row["kind"] for row in shown(cli, tmp_path, heap)["waste"]] == waste


@pytest.mark.parametrize(("spare", "waste"), [(90_000, [("sparse", 90_000)]), (50_000, []), (sys.maxsize, [])])
def test_spare_room_that_the_file_states(cli, tmp_path, spare, waste):
    heap = Heap()
    notes = [(heap.add("Enemy[]", 100_000, heap.module, ".pool"), Note.SPARE_BYTES, spare)]
    assert rows(shown(cli, tmp_path, heap, notes), "waste", "kind", "wasted_bytes") == waste


def test_many_empty_containers(cli, tmp_path):
    heap = Heap()
    heap.add_list("tags", "set", 100, size=216)
    for full in heap.add_list("others", "set", 100, size=216):
        heap.refer(full, heap.module)
    assert rows(shown(cli, tmp_path, heap), "waste", "kind", "path", "wasted_bytes") == [
        ("empty", "app.tags[*]", 21_600)
    ]


@pytest.mark.parametrize(
    ("shown_bytes", "is_needed", "waste"),
    [(100, False, [("views", "app.slices[*]", 999_000)]), (100, True, []), (100_000, False, [])],
    ids=["pinned", "base-is-in-use", "views-cover-it"],
)
def test_views_of_one_base(cli, tmp_path, shown_bytes, is_needed, waste):
    heap = Heap()
    views, base = heap.add_list("slices", "ndarray", 10), heap.add("ndarray", 1_000_000)
    for view in views:
        heap.refer(view, base, ".base")
    if is_needed:
        heap.refer(heap.add_list("models", "Model", 1)[0], base, ".weights")
    notes = [(view, Note.VIEW_BYTES, shown_bytes) for view in views]
    assert rows(shown(cli, tmp_path, heap, notes), "waste", "kind", "path", "wasted_bytes") == waste


def test_folder_stands_for_its_last_snapshot_before_the_exit_unless_it_grew_since(cli, tmp_path):
    *_, running = list_series(tmp_path, (10, 20), metrics={"resident_bytes": (90, 100)}, trigger="time")
    for resident_bytes, is_used in ((110, False), (200, True)):
        figures = {"resident_bytes": resident_bytes}
        at_exit = Heap().write(tmp_path / "2.snapdiff", taken_at=2000, trigger="exit", figures=figures)
        assert cli("show", tmp_path, "--format", "json").json["file"] == str(at_exit if is_used else running)
    assert "as the program exited" in cli("show", at_exit).out


def test_its_json_is_not_taken_for_a_snapshot_and_can_be_written_again(cli, tmp_path):
    heap = Heap()
    for name in ("dict", "list", "tuple", "str", "function", "set"):
        heap.add(name, 100, heap.module)
    command = ("show", heap.write(tmp_path / "heap"), "--format", "json", "--out", tmp_path / "shown.json")
    assert [cli(*command).status, cli(*command).status] == [0, 0]


def test_snapshot_without_objects(cli, tmp_path):
    heap = Heap()
    heap.objects, heap.roots = [], []
    assert [shown(cli, tmp_path, heap)[key] for key in ("objects", "retained", "waste")] == [0, [], []]


@pytest.mark.parametrize(("weight", "count"), [(7, 100), (2, 50)], ids=["too-many", "some-have-no-site"])
def test_estimate_for_a_site_is_at_most_what_its_objects_have(cli, tmp_path, weight, count):
    heap = Heap()
    heap.add_list("frames", "bytearray", 100, size=1000)

    def sample(columns, _):
        columns |= {"object_stack": [0, 0] + [1, 0, 0, 0] * 25, "stack_weight": [0, weight]}

    path = heap.write(tmp_path / "heap", change=sample, is_sampled=True)
    for question in (("show", path), ("why", path, "frames")):
        assert rows(cli(*question, "--format", "json").json, "sites", "count", "bytes") == [(count, 1000 * count)]


def test_two_roots_of_one_name_do_not_hide_what_they_hold(cli, tmp_path):
    heap = Heap()
    heap.roots.append((heap.add("module", 64), "app"))  # as Node's two global objects
    for name in "abcdefgh":
        heap.add_list(name, "Item", 50, size=2000 if name == "c" else 1500)

    assert rows(shown(cli, tmp_path, heap), "retained", "path", "count")[0] == ("app.c[*]", 50)


@pytest.mark.parametrize(("native_bytes", "is_named"), [(9_000_000, True), (900, False)])
def test_much_native_memory_is_named_with_its_line(tmp_path, native_bytes, is_named):
    snapshot = snapdiff.load(list_series(tmp_path, (1000,))[0])
    sites = (SiteTotal(native_bytes, (Frame("app.py", 8),)),) * 2 + (SiteTotal(native_bytes, (Frame("app.py", 9),)),)
    about = snapshot.about._replace(native_sites=sites)

    notes = contents(dataclasses.replace(snapshot, about=about), 1).notes
    assert len(notes) == is_named
    assert all("about 27.0 MB" in note and "18.0 MB, was allocated at app.py:8" in note for note in notes)
