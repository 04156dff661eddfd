"""What the report of a run says of GPU memory. The snapshots and most of the driver's readings are synthetic."""

import numpy as np
import pytest

import snapdiff
from snapdiff.analysis.timeline.gpu_growth import gpu_growth
from snapdiff.model.report import GpuState
from snapdiff.model.timeline import Series, Track
from snapdiff.render import phrases
from snapdiff.storage import timeline
from snapdiff.storage.schema import Frame, Note, Origin, Root, Trait, TypeInfo
from tests.support.heaps import Heap

MB, SECONDS, CONTEXT_MB, CAPACITY_MB = 1 << 20, 100, 500, 4000
TORCH, CUPY = ("gpu_requested_bytes", "gpu_reserved_bytes"), ("cupy_used_bytes", "cupy_reserved_bytes")


def none(_):
    return 0


def steady(second):
    return 20 * second


def write_run(
    folder,
    objects=none,
    unseen=none,
    cache=none,
    outside=none,
    *,
    pool=TORCH,
    is_own=True,
    snapshots=5,
    events=(),
    begins_at=0,
    maxlen=None,
    native=None,
    on_stack=False,
    handles=None,
    host_mb=None,
    names=("kept",),
    library=None,
    calls="",
):
    """Write a run whose GPU memory has these parts, each a function from the second to MB."""
    rows = [{"time": 1000, "pid": 1, "name": "game", "event": timeline.LAUNCHED}]
    for second in range(SECONDS + 1):
        used = (CONTEXT_MB + sum(part(second) for part in (objects, unseen, cache, outside))) * MB
        own = {
            "time": 1000 + second,
            "memory_bytes": 9e8,
            **({"gpu_bytes": used} if is_own and second >= begins_at else {}),
        }
        device = {"gpu_used_bytes": used, "gpu_total_bytes": CAPACITY_MB * MB}
        machine = {"limit_bytes": 2e9, "available_bytes": 1e9}
        rows += [{**own, "pid": 1, "name": "game"}, {**own, **device, **machine, "name": timeline.TOTAL}]
    rows += [{"time": 1000 + SECONDS, "pid": 1, "event": event} for event in events or ["exited 0"]]
    folder.mkdir(exist_ok=True)
    (folder / timeline.FILE_NAME).write_text(timeline.HEADING + "".join(map(timeline.row_text, rows)))
    for number in range(snapshots):
        second, heap = 19.5 + 20 * number, Heap()
        count, notes = int(objects(second)) // len(names), []
        for name in names:
            container = 16 * (len(heap.objects) + 1)
            notes += [(container, Note.CAPACITY, maxlen), (container, Note.LENGTH, count)] if maxlen else []
            for tensor in heap.add_list(name, "Tensor", count):
                heap.objects.append((TypeInfo("storage", "gpu"), MB, []))
                heap.refer(tensor, len(heap.objects) - 1, ".storage")

        if handles:
            container = heap.add("list", 56 + 8 * int(second), heap.module, ".textures", Trait.COMMON)
            notes += [
                (16 * (container + 1), *note)
                for note in ((Note.CAPACITY, maxlen), (Note.LENGTH, int(second)))
                if maxlen
            ]
            for _ in range(int(second)):
                heap.add("Texture", 100_000, container, traits=handles)

        def with_notes(columns, _, notes=notes):
            columns["root_kind"] = [Root.STACK if on_stack else Root.USER]
            columns.update(zip(("note_object", "note_kind", "note_value"), zip(*notes, strict=True), strict=False))

        requested = int(objects(second) + unseen(second)) * MB
        totals = dict(zip(pool, (requested, requested + int(cache(second)) * MB), strict=False))
        figures = {"resident_bytes": 900_000_000 + 2 * MB * (number > 0), **totals}
        if on_stack:  # each pass makes new tensors
            heap.ids = {at: 16 * (at + 10**6 * (number + 1)) for at in range(1, len(heap.objects))}
        if native:
            figures["allocated_bytes"] = int((200 + native(second)) * MB)
            figures["resident_bytes"] += int(native(second) * MB)
        figures |= {"limit_bytes": host_mb * MB} if host_mb else {}
        header = {"taken_at": 1000 + second, "every_s": 20, "pid": 1, "figures": figures, "code_names": [calls]}
        if library:  # it has allocated all of the native memory
            stack = [Frame(library, 0, origin=Origin.RUNTIME), Frame("app.py", 7)]
            header["native_sites"] = [[int(native(second) * MB), stack]]
            header["compiled_libraries"] = ["torch", "torchaudio"]
            header["libraries"] = [[name, name, "1.0"] for name in ("torch", "torchaudio")]
        heap.write(folder / f"{number}.snapdiff", change=with_notes, **header)
    return folder


def report_of(folder, **parts):
    return snapdiff.diff(write_run(folder, **parts))


@pytest.mark.parametrize(
    ("options", "subject"),
    [
        ({"objects": lambda _: 100}, "GPU memory outside PyTorch"),
        ({"cache": lambda second: 5 * second}, "GPU memory outside PyTorch"),
        ({"pool": ()}, "GPU memory that no known object owns"),
        ({"objects": lambda _: 100, "pool": CUPY}, "GPU memory outside CuPy"),
        ({"snapshots": 0}, "The GPU memory of game"),
    ],
)
def test_gpu_memory_that_grows_beside_a_level_heap_is_a_leak(tmp_path, options, subject):
    report = report_of(tmp_path, outside=steady, **options)
    (leak,) = report.findings
    assert (report.verdict, report.processes[0].verdict) == ("leak", "leak")
    assert (leak.kind, leak.title, leak.severity) == ("gpu", f"{subject} keeps growing", "high")
    assert leak.bytes_per_second == pytest.approx(20 * MB, rel=0.02)
    assert phrases.headline(report).endswith("most of the growth is on the GPU")


@pytest.mark.parametrize(
    "parts",
    [
        {},
        {"outside": lambda second: 300 * (second > 30)},  # kernels that are loaded at their first use
        {"outside": lambda second: 2 * (second > 95)},
        {"cache": lambda second: 1500 * (second % 7 > 3)},  # empty_cache() now and then
        {"cache": lambda second: 10 * second + 900 * (second > 99)},  # between a reading and a snapshot
        {"unseen": lambda second: 800 * (second % 40 > 30), "cache": lambda second: 800 * (second % 40 <= 30)},
    ],
)
def test_gpu_memory_that_only_moves_is_no_leak(tmp_path, parts):
    assert report_of(tmp_path, **parts).verdict == "no-leak"


def test_leap_beside_a_snapshot_does_not_hide_a_steady_leak(tmp_path):
    (leak,) = report_of(tmp_path, outside=steady, cache=lambda second: 1500 * (second == 60)).findings
    assert (leak.trend, leak.bytes_per_second) == ("linear", pytest.approx(20 * MB, rel=0.02))


@pytest.mark.parametrize(
    "parts",
    [
        {"outside": lambda second: 80 * max(second - 62, 0), "snapshots": 3},
        {"outside": lambda second: 80 * max(second - 85, 0), "snapshots": 3},
        {"cache": lambda second: 20 * max(second - 82, 0), "begins_at": 82},
        {"outside": lambda second: 20 * max(second - 82, 0), "begins_at": 82, "snapshots": 0},
        {"objects": lambda _: 100, "cache": steady, "pool": ()},
    ],
    ids=[
        "after the last snapshot",
        "long after it",
        "CUDA starts late",
        "it starts late in a game",
        "a pool that is not read",
    ],
)
def test_growth_that_the_snapshots_cannot_split_is_a_suspect(tmp_path, parts):
    assert report_of(tmp_path, **parts).verdict == "suspect"


@pytest.mark.parametrize(("pool", "remedy"), [(TORCH, "expandable_segments"), (CUPY, "free_all_blocks()")])
def test_growth_of_a_pools_cache_is_explained_and_is_no_leak(tmp_path, pool, remedy):
    report = report_of(tmp_path, cache=steady, pool=pool)
    assert (report.verdict, [entry.kind for entry in report.bounded]) == ("no-leak", ["gpu-cache"])
    assert remedy in report.bounded[0].advice


@pytest.mark.parametrize(
    ("pool", "start"), [(TORCH, "PyTorch has ever more tensors"), (CUPY, "CuPy has ever more arrays")]
)
def test_tensors_that_no_object_refers_to_are_a_suspect(tmp_path, pool, start):
    report = report_of(tmp_path, unseen=steady, pool=pool)
    assert (report.verdict, report.findings[0].title) == (
        "suspect",
        f"{start} on the GPU that no Python object refers to",
    )


@pytest.mark.parametrize(
    "parts",
    [{}, {"pool": (), "cache": lambda second: 2 ** int(20 * second + 1).bit_length() - 20 * second}],
    ids=["PyTorch", "a pool that doubles"],
)
def test_leak_of_tensors_is_one_finding_and_is_set_against_the_gpus_memory(tmp_path, parts):
    report = report_of(tmp_path, objects=steady, **parts)
    assert [leak.holder for leak in report.findings] == ["app.kept[*]"]
    assert "that the GPU had left" in report.notes[0] and "machine" not in report.notes[0]
    assert phrases.headline(report).endswith("most of the growth is on the GPU")


@pytest.mark.parametrize(
    ("maxlen", "host_mb", "verdict", "words"),
    [
        (8000, 64_000, "leak", "would take 8.4 GB, more than the GPU has room for"),
        (3000, 2000, "no-leak", "about 3.1 GB on the GPU"),
    ],
    ids=["fits only the machine", "fits only the GPU"],
)
def test_limit_of_a_buffer_on_the_gpu_is_set_against_the_gpus_memory(tmp_path, maxlen, host_mb, verdict, words):
    report = report_of(tmp_path, objects=steady, maxlen=maxlen, host_mb=host_mb)
    assert report.verdict == verdict and words in " ".join(str(report).split())


@pytest.mark.parametrize(("maxlen", "is_noted"), [(3000, True), (1900, False)])
def test_limits_of_buffers_on_the_gpu_are_added_up_against_it(tmp_path, maxlen, is_noted):
    report = report_of(tmp_path, objects=steady, maxlen=maxlen, host_mb=2000, names=("states", "next_states"))
    together = ["the GPU has 4.2 GB" in note for note in report.notes if "Together" in note]
    assert (report.verdict, together) == ("no-leak", [True] * is_noted)


@pytest.mark.parametrize(
    ("handles", "maxlen", "verdict", "outlook"),
    [
        (Trait.OPAQUE, 1000, "suspect", ["Then it stops at their limit, so run until then."]),
        (Trait.OPAQUE, None, "leak", ["So fix that leak first."]),
        (Trait.COMMON, 1000, "leak", []),
    ],
    ids=["limited handles", "leaking handles", "objects of known size"],
)
def test_objects_of_unknown_size_are_named_as_possible_owners(tmp_path, handles, maxlen, verdict, outlook):
    report = report_of(tmp_path, outside=steady, handles=handles, maxlen=maxlen)
    (found,) = (finding for finding in report.findings if finding.kind == "gpu")
    said = [detail.partition("not known. ")[2] for detail in found.details if "app.textures[*]" in detail]
    assert (report.verdict, said) == (verdict, outlook)


def starting(second):
    return 100 * (second > 30)


def pausing(second):
    return 12 * min(second, 75)


@pytest.mark.parametrize(
    ("parts", "kinds"),
    [
        pytest.param({"native": pausing, "cache": starting}, [], id="start-up"),
        pytest.param({"native": pausing, "pool": ()}, ["native"], id="the same without a GPU"),
        pytest.param({"native": pausing, "cache": lambda _: 100}, ["native"], id="the same long after start-up"),
        pytest.param({"native": pausing, "cache": lambda s: 100 * (s > 90)}, ["native"], id="the same long before it"),
        pytest.param({"native": pausing, "cache": starting, "library": "libcuda.so.1"}, [], id="from the driver"),
        pytest.param({"native": pausing, "cache": starting, "library": "libcurl.so.4"}, ["native"], id="from another"),
        pytest.param(
            {"native": lambda s: 12 * min(s, 50) + s, "cache": starting}, ["native"], id="start-up and a leak"
        ),
        pytest.param(
            {"native": lambda s: 0.1 * s, "cache": lambda s: 2000 + steady(s)}, [], id="records of new blocks"
        ),
        pytest.param({"native": lambda s: 0.1 * s, "cache": lambda _: 100}, ["native"], id="the same without any"),
        pytest.param(
            {"native": lambda s: 0.1 * s, "cache": lambda s: 100 + 3000 * (s > 90)}, ["native"], id="one step"
        ),
        pytest.param({"native": lambda s: 0.1 * s, "cache": lambda s: 3000 * (s % 40 < 30)}, ["native"], id="swings"),
    ],
)
def test_host_memory_that_the_driver_takes_is_no_leak(tmp_path, parts, kinds):
    assert [finding.kind for finding in report_of(tmp_path, **parts).findings] == kinds


def test_what_counts_as_start_up_is_stated(tmp_path):
    (said,) = (note for note in report_of(tmp_path, native=pausing, cache=starting).notes if "start-up" in note)
    assert said.startswith("The process took 700.4 MB as it began to use the GPU")


@pytest.mark.parametrize(
    ("library", "cache", "title"),
    [
        ("torch/lib/libc10_cuda.so", 100, "torch may be recording its memory history without a limit"),
        ("torch/lib/libc10_cuda.so", 0, "torch 1.0 allocates native memory that is never freed"),
        ("torchaudio/libtorchaudio.so", 100, "torchaudio 1.0 allocates native memory that is never freed"),
    ],
    ids=["on", "CUDA is not in use", "another library allocates"],
)
def test_memory_history_is_named_only_where_it_can_be_the_cause(tmp_path, library, cache, title):
    report = report_of(tmp_path, native=steady, cache=lambda _: cache, library=library, calls="_record_memory_history")
    assert [finding.title for finding in report.findings] == [title]


@pytest.mark.parametrize(
    ("cache", "outside_mb", "verdict", "is_listed"),
    [
        (steady, 5, "no-leak", True),
        (steady, 15, "suspect", False),
        (steady, 40, "leak", False),
        (lambda second: 1000 * ((second - 10) % 40 < 20), 5, "leak", False),
    ],
    ids=["the usual rounding", "the most that rounding can be", "more than that", "a pool that only swings"],
)
def test_rounding_of_cupys_blocks_excuses_only_so_much(tmp_path, cache, outside_mb, verdict, is_listed):
    report = report_of(tmp_path, pool=CUPY, cache=cache, outside=lambda second: outside_mb * second)
    assert (report.verdict, any("beyond CuPy" in entry.title for entry in report.bounded)) == (verdict, is_listed)


@pytest.mark.parametrize(("model_mb", "verdict"), [(500, "no-leak"), (1500, "leak")])
def test_limit_of_a_buffer_must_fit_beside_the_rest_on_the_gpu(tmp_path, model_mb, verdict):
    assert report_of(tmp_path, objects=steady, maxlen=3000, unseen=lambda _: model_mb).verdict == verdict


def test_start_up_in_the_drivers_total_is_no_growth():
    """These readings are of a real training loop on an H100."""
    times = np.array([0, 1, 2, 4, 5, 7, 10, 12, 16, 20, 24, 28, 31, 35, 38, 42, 47], np.float64)
    readings = Series(times, MB * np.array([14, *[522] * 5, 818, *[820] * 6, *[822] * 4], np.float64))
    track = Track("python", {"gpu_bytes": readings, "memory_bytes": readings})
    states = [GpuState(second, 0, {"PyTorch": (80 * MB, 70 * MB)}) for second in (6, 14, 22, 35)]
    assert gpu_growth(track, track, states, (), True, 10).findings == []


@pytest.mark.parametrize(
    ("own", "others", "is_quiet"),
    [
        ((10, 15, 15, 25, 30), (0, 0, 900, 0, 0), True),
        ((10, 15, 15, 25, 30), (0, 0, 0, 0, 0), False),
        ((10, 15, 20, 25, 30), (0, 0, 900, 0, 0), False),
    ],
    ids=["it has had as much", "it has not", "they are larger each time"],
)
def test_larger_activations_are_no_leak_if_the_gpu_has_had_as_much(tmp_path, own, others, is_quiet):
    def activations(second):
        return own[min(int(second // 20), 4)]

    def rest(second):
        return others[min(int(second // 20), 4)]

    report = report_of(
        tmp_path, objects=activations, unseen=rest, cache=lambda s: 2000 - activations(s) - rest(s), on_stack=True
    )
    assert (report.findings == []) == is_quiet


def test_time_left_is_that_of_the_gpu(tmp_path):
    assert "1.6 GB that the GPU had left would last 75 s" in report_of(tmp_path, outside=steady).notes[0]


def test_figure_of_the_whole_gpu_makes_a_suspect_of_a_program_that_uses_it(tmp_path):
    report = report_of(tmp_path, objects=lambda _: 100, outside=steady, is_own=False)
    assert report.verdict == "suspect" and "the figure is of the whole GPU" in report.findings[0].details[-1]


def test_figure_of_the_whole_gpu_is_only_a_note_for_any_other_program(tmp_path):
    report = report_of(tmp_path, outside=steady, is_own=False, pool=())
    assert report.verdict == "no-leak" and "GPU memory grows by 1.3 GB a minute, and is not judged" in report.notes[0]


@pytest.mark.parametrize(
    ("parts", "events", "cause", "words"),
    [
        ({"objects": steady}, ["gpu-out-of-memory", "exited 1"], "gpu-memory", "used up by a leak"),
        ({"outside": lambda second: 34 * second}, ["exited 1"], "gpu-memory", "used up by a leak: GPU memory"),
        ({"outside": steady}, ["exited 1"], "unknown", "Nothing points"),
        ({"outside": lambda _: 3400}, ["exited 1"], "unknown", "Nothing points"),
        ({"outside": steady}, ["memory-error", "exited 1"], "spike", "too quick for the readings"),
    ],
)
def test_leak_on_the_gpu_is_the_cause_of_death_only_if_the_gpu_was_full(tmp_path, parts, events, cause, words):
    ending = report_of(tmp_path, events=events, **parts).ending
    assert ending.cause == cause and words in ending.explanation
