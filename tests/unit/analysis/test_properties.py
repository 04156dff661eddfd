"""What must hold for any heap. The heaps are random, from fixed seeds."""

import itertools
import random

import numpy as np
import pytest

import snapdiff
from snapdiff.redaction.storing import store
from tests.support.heaps import Heap

seeds = pytest.mark.parametrize("seed", range(8))


def random_heap(seed, leaked=0):
    """With cycles, shared objects and garbage."""
    choose, heap = random.Random(seed), Heap()
    for _ in range(200):
        holder = choose.randrange(len(heap.objects)) if choose.random() < 0.95 else None
        heap.add(
            f"Type{choose.randrange(9)}", choose.randrange(16, 900), holder, choose.choice(["[*]", ".a", ".b", ".c"])
        )
    for _ in range(80):
        heap.refer(choose.randrange(1, 201), choose.randrange(201), f".link{choose.randrange(3)}")
    for item in heap.add_list("leak", "Leaked", leaked):
        heap.refer(item, choose.randrange(201), ".owner")
    return heap


def shuffled(columns, _):
    order = random.Random(0).sample(range(len(columns["object_id"])), len(columns["object_id"]))
    starts = [0, *itertools.accumulate(columns["object_degree"])]
    for name, values in columns.items():
        if name.startswith("object_"):
            columns[name] = [values[row] for row in order]
        elif name.startswith("ref_"):
            columns[name] = [value for row in order for value in values[starts[row] : starts[row + 1]]]


def series(folder, seed, **options):
    return [random_heap(seed, 50 * n).write(folder / f"{n}.snapdiff", **options) for n in (1, 2, 3)]


@seeds
def test_what_is_written_is_what_is_read(tmp_path, seed):
    heap = random_heap(seed)
    store(snapdiff.load(heap.write(tmp_path / "first")), str(tmp_path / "second"))
    for snapshot in map(snapdiff.load, (tmp_path / "first", tmp_path / "second")):
        labels = [snapshot.labels[label] for label in snapshot.ref_labels]
        references = list(zip(labels, snapshot.ref_targets.tolist(), strict=True))
        held = [references[start:end] for start, end in itertools.pairwise(snapshot.ref_starts)]
        assert (
            list(zip([snapshot.types[t] for t in snapshot.type_of], snapshot.sizes, held, strict=True)) == heap.objects
        )


@seeds
def test_tables_add_up_to_the_totals(tmp_path, cli, seed):
    paths = [random_heap(seed + n, 50 * n).write(tmp_path / str(n)) for n in range(2)]
    shown = [cli("show", path, "--top", 0, "--format", "json").json for path in paths]
    report = snapdiff.diff(*paths)
    for table in ("types", "sites", "holders"):
        assert np.sum([(row["count"], row["bytes"]) for row in shown[1][table]], 0).tolist() == [
            shown[1]["objects"],
            shown[1]["bytes"],
        ]
    gains = {sum(row.bytes_delta for row in rows) for rows in report.growth.values()}
    assert gains == {shown[1]["bytes"] - shown[0]["bytes"], report.balance.findings + report.balance.other_objects}
    assert len(gains) == 1


@seeds
def test_snapshot_against_itself_is_no_leak(tmp_path, seed):
    report = snapdiff.diff(*[random_heap(seed, 100).write(tmp_path / "one")] * 3)
    assert (report.verdict, report.bounded, any(report.growth.values())) == ("no-leak", [], False)


@seeds
def test_order_of_the_objects_does_not_change_the_report(tmp_path, seed):
    report = snapdiff.diff(*series(tmp_path, seed)).to_dict()
    assert report["findings"] and snapdiff.diff(*series(tmp_path, seed, change=shuffled)).to_dict() == report
