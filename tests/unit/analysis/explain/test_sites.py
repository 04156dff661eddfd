"""Which lines a finding names, on synthetic snapshots."""

import pytest

import snapdiff
from snapdiff.storage.schema import Frame, Origin
from tests.support.heaps import LEAKING, Heap


def test_line_outside_imports_is_named_though_three_within_imports_made_more(tmp_path):
    frames = [Frame("kit.py", line, "make", Origin.LIBRARY) for line in (1, 2, 3, 4)]
    frames.append(Frame("<frozen importlib._bootstrap>", 9, "_find_and_load", Origin.RUNTIME))

    def snapshot(count):
        def give_stacks(columns, tables):
            tables["frames"] = frames
            columns |= {"stack_depth": [0, 2, 2, 2, 1], "stack_frame": [0, 4, 1, 4, 2, 4, 3]}
            columns["object_stack"] = [0, 0, *[1, 1, 1, 2, 2, 2, 3, 3, 3, 4] * (count // 10)]

        heap = Heap()
        heap.add_list("items", "Item", count)
        return heap.write(tmp_path / f"{count}.snapdiff", change=give_stacks)

    (leak,) = snapdiff.diff(*map(snapshot, LEAKING)).findings
    assert leak.sites == ["make kit.py:4"]


@pytest.mark.parametrize(("items_stack", "line", "is_borrowed"), [(0, 1, True), (2, 2, False)])
def test_line_of_the_list_stands_in_for_items_without_a_sample_only_with_a_note(
    tmp_path, items_stack, line, is_borrowed
):
    def snapshot(count):
        def give_stacks(columns, tables):
            tables["frames"] = [Frame("app.py", line, "step", Origin.USER) for line in (1, 2)]
            columns |= {"stack_depth": [0, 1, 1], "stack_frame": [0, 1], "stack_weight": [0, 1, 1]}
            columns["object_stack"] = [0, 1, *[items_stack] * count]

        heap = Heap()
        heap.add_list("items", "Item", count)
        return heap.write(tmp_path / f"{count}.snapdiff", change=give_stacks, is_sampled=True)

    (leak,) = snapdiff.diff(*map(snapshot, LEAKING)).findings
    assert leak.sites[0] == f"step app.py:{line}"
    assert any("made their holder grow" in detail for detail in leak.details) == is_borrowed


def test_line_that_makes_the_entries_is_named_though_their_parts_have_all_the_bytes(tmp_path):
    def snapshot(count):
        def give_stacks(columns, tables):
            tables["frames"] = [Frame("app.py", line, "step", Origin.USER) for line in (1, 2)]
            columns |= {"stack_depth": [0, 1, 1], "stack_frame": [0, 1]}
            columns["object_stack"] = [0, 0, *[1] * count, *[2] * count]

        heap = Heap()
        for worker in heap.add_list("workers", "Worker", count):
            heap.add("bytearray", 200_000, worker, ".buffer")
        return heap.write(tmp_path / f"{count}.snapdiff", change=give_stacks)

    (leak,) = snapdiff.diff(*map(snapshot, LEAKING)).findings
    assert leak.sites == ["step app.py:2", "step app.py:1"]


def test_native_memory_is_put_down_to_the_library_that_gains_and_not_to_the_largest(tmp_path):
    line = Frame("app.py", 8, "plot", Origin.USER)
    for number in range(4):
        sizes = {"blas.so": 900_000_000, "canvas.so": 20_000_000 * (number + 1)}
        sites = [(size, [Frame(name, 0, "native", Origin.RUNTIME), line]) for name, size in sizes.items()]
        figures = {"allocated_bytes": sum(sizes.values())}
        Heap().write(tmp_path / f"{number}.snapdiff", taken_at=1000 + 60 * number, figures=figures, native_sites=sites)
    (leak,) = snapdiff.diff(tmp_path).findings
    assert leak.sites == ["plot app.py:8"]
    assert "The native memory is allocated by canvas.so." in leak.details
    assert "ctypes" not in leak.advice
