"""A timer catches a program's work in progress at random heights. The snapshots are synthetic."""

import pytest

import snapdiff
from snapdiff.storage.schema import Frame, Origin
from tests.support.heaps import Heap

UNEVEN, EVEN = (100, 150, 300, 2000), (200, 800, 1400, 2000)  # of entries with 10 kB each
LINE, OTHER_LINE = [Frame("app.py", 7)], [Frame("app.py", 99)]
LEVEL_PEAKS, RISING_PEAKS = (30e6,) * 4, (30e6, 30e6, 32e6, 49e6)


def facts_of(number, peaks=LEVEL_PEAKS, freed_bytes=500e6, churn_line=LINE, **others):
    return {
        "taken_at": 1000 + 10 * number,
        "every_s": 10,
        "is_sampled": True,
        "dropped_bytes_per_s": int(freed_bytes / 10),
        "churn_sites": [(int(freed_bytes), churn_line)],
        "peak_at": 1000,
        "peak_stacks": [(int(peaks[number]), LINE)],
        **others,
    }


def report_on(folder, counts=UNEVEN, has_new_addresses=True, has_new_samples=False, **facts):
    for number, count in enumerate(counts):
        heap = Heap()
        entries = heap.add_list("batch", "Step", count, 10_000)
        if has_new_addresses:
            heap.ids = {entry: 16 * (entry + 10_000 * (number + 1)) for entry in entries}

        def sample(columns, _, count=count, first=number * has_new_samples):
            columns["object_stack"] = [0, 0, *(int(at % 10 == first) for at in range(count))]
            columns["stack_weight"] = [0, 10]

        heap.write(folder / f"{number}.snapdiff", change=sample, **facts_of(number, **facts))
    return snapdiff.diff(folder)


@pytest.mark.parametrize(
    "changes",
    [{}, {"counts": (0, 0, 0, 2000)}, {"has_new_addresses": False, "has_new_samples": True}],
    ids=["rising by chance", "only in the last", "at the same addresses"],
)
def test_batch_of_a_line_that_frees_far_more_and_whose_peak_stays_is_no_leak(tmp_path, changes):
    report = report_on(tmp_path, **changes)
    assert (report.verdict, [entry.kind for entry in report.bounded]) == ("no-leak", ["working"])


@pytest.mark.parametrize(
    "changes",
    [
        {"has_new_addresses": False},
        {"counts": EVEN},
        {"peaks": RISING_PEAKS},
        {"freed_bytes": 30e6},
        {"churn_line": OTHER_LINE},
        {"every_s": None},
    ],
    ids=["entries stay", "steady", "the peak follows", "little is freed", "another line frees", "no timer"],
)
def test_without_any_one_part_of_that_evidence_it_is_a_leak(tmp_path, changes):
    assert report_on(tmp_path, **changes).verdict == "leak"


@pytest.mark.parametrize(
    ("peaks", "verdict"),
    [(LEVEL_PEAKS, "no-leak"), (RISING_PEAKS, "leak"), ((1e6,) * 4, "leak")],
    ids=["under way", "the peak follows", "the line never had that much"],
)
def test_native_memory_of_a_call_that_is_under_way(tmp_path, peaks, verdict):
    for number, count in enumerate(UNEVEN):
        sites = [(10_000 * count, [Frame("stack.so", 0, "native", Origin.RUNTIME), *LINE])]
        facts = facts_of(number, peaks) | {"native_sites": sites, "figures": {"allocated_bytes": 10_000 * count}}
        Heap().write(tmp_path / f"{number}.snapdiff", **facts)
    assert snapdiff.diff(tmp_path).verdict == verdict


@pytest.mark.parametrize(
    ("changes", "verdict"),
    [
        ({}, "no-leak"),
        ({"has_new_addresses": False}, "leak"),
        ({"counts": EVEN}, "leak"),
        ({"figures": {"resident_bytes": 200_000_000}}, "leak"),
    ],
    ids=["all gone", "entries stay", "steady", "a tenth of the process"],
)
def test_without_the_samplers_evidence_only_a_slight_rise_is_work_in_progress(tmp_path, changes, verdict):
    facts = {"is_sampled": False, "figures": {"resident_bytes": 2_000_000_000}}
    assert report_on(tmp_path, **facts | changes).verdict == verdict
