"""Following a container from one synthetic snapshot to the next."""

import pytest

import snapdiff
from snapdiff.storage.schema import Root, Trait
from tests.support.heaps import LEAKING, Heap


def list_that_a_call_hands_to_a_global(folder, counts):
    """Write a series in which only a running call has the list, until the last snapshot."""

    def add_call(columns, _):
        columns["root_kind"][1] = Root.STACK

    for number, count in enumerate(counts):
        heap = Heap()
        heap.roots.append((frame := heap.add("frame", 64), "app.build()"))
        owner = heap.module if number == len(counts) - 1 else frame
        items = heap.add("list", 56 + 8 * count, owner, ".items", Trait.COMMON | Trait.PLUMBING)
        for _ in range(count):
            heap.add("Item", 1000, items)
        heap.write(folder / f"{number}.snapdiff", change=add_call, taken_at=1000 + 60 * number)
    return folder


def test_entries_keep_their_history_when_their_list_moves_to_another_kind_of_root(tmp_path):
    (leak,) = snapdiff.diff(list_that_a_call_hands_to_a_global(tmp_path, LEAKING)).findings
    assert (leak.holder, leak.trend, leak.count_per_interval) == ("app.items[*]", "linear", pytest.approx(300))


def test_list_that_only_moves_to_another_kind_of_root_has_not_grown(tmp_path):
    report = snapdiff.diff(list_that_a_call_hands_to_a_global(tmp_path, [500] * 4))
    assert (report.verdict, report.bounded) == ("no-leak", [])
