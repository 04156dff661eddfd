"""A timer catches a program's work in progress at random heights. The snapshots are synthetic."""

import pytest

import snapdiff
from snapdiff.storage.schema import TEMPORARY_LABEL, Frame, Label, Origin, Root, TypeInfo
from tests.support.heaps import Heap, list_series

UNEVEN, EVEN, LEVEL = (100, 150, 300, 2000), (200, 800, 1400, 2000), (3000, 3500, 2900, 3000)  # entries of 10 kB
LINE, OTHER_LINE = [Frame("app.py", 7)], [Frame("app.py", 99)]
RISING_FLOORS = (0, 6, 12, 20)  # in MB


def facts_of(number, floors=(0,) * 4, swings=(30,) * 4, line=LINE, program_floors=None, **others):
    return {
        "taken_at": 1000 + 10 * number,
        "every_s": 10,
        "is_sampled": True,
        "floor_bytes": (program_floors or floors)[number] * 10**6,
        "floor_sites": [(floors[number] * 10**6, line)],
        "ceiling_sites": [(int((floors[number] + swings[number]) * 10**6), line)] * bool(swings[number]),
        **others,
    }


def report_on(folder, counts=UNEVEN, has_new_addresses=True, has_new_samples=False, stored=(0,) * 4, **facts):
    """`stored` counts the entries from the same line in a second list, which keeps them."""
    for number, count in enumerate(counts):
        heap = Heap()
        heap.add_list("replay", "Step", stored[number], 10_000)
        entries = heap.add_list("batch", "Step", count, 10_000)
        heap.ids = {entry: 16 * (at + 10_000 * (number * has_new_addresses + 1)) for at, entry in enumerate(entries)}

        def sample(columns, _, count=count, number=number):
            batch = (int(at % 10 == number * has_new_samples) for at in range(count))
            columns["object_stack"] = [0, 0, *(int(at % 10 == 0) for at in range(stored[number])), 0, *batch]
            columns["object_birth"] = columns["object_stack"]
            columns["stack_weight"] = [0, 10]

        heap.write(folder / f"{number}.snapdiff", change=sample, **facts_of(number, **facts))
    return snapdiff.diff(folder)


@pytest.mark.parametrize(
    "changes",
    [{}, {"counts": (300, 0, 0, 2000)}, {"has_new_addresses": False, "has_new_samples": True}],
    ids=["rising by chance", "empty in between", "at the same addresses"],
)
def test_batch_of_a_line_that_swings_as_widely_above_a_level_floor_is_no_leak(tmp_path, changes):
    report = report_on(tmp_path, **changes)
    assert (report.verdict, [entry.kind for entry in report.bounded]) == ("no-leak", ["working"])


@pytest.mark.parametrize(
    "changes",
    [
        {"has_new_addresses": False},
        {"counts": EVEN},
        {"floors": (0, 1, 1, 3)},
        {"swings": (400, 2, 2, 30)},
        {"swings": (30, 30, 30, 0)},
        {"line": OTHER_LINE},
        {"every_s": None},
        {"program_floors": (50, 50, 51, 53)},
    ],
    ids=[
        *("entries stay", "steady", "floor rises", "only start-up swung", "at exit", "another line swings", "no timer"),
        "the program's floor rises",
    ],
)
def test_without_any_one_part_of_that_evidence_it_is_a_leak(tmp_path, changes):
    assert report_on(tmp_path, **changes).verdict == "leak"


@pytest.mark.parametrize(("bytes_per_sample", "verdict"), [(None, "suspect"), (1 << 20, "no-leak")])
def test_floor_may_vary_by_as_much_as_its_samples_explain(tmp_path, bytes_per_sample, verdict):
    report = report_on(tmp_path, (300, 0, 0, 2000), floors=(20, 20, 23, 28), bytes_per_sample=bytes_per_sample)
    assert report.verdict == verdict


def test_floor_that_another_list_raises_does_not_count_against_the_batch(tmp_path):
    report = report_on(tmp_path, stored=(600, 1200, 2000, 2700), floors=RISING_FLOORS)
    assert [leak.holder for leak in report.findings] == ["app.replay[*]"]


@pytest.mark.parametrize(("is_new", "verdict"), [(True, "no-leak"), (False, "suspect")], ids=["new list", "old list"])
def test_first_entries_of_a_list_that_was_there_before_may_be_a_rare_leak(tmp_path, is_new, verdict):
    for number, count in enumerate((0, 0, 0, 2000)):
        heap = Heap()
        if count or not is_new:
            heap.add_list("batch", "Step", count, 10_000)
        heap.write(tmp_path / f"{number}.snapdiff", **facts_of(number, is_sampled=False))
    assert snapdiff.diff(tmp_path).verdict == verdict


def test_one_large_entry_that_stays_is_not_taken_for_a_look_alike(tmp_path):
    for number, count in enumerate((0, 0, 1, 5)):
        heap = Heap()
        heap.add_list("probes", "ndarray", count, 700_000)
        heap.write(tmp_path / f"{number}.snapdiff", **facts_of(number, is_sampled=False))
    assert snapdiff.diff(tmp_path).verdict == "leak"


@pytest.mark.parametrize(("first_sample", "verdict"), [(0, "no-leak"), (1, "suspect")], ids=["moved", "new"])
def test_new_objects_at_the_addresses_of_a_batch_have_not_moved_from_it(tmp_path, first_sample, verdict):
    for number, (batch, retry) in enumerate(((2000, 0), (2000, 0), (2000, 0), (0, 2000))):
        heap = Heap()
        entries = heap.add_list("batch", "Record", batch, 1000) + heap.add_list("retry", "Record", retry, 1000)
        heap.ids = {entry: 16 * (10_000 + at) for at, entry in enumerate(entries)}

        def sample(columns, _, entries=entries, first=first_sample * (number == 3)):
            sampled = set(entries[first::10])
            columns["object_stack"] = [int(at in sampled) for at in range(len(columns["object_id"]))]
            columns["object_birth"] = columns["object_stack"]
            columns["stack_weight"] = [0, 10]

        heap.write(tmp_path / f"{number}.snapdiff", change=sample, **facts_of(number, swings=(0,) * 4))
    assert snapdiff.diff(tmp_path).verdict == verdict


def test_native_memory_that_is_still_below_its_start_is_only_a_suspect(tmp_path):
    for number, megabytes in enumerate((100, 70, 75, 80)):
        facts = facts_of(number, figures={"allocated_bytes": megabytes * 10**6})
        Heap().write(tmp_path / f"{number}.snapdiff", **facts)
    assert snapdiff.diff(tmp_path).verdict == "suspect"


@pytest.mark.parametrize(
    ("counts", "changes", "verdict"),
    [
        (UNEVEN, {}, "no-leak"),
        (UNEVEN, {"floors": (0, 1, 1, 3)}, "leak"),
        (UNEVEN, {"swings": (2, 2, 2, 30)}, "leak"),
        (LEVEL, {}, "no-leak"),
        (LEVEL, {"floors": RISING_FLOORS}, "suspect"),
        (LEVEL, {"floors": RISING_FLOORS, "swings": (35, 29, 23, 15)}, "no-leak"),
    ],
    ids=["under way", "floor rises", "never as much before", "level", "rising beneath swings", "only dips differ"],
)
def test_native_memory_of_calls_that_are_under_way(tmp_path, counts, changes, verdict):
    for number, count in enumerate(counts):
        sites = [(10_000 * count, [Frame("stack.so", 0, "native", Origin.RUNTIME), *LINE])]
        facts = facts_of(number, **changes) | {"native_sites": sites, "figures": {"allocated_bytes": 10_000 * count}}
        Heap().write(tmp_path / f"{number}.snapdiff", **facts)
    report = snapdiff.diff(tmp_path)
    assert (report.verdict, [leak.sites for leak in report.findings]) == (
        verdict,
        [["app.py:7"]] * (verdict != "no-leak"),
    )


@pytest.mark.parametrize(
    ("counts", "native_mb", "changes", "kinds"),
    [
        (EVEN, (2, 8, 14, 20), {}, ["container"]),
        (EVEN, (2, 8, 14, 20), {"floors": (0, 2, 8, 14)}, ["container", "native"]),
        (EVEN, (2, 8, 14, 20), {"program_floors": (0, 4, 16, 28)}, ["container", "native"]),
        (EVEN, (0, 0, 0, 20), {"swings": (0, 1, 1, 20)}, ["container", "native"]),
        ((200,) * 4, (2, 8, 14, 20), {}, ["native"]),
    ],
    ids=["a copy", "it is kept", "two lines keep it in turn", "it has just begun", "nothing to copy"],
)
def test_copy_that_a_call_is_making_of_a_growing_list_is_no_native_leak(tmp_path, counts, native_mb, changes, kinds):
    for number, (count, megabytes) in enumerate(zip(counts, native_mb, strict=True)):
        heap = Heap()
        heap.add_list("frames", "Frame", count, 10_000)
        sites = [(megabytes * 10**6, [Frame("stack.so", 0, "native", Origin.RUNTIME), *OTHER_LINE])]
        figures = dict.fromkeys(("allocated_bytes", "resident_bytes"), megabytes * 10**6 + 10_008 * count)
        facts = facts_of(number, line=OTHER_LINE, is_sampled=False, **changes)
        heap.write(tmp_path / f"{number}.snapdiff", native_sites=sites, figures=figures, **facts)
    report = snapdiff.diff(tmp_path)
    assert sorted(leak.kind for leak in report.findings) == kinds and abs(report.balance.unexplained) < 10**5


@pytest.mark.parametrize(
    ("root", "label", "is_new", "is_kept", "history_share", "count"),
    [
        ("app.step()", TEMPORARY_LABEL, True, False, 1, 1),
        ("pandas.describe()", Label(".result"), True, False, 1, 1),
        ("pandas.describe()", Label(".result"), False, False, 1, 2),
        ("pandas.describe()", Label(".result"), True, True, 1, 2),
        ("pandas.describe()", Label(".result"), True, False, 0.1, 2),
        ("app.step()", Label(".result"), True, False, 1, 2),
    ],
    ids=[
        "an expression's",
        "a library's",
        "it stays",
        "rebuilt and kept",
        "too large for a copy",
        "the user's variable",
    ],
)
def test_copy_that_a_call_has_of_a_growing_array_is_no_second_leak(
    tmp_path, root, label, is_new, is_kept, history_share, count
):
    def in_a_call(columns, tables):
        columns["root_kind"][1] = Root.STACK
        tables["labels"] = [label if known.text == ".result" else known for known in tables["labels"]]

    for number, megabytes in enumerate((2, 8, 14, 20)):
        heap = Heap()
        heap.roots.append((frame := heap.add("frame", 64), root))
        heap.add("bytearray", int(history_share * megabytes * 10**6), heap.module, ".history")
        heap.ids = {heap.add("ndarray", megabytes * 10**6, frame, ".result"): 1600 * (1 + number * is_new)}
        floors = [int((history_share + is_kept) * earlier) for earlier in (0, 2, 8, 14)]
        facts = facts_of(number, line=OTHER_LINE, program_floors=floors, is_sampled=False)
        heap.write(tmp_path / f"{number}.snapdiff", change=in_a_call, **facts)
    holders = [leak.holder for leak in snapdiff.diff(tmp_path).findings]
    assert "app.history" in holders and len(holders) == count


def test_swings_of_sampled_lines_do_not_excuse_native_memory_that_was_not_sampled(tmp_path):
    for number, count in enumerate(UNEVEN):
        Heap().write(tmp_path / f"{number}.snapdiff", **facts_of(number, figures={"allocated_bytes": 10_000 * count}))
    assert snapdiff.diff(tmp_path).verdict == "leak"


@pytest.mark.parametrize(("sizes", "verdict"), [((2, 3, 5, 20), "leak"), ((9, 2, 8, 20), "no-leak")])
def test_one_value_that_is_rebuilt_is_work_in_progress_only_if_it_has_shrunk(tmp_path, sizes, verdict):
    for number, megabytes in enumerate(sizes):
        heap = Heap()
        heap.ids = {heap.add("ndarray", megabytes * 10**6, heap.module, ".history"): 1600 * (number + 1)}
        heap.write(tmp_path / f"{number}.snapdiff", **facts_of(number, is_sampled=False))
    assert snapdiff.diff(tmp_path).verdict == verdict


@pytest.mark.parametrize(
    ("changes", "verdict"),
    [
        ({}, "no-leak"),
        ({"has_new_addresses": False}, "leak"),
        ({"counts": (10, 35, 60, 85)}, "leak"),
        ({"counts": UNEVEN}, "leak"),
    ],
    ids=["all gone", "entries stay", "steady", "large"],
)
def test_without_the_samplers_evidence_only_a_slight_rise_is_work_in_progress(tmp_path, changes, verdict):
    facts = {"counts": (5, 8, 15, 90), "is_sampled": False, "swings": (0,) * 4}
    assert report_on(tmp_path, **facts | changes).verdict == verdict


def test_swelling_value_keeps_its_history_at_the_address_that_another_variables_value_had(tmp_path):
    for number in range(4):
        heap = Heap()
        log = heap.add("bytes", 100_000 * (number + 1), heap.module, ".log")
        frame = heap.add("bytes", 90_000, heap.module, ".frame")
        heap.ids = {log: 1600 * (1 + number % 2), frame: 1600 * (2 - number % 2)}
        heap.write(tmp_path / f"{number}.snapdiff")
    (leak,) = snapdiff.diff(tmp_path).findings
    assert (leak.holder, leak.bytes_by_snapshot) == ("app.log", [100_000, 200_000, 300_000, 400_000])


def test_entries_whose_bytes_rise_more_steadily_than_their_number_still_multiply(tmp_path):
    for number, count in enumerate((200, 500, 800, 790)):
        heap = Heap()
        heap.add_list("bodies", "bytes", count, 2_000_000 * (number + 1) // count)
        heap.write(tmp_path / f"{number}.snapdiff")
    (leak,) = snapdiff.diff(tmp_path).findings
    assert (leak.title, leak.trend) == ("bytes objects pile up in a list", "linear")


@pytest.mark.parametrize(("has_new_addresses", "verdict"), [(True, "no-leak"), (False, "leak")])
def test_table_that_doubles_steadily_is_judged_with_its_entries(tmp_path, has_new_addresses, verdict):
    for number, count in enumerate((100, 1500, 1400, 2600)):
        heap = Heap()
        table = heap.add("dict", 100_000 << number, heap.module, ".graph")
        entries = [heap.add("Node", 10_000, table) for _ in range(count)]
        heap.ids = {entry: 16 * (entry + 10_000 * (number * has_new_addresses + 1)) for entry in entries}
        heap.write(tmp_path / f"{number}.snapdiff", **facts_of(number, is_sampled=False))
    assert snapdiff.diff(tmp_path).verdict == verdict


@pytest.mark.parametrize(
    ("has_new_addresses", "working"), [(True, ["app.batch[*]"]), (False, [])], ids=["replaced", "entries stay"]
)
def test_small_batch_is_not_blamed_for_the_floor_of_a_line_that_leaks_elsewhere(tmp_path, has_new_addresses, working):
    facts = {"counts": (5, 8, 15, 90), "stored": (600, 1200, 2000, 2700), "floors": (0, 6, 20, 40)}
    report = report_on(tmp_path, has_new_addresses=has_new_addresses, **facts)
    assert [entry.holder for entry in report.bounded if entry.kind == "working"] == working


def test_small_first_entries_from_a_line_that_never_swung_are_a_suspect(tmp_path):
    assert report_on(tmp_path, counts=(0, 0, 0, 90), swings=(0.01, 0.01, 0.01, 1)).verdict == "suspect"


def report_on_new_entries(folder, counts, is_new_list, is_in_a_library=False, **facts):
    for number, count in enumerate(counts):
        heap = Heap()
        entries = heap.add_list("video", "Frame", count, 10_000)
        if is_in_a_library:
            heap.objects.append((TypeInfo("kit.Recorder", origin=Origin.LIBRARY), 50, []))
            heap.objects[heap.module][2].clear()
            heap.refer(heap.module, len(heap.objects) - 1, ".recorder")
            heap.refer(len(heap.objects) - 1, 1, "._frames")
        heap.ids = {entry: 16 * (10_000 * (number + 1) + entry) for entry in [1] * is_new_list + entries}

        def sample(columns, tables, number=number):
            columns |= {"object_birth": [number + 1] * len(columns["object_id"]), "stack_weight": [0, 1]}
            if is_in_a_library:
                tables["frames"] = [Frame("kit/recorder.py", 7, "add", Origin.LIBRARY)]

        heap.write(folder / f"{number}.snapdiff", change=sample, **facts_of(number, **facts))
    return snapdiff.diff(folder)


@pytest.mark.parametrize(("is_new_list", "verdict"), [(True, "suspect"), (False, "leak")], ids=["rebuilt", "backlog"])
def test_list_that_is_made_anew_with_new_entries_is_only_a_suspect(tmp_path, is_new_list, verdict):
    assert report_on_new_entries(tmp_path, UNEVEN, is_new_list, swings=(0,) * 4).verdict == verdict


@pytest.mark.parametrize(
    ("counts", "floors", "verdict"),
    [(EVEN, (0,) * 4, "suspect"), (EVEN, (0, 2, 8, 14), "leak"), ((*EVEN, 2600), (0,) * 5, "leak")],
    ids=["four in order", "its floor rises", "five in order"],
)
def test_four_new_lists_can_rise_steadily_by_chance(tmp_path, counts, floors, verdict):
    assert report_on_new_entries(tmp_path, counts, True, floors=floors, swings=(30,) * 5).verdict == verdict


def test_list_that_has_drained_is_a_suspect_whose_entries_need_no_removing(tmp_path):
    report = report_on_new_entries(tmp_path, (1200, 180, 1330, 2230), False, swings=(0,) * 4)
    assert report.verdict == "suspect" and report.findings[0].advice.startswith("Find what decides how many")


@pytest.mark.parametrize(
    ("is_new_list", "library"), [(True, None), (False, ("kit", "1.0"))], ids=["rebuilt", "backlog"]
)
def test_library_is_not_blamed_for_a_batch_that_it_does_not_keep(tmp_path, is_new_list, library):
    facts = {"swings": (0,) * 4, "libraries": [("kit", "kit", "1.0")]}
    (found,) = report_on_new_entries(tmp_path, UNEVEN, is_new_list, is_in_a_library=True, **facts).findings
    assert (found.library and (found.library.name, found.library.version)) == library


@pytest.mark.parametrize(("is_new", "verdict"), [(True, "no-leak"), (False, "suspect")], ids=["new list", "old list"])
def test_first_entries_are_no_rare_leak_if_the_empty_list_before_was_another(tmp_path, is_new, verdict):
    for number, count in enumerate((0, 0, 0, 2000)):
        heap = Heap()
        heap.add_list("batch", "Step", count, 10_000)
        heap.ids = {1: 16 * 10_000 * (1 + number * is_new)}
        heap.write(tmp_path / f"{number}.snapdiff", **facts_of(number, is_sampled=False))
    assert snapdiff.diff(tmp_path).verdict == verdict


@pytest.mark.parametrize(
    ("kilobytes", "is_new", "verdict"), [(140, True, "no-leak"), (140, False, "suspect"), (5000, True, "suspect")]
)
def test_new_table_that_is_a_little_larger_than_all_before_is_work_in_progress(tmp_path, kilobytes, is_new, verdict):
    for number, size in enumerate((70, 70, 70, kilobytes)):
        heap = Heap()
        heap.ids = {heap.add("dict", size * 1000, heap.module, ".sprites"): 1600 * (1 + number * is_new)}
        heap.write(tmp_path / f"{number}.snapdiff", **facts_of(number, is_sampled=False))
    assert snapdiff.diff(tmp_path).verdict == verdict


@pytest.mark.parametrize(("counts", "verdict"), [((43, 16, 90), "no-leak"), ((43, 40, 90), "suspect")])
def test_small_list_that_was_emptied_before_is_work_in_progress(tmp_path, counts, verdict):
    assert report_on(tmp_path, counts, has_new_addresses=False, swings=(0,) * 4).verdict == verdict


@pytest.mark.parametrize(("counts", "is_sure"), [((770, 1500, 2600, 2650), False), ((770, 1500, 2600, 3600), True)])
def test_table_that_has_just_doubled_does_not_make_entries_that_have_slowed_sure(tmp_path, counts, is_sure):
    for number, count in enumerate(counts):
        heap = Heap()
        table = heap.add("dict", 40_000 * (number + 1), heap.module, ".replies")
        for _ in range(count):
            heap.add("Reply", 300, table)
        heap.write(tmp_path / f"{number}.snapdiff", **facts_of(number, is_sampled=False))
    assert (snapdiff.diff(tmp_path).verdict == "leak") == is_sure


@pytest.mark.parametrize(("gain_kb", "verdict"), [(500, "no-leak"), (5000, "suspect")])
def test_little_native_memory_between_only_two_snapshots_of_a_timer_is_no_finding(tmp_path, gain_kb, verdict):
    for number in range(2):
        figures = {"allocated_bytes": 10**8 + number * gain_kb * 1000}
        Heap().write(tmp_path / f"{number}.snapdiff", figures=figures, **facts_of(number, swings=(0,) * 4))
    assert snapdiff.diff(tmp_path).verdict == verdict


def local_variable(columns, _):
    columns["root_kind"] = [Root.STACK]


@pytest.mark.parametrize(
    ("is_new_list", "floors", "verdict"),
    [(True, (0, 0, 0, 0), "no-leak"), (False, (0, 0, 0, 0), "leak"), (True, (0, 1, 2, 3), "leak")],
    ids=["batch", "backlog", "rebuilt ever larger"],
)
def test_small_local_list_that_is_new_each_time_is_work_in_progress_even_if_it_rises_evenly(
    tmp_path, is_new_list, floors, verdict
):
    for number, count in enumerate((6, 12, 18, 24)):
        heap = Heap("app.rollouts()")
        entries = heap.add_list("results", "Episode", count, 13_000)
        heap.ids = {entry: 16 * (10_000 * (number + 1) + entry) for entry in [1] * is_new_list + entries}
        heap.write(tmp_path / f"{number}.snapdiff", change=local_variable, **facts_of(number, floors, is_sampled=False))
    assert snapdiff.diff(tmp_path).verdict == verdict


@pytest.mark.parametrize(("sizes", "verdict"), [((0, 0, 17, 130), "no-leak"), ((1, 5, 17, 130), "leak")])
def test_small_rebuilt_value_of_a_call_that_was_not_always_running_is_work_in_progress(tmp_path, sizes, verdict):
    for number, size in enumerate(sizes):
        heap = Heap("app.simulate()")
        if size:
            heap.ids = {heap.add("set", size * 1000, heap.module, ".infected"): 1600 * (number + 1)}
        heap.write(tmp_path / f"{number}.snapdiff", change=local_variable, **facts_of(number, is_sampled=False))
    assert snapdiff.diff(tmp_path).verdict == verdict


@pytest.mark.parametrize(
    ("swings", "verdict"), [((30,) * 4, "no-leak"), ((0, 2, 16, 28), "leak")], ids=["message", "swelling string"]
)
def test_large_value_of_a_call_is_work_in_progress_only_if_its_line_had_as_much_at_first(tmp_path, swings, verdict):
    for number, megabytes in enumerate((0, 2, 16, 28)):
        heap = Heap("app.send()")
        if megabytes:
            heap.ids = {heap.add("str", megabytes * 10**6, heap.module, ".text"): 1600 * (number + 1)}
        facts = facts_of(number, swings=swings, is_sampled=False)
        heap.write(tmp_path / f"{number}.snapdiff", change=local_variable, **facts)
    assert snapdiff.diff(tmp_path).verdict == verdict


def test_batches_that_grew_by_chance_were_not_freed_at_the_end(tmp_path):
    report = report_on_new_entries(tmp_path, (*UNEVEN, 0), True, floors=(0,) * 5, swings=(0,) * 5, trigger="time")
    assert report.verdict == "no-leak"


def test_backlog_that_is_gone_in_the_last_snapshot_was_freed_at_the_end(tmp_path):
    report = report_on_new_entries(tmp_path, (*UNEVEN, 0), False, floors=(0,) * 5, swings=(0,) * 5, trigger="time")
    assert report.verdict == "suspect" and "freed near the end" in report.findings[0].details[-1]


@pytest.mark.parametrize(("counts", "is_one"), [((0, 0, 0, 1), True), ((0, 0, 0, 40), False), ((0, 1, 2, 3), False)])
def test_one_object_more_at_the_last_snapshot_is_not_said_to_pile_up(tmp_path, counts, is_one):
    (found,) = snapdiff.diff(*list_series(tmp_path, counts, "Figure", size=5_000_000, every_s=60)).findings
    assert (found.title == "One more Figure is alive than before, and may only be in use") == is_one
