"""Which lines a finding names, on synthetic snapshots."""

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
