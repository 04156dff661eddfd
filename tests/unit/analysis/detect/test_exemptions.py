"""An exemption covers only what its evidence covers. The heaps are synthetic."""

import pytest

import snapdiff
from snapdiff.storage.schema import Note, Root, Trait
from tests.support.heaps import Heap, list_series


def test_no_number_of_bounded_containers_hides_a_leak(tmp_path, cli):
    for number in range(1, 5):
        heap = Heap()
        windows = [heap.add_list(f"window_{n}", "Frame", 30 * number, 2000)[0] - 1 for n in range(210)]
        heap.add_list("jobs", "Job", 100 * number)

        def bound(columns, _, windows=windows, length=30 * number):
            columns["note_object"] = [columns["object_id"][window] for window in windows] * 2
            columns["note_kind"] = [Note.CAPACITY] * 210 + [Note.LENGTH] * 210
            columns["note_value"] = [1000] * 210 + [length] * 210

        heap.write(tmp_path / f"{number}.snapdiff", change=bound)
    assert [leak.holder for leak in snapdiff.diff(tmp_path).findings] == ["app.jobs[*]"]
    assert "explains 100% of the growth over 4 snapshots, leaving out bounded growth" in " ".join(
        cli("diff", tmp_path).out.split()
    )


@pytest.mark.parametrize(("label", "verdict"), [(".grad", "no-leak"), ("[*]", "suspect")])
def test_field_that_comes_and_goes_is_no_suspect_but_a_new_item_is(tmp_path, label, verdict):
    for number in range(2):
        heap = Heap()
        for parameter in heap.add_list("parameters", "Parameter", 6):
            for _ in range(number):
                heap.add("Tensor", 50_000, parameter, label)
        heap.write(tmp_path / f"{number}.snapdiff")
    assert snapdiff.diff(tmp_path).verdict == verdict


def test_fields_of_a_few_new_objects_are_no_fields_that_come_and_go(tmp_path):
    for number in range(2):
        heap = Heap()
        for _ in range(5 * number):
            heap.add("bytes", 1 << 20, heap.add("Frame", 48, heap.module, ".frame"), ".data")
        heap.write(tmp_path / f"{number}.snapdiff")
    assert snapdiff.diff(tmp_path).verdict == "suspect"


@pytest.mark.parametrize(
    ("kind", "made_at", "holders"),
    [
        (Root.STACK, None, ["owner.losses[*]"]),
        (Root.LIBRARY, "app.py", ["owner.losses[*]"]),
        (Root.LIBRARY, "<frozen importlib._bootstrap>", []),
    ],
)
def test_import_exempts_only_what_it_can_have_made(tmp_path, kind, made_at, holders):
    for number in range(2):
        heap = Heap("owner")
        heap.add_list("losses", "Tensor", 500 * number)
        if number:
            heap.roots.append((module := heap.add("module", 64, traits=Trait.IMPORTED), "dynamo"))
            heap.add("bytes", 5_000_000, module, ".tables")

        def change(columns, _):
            columns["root_kind"] = [kind, Root.LIBRARY][: len(columns["root_kind"])]
            columns["object_stack"][-2:] = [0, 0]
            columns["object_stack"] *= made_at is not None

        heap.write(tmp_path / f"{number}.snapdiff", made_at or "", change)
    assert [leak.holder for leak in snapdiff.diff(tmp_path).findings] == holders


@pytest.mark.parametrize(("later", "verdict"), [(1000, "no-leak"), (2000, "leak")])
def test_what_a_new_module_gains_after_its_import_is_judged(tmp_path, later, verdict):
    for number, count in enumerate((0, 0, 1000, later)):
        heap = Heap()
        if count:
            heap.roots.append((module := heap.add("module", 64, traits=Trait.IMPORTED), "plugin"))
            table = heap.add("list", 56, module, ".table")
            for _ in range(count):
                heap.add("Entry", 100, table)
        heap.write(tmp_path / f"{number}.snapdiff")
    assert snapdiff.diff(tmp_path).verdict == verdict


def test_more_objects_in_fewer_bytes_are_no_leak(tmp_path):
    for number in range(4):
        heap = Heap()
        heap.add_list("cache", "dict", 100 + 80 * number, size=50_000 // (100 + 80 * number) - 8 - number)
        heap.write(tmp_path / f"{number}.snapdiff")
    assert snapdiff.diff(tmp_path).verdict == "no-leak"


@pytest.mark.parametrize("runtime", ["cpython", "v8"])
def test_heap_whose_objects_nothing_reaches_gets_no_verdict(tmp_path, cli, runtime):
    for number in range(1, 4):
        heap = Heap()
        for _ in range(1000 * number):
            heap.add("Session", 100)
        stats = {"collector_enabled": True} if runtime == "cpython" else {}
        heap.write(tmp_path / f"{number}.snapdiff", runtime=runtime, figures=stats)
    outcome = cli("diff", tmp_path, "--fail-on-leak")
    assert outcome.status == 2 and outcome.out.startswith("NO VERDICT")
    assert "cannot be reached from any root" in " ".join(outcome.out.split())
    assert not snapdiff.diff(tmp_path).is_conclusive


def test_heap_full_of_cycles_that_wait_for_the_collector_gets_a_verdict(tmp_path):
    for number in range(1, 4):
        heap = Heap()
        for _ in range(1000 * number):
            heap.refer(node := heap.add("Node", 100), node, ".me")
        heap.write(tmp_path / f"{number}.snapdiff", figures={"collector_enabled": True})
    report = snapdiff.diff(tmp_path)
    assert (report.is_conclusive, report.verdict, report.bounded[0].kind) == (True, "no-leak", "garbage")


@pytest.mark.parametrize("times", [2, 3])
def test_one_state_never_passes_the_gate(tmp_path, cli, times):
    (path,) = list_series(tmp_path, (500,))
    assert [cli("diff", *[path] * times, *flag).status for flag in ((), ("--fail-on-leak",))] == [0, 2]


@pytest.mark.parametrize(
    ("counts", "verdict"),
    [((None, None, None, 100), "no-leak"), ((None, None, None, 10_000), "suspect"), ((0, 0, 0, 100), "suspect")],
    ids=["a little, in a new variable", "much", "in a variable that was there before"],
)
def test_variable_that_a_timer_caught_in_a_call(tmp_path, counts, verdict):
    def on_the_stack(columns, _):
        columns["root_kind"] = [Root.STACK]

    for number, count in enumerate(counts):
        heap = Heap("app.update()")
        if count is not None:
            heap.add_list("batch", "Item", count, 1000)
        facts = {"taken_at": 1000 + number, "every_s": 1, "figures": {"resident_bytes": 100_000_000}}
        heap.write(tmp_path / f"{number}.snapdiff", change=on_the_stack, **facts)
    assert snapdiff.diff(tmp_path).verdict == verdict


@pytest.mark.parametrize(
    ("counts", "native_mb", "kinds"),
    [
        ((0, 0, 0, 1), 0, []),
        ((0, 0, 0, 1), 5, ["native"]),
        ((0, 0, 0, 8), 5, ["native", "native-held"]),
        ((2, 4, 6, 8), 5, ["native-held"]),
    ],
    ids=["one result", "one, beside a native leak", "many, after a native leak began", "the owners of that memory"],
)
def test_objects_that_compiled_code_holds_in_the_last_snapshot(tmp_path, counts, native_mb, kinds):
    def held_natively(columns, _):
        columns["root_kind"][1:] = [Root.NATIVE] * (len(columns["root_kind"]) - 1)

    for number, count in enumerate(counts):
        heap = Heap()
        heap.roots += [(heap.add("Result", 100_000, traits=Trait.OPAQUE), "<native code>") for _ in range(count)]
        figures = {"resident_bytes": 100_000_000, "allocated_bytes": (50 + number * native_mb) * 1_000_000}
        heap.write(
            tmp_path / f"{number}.snapdiff", change=held_natively, taken_at=number + 1, every_s=1, figures=figures
        )
    assert [finding.kind for finding in snapdiff.diff(tmp_path).findings] == kinds


@pytest.mark.parametrize(
    ("counts", "native_mb", "verdict", "kind"),
    [
        ((1, 1, 2, 3), (0, 10, 15, 17), "suspect", "native"),
        ((1, 1, 2, 3), (0, 0, 10, 20), "leak", "container"),
        ((0, 2, 4, 6), (0, 10, 15, 17), "leak", "container"),
    ],
    ids=["two beside memory that slows", "two beside memory that goes on", "more of them"],
)
def test_two_handles_own_native_memory_only_if_it_surely_grows(tmp_path, counts, native_mb, verdict, kind):
    for number, count in enumerate(counts):
        heap = Heap()
        workers = heap.add("list", 56, heap.module, ".workers", Trait.COMMON)
        for _ in range(count):
            heap.add("Worker", 100, workers, traits=Trait.OPAQUE)
        figures = {"resident_bytes": 100_000_000, "allocated_bytes": (50 + native_mb[number]) * 1_000_000}
        heap.write(tmp_path / f"{number}.snapdiff", taken_at=number + 1, every_s=1, figures=figures)
    report = snapdiff.diff(tmp_path)
    assert (report.verdict, [finding.kind for finding in report.findings]) == (verdict, [kind])


@pytest.mark.parametrize(
    ("counts", "held_by_each", "verdict"),
    [((1, 1, 1, 2), "frame", "no-leak"), ((1, 1, 1, 20), "frame", "suspect"), ((1, 1, 1, 2), "Result", "suspect")],
    ids=["one that serves a request", "many", "one that has ended"],
)
def test_thread_that_only_the_last_snapshot_has(tmp_path, counts, held_by_each, verdict):
    for number, count in enumerate(counts):
        heap = Heap()
        for thread in heap.add_list("threads", "threading.Thread", count):
            heap.add("bytes", 40_000, heap.add(held_by_each, 100, thread, ".serve()"), ".body")
        facts = {"taken_at": 1000 + number, "every_s": 1, "figures": {"resident_bytes": 100_000_000}}
        heap.write(tmp_path / f"{number}.snapdiff", **facts)
    assert snapdiff.diff(tmp_path).verdict == verdict


@pytest.mark.parametrize(
    ("root", "modules", "verdict"),
    [
        (Root.LIBRARY, (9, 9, 12, 30), "no-leak"),
        (Root.LIBRARY, (9, 12, 12, 30), "leak"),
        (Root.USER, (9, 9, 12, 30), "leak"),
    ],
    ids=["with modules", "also without them", "the user's own"],
)
def test_growth_that_comes_with_late_modules(tmp_path, root, modules, verdict):
    def held_by(columns, _):
        columns["root_kind"] = [root]

    paths = list_series(tmp_path, (10, 10, 300, 600), size=1000, metrics={"loaded_modules": modules}, change=held_by)
    assert snapdiff.diff(*paths).verdict == verdict


@pytest.mark.parametrize(("counts", "verdict"), [((500, 520, 580, 700), "leak"), ((500, 502, 690, 700), "no-leak")])
def test_steady_rise_among_entries_that_come_and_go_is_judged_by_the_timers_times(tmp_path, counts, verdict):
    for number, (count, elapsed_s) in enumerate(zip(counts, (0, 2, 8, 20), strict=True)):
        heap = Heap()
        entries = heap.add_list("pending", "Call", count, 20_000)
        heap.ids = {entry: 16 * (10_000 * (number + 1) + entry) for entry in entries}
        heap.write(tmp_path / f"{number}.snapdiff", taken_at=1000 + elapsed_s, every_s=2)
    assert snapdiff.diff(tmp_path).verdict == verdict


@pytest.mark.parametrize(("extra", "verdict"), [(0, "no-leak"), (3000, "leak")])
def test_parts_that_only_follow_their_levelled_holders_have_levelled_too(tmp_path, extra, verdict):
    for number, (count, late) in enumerate(((2000, 0), (3000, 0), (4000, 0), (4000, 60 + extra))):
        heap = Heap()
        for at, entry in enumerate(heap.add_list("heap", "tuple", count, 64)):
            for _ in range(2 + (at < late)):
                heap.add("Step", 300, entry)
        heap.write(tmp_path / f"{number}.snapdiff", taken_at=1000 + (0, 2, 6, 13)[number], every_s=2)
    assert snapdiff.diff(tmp_path).verdict == verdict
