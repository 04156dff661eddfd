"""PyTorch CUDA snapshots. These are synthetic: a model of the allocator writes them."""

import pickle

import pytest

import snapdiff
from tests.support.commands import assert_refused
from tests.support.cuda_files import MB, Gpu, block, frames, segment, train
from tests.support.programs import leaks_in


@pytest.mark.parametrize("leaks", [True, False])
@pytest.mark.parametrize(
    "options", [{}, {"annotated": False}, {"annotated": False, "keep_last": 150}], ids=["annotated", "plain", "late"]
)
def test_one_trace_is_replayed_and_the_optimizers_state_is_no_leak(tmp_path, leaks, options):
    report = snapdiff.diff(train(Gpu(), 8, leaks).dump(tmp_path / "a", **options))
    found = [(leak.sites, leak.count_per_interval, leak.bytes_per_interval, leak.holder) for leak in report.findings]
    assert found == [(["main work/train.py:30"], 1, MB, None)] * leaks
    assert any(note.startswith("The trace was replayed") for note in report.notes)


def test_loop_of_one_line_is_replayed(tmp_path):
    gpu = Gpu()
    for _ in range(30):
        hidden = gpu.alloc(5 * MB, frames(7, "nn/modules/conv.py", "nn/modules/module.py"))
        gpu.alloc(MB, frames(7, "nn/modules/linear.py", "nn/modules/module.py"))
        gpu.free(hidden)
    assert [leak.sites for leak in snapdiff.diff(gpu.dump(tmp_path / "a")).findings] == [["main work/train.py:7"]]


def test_one_small_tensor_for_each_step_is_found(tmp_path):
    gpu = Gpu()
    for _ in range(8):
        train(gpu, 1, leaks=False).alloc(4, frames(50))
    report = snapdiff.diff(gpu.dump(tmp_path / "a"))
    assert [leak.sites for leak in report.findings] == [["main work/train.py:50"]] and "1 step apart" in report.notes[0]


def test_layers_of_one_step_are_no_loop(tmp_path):
    report = snapdiff.diff(train(Gpu(), 1, leaks=True).dump(tmp_path / "a"))
    assert report.findings == [] and report.notes[0].startswith("The trace does not repeat")


@pytest.mark.parametrize("leaks", [True, False])
def test_files_are_compared_by_site(tmp_path, leaks):
    gpu = Gpu()
    findings = leaks_in([train(gpu, 5, leaks).dump(tmp_path / str(n)) for n in range(4)])
    assert [(leak.sites[0], leak.bytes_per_interval) for leak in findings] == [
        ("main work/train.py:30", 5 * MB)
    ] * leaks


@pytest.mark.parametrize("layout", ["new", "old", "bare list"])
def test_live_cached_and_fragmented_memory_are_kept_apart(cli, tmp_path, layout):
    used = block(1024, requested_size=1000, frames=frames(5))
    hole = block(3072, "inactive", requested_size=9999)
    if layout == "old":
        past = [{"real_size": 1000, "frames": frames(5)}]
        used, hole = {"size": 1024, "state": "active_allocated", "history": past}, hole | {"history": past}
    segments = [
        segment(used, hole, block(512, "active_pending_free")),
        segment(block(8192, "inactive")),
        segment(used, device=1),
    ]
    (tmp_path / "a").write_bytes(pickle.dumps(segments if layout == "bare list" else {"segments": segments}))
    shown = cli("show", tmp_path / "a", "--format", "json").json
    totals = {"reserved": 13_824, "allocated": 2048, "requested": 2000, "cached": 8192, "fragmented": 3072}
    assert shown["gpu"] == totals | {"largest_free": 8192}
    assert [row["key"] for row in shown["types"]] == ["cuda:0 block", "cuda:1 block"]
    assert shown["sites"] == [{"key": "main work/train.py:5", "count": 2, "bytes": 2000}]
    assert ["that is no leak" in note for note in shown["notes"][:2]] == [True, False]


@pytest.mark.parametrize(
    ("wanted", "idle", "free", "cause"),
    [
        (10 * MB, 40 * MB, MB, "fragmentation"),
        (900 * MB, 0, MB, "that one request"),
        (10 * MB, 0, MB, "from main work/train.py:40"),
        (4 * MB, 0, 12 * MB, "from main work/train.py:40"),  # it needs a segment of 20 MiB
        (4 * MB, 0, 5000 * MB, "set_per_process_memory_fraction"),
    ],
)
def test_out_of_memory_event_gets_its_cause(cli, tmp_path, wanted, idle, free, cause):
    gpu = train(Gpu(), 1, leaks=False)
    gpu.live[0] = block(idle, "inactive")
    gpu.event("oom", size=wanted, device_free=free, frames=frames(21))
    note = cli("show", gpu.dump(tmp_path / "a"), "--format", "json").json["notes"][0]
    assert "when main work/train.py:21 asked for" in note and "300.0 MB were live" in note and cause in note


@pytest.mark.parametrize("is_expandable", [True, False])
def test_expandable_segments_are_advised_only_where_they_are_off(cli, tmp_path, is_expandable):
    gpu = train(Gpu(), 1, leaks=False)
    gpu.live[0] = block(400 * MB, "inactive")
    gpu.event("oom", size=10 * MB, device_free=MB, frames=frames(21))
    notes = cli("show", gpu.dump(tmp_path / "a", is_expandable=is_expandable), "--format", "json").json["notes"]
    assert ["expandable_segments:True. On Windows" in note for note in notes[:2]] == [not is_expandable] * 2
    assert ("cause is fragmentation" in notes[0]) != is_expandable


def test_block_that_still_waits_for_another_stream_was_live_until_it_was_freed(cli, tmp_path):
    gpu = Gpu()
    address = gpu.alloc(70 * MB, frames(5))
    gpu.event("oom", size=MB, device_free=0, frames=frames(6))
    gpu.event("free_requested", addr=address, size=70 * MB)
    gpu.free(gpu.alloc(MB, frames(7)))
    gpu.live[address]["state"] = "active_pending_free"
    assert "70.0 MB were live" in cli("show", gpu.dump(tmp_path / "a"), "--format", "json").json["notes"][0]


def test_without_a_history_the_report_says_what_to_turn_on(cli, tmp_path):
    for name in "ab":
        (tmp_path / name).write_bytes(pickle.dumps({"segments": [segment(block(512))], "device_traces": [[]]}))
    assert "_record_memory_history()" in cli("diff", tmp_path).out
    assert_refused(cli("diff", tmp_path / "a"), "only one snapshot")
    assert_refused(cli("why", tmp_path / "a", "cuda:0 block"), "has no references")


@pytest.mark.parametrize("repeated", ["blocks", "trace"])
def test_small_pickle_that_stands_for_billions_of_entries(tmp_path, cli, repeated):
    segment = {"address": 0, "total_size": 512, "blocks": [{"size": 512, "state": "active_allocated"}] * 100_000}
    trace = [{"action": "alloc", "size": 512}] * 100_000
    data = {"segments": [segment] * 100_000} if repeated == "blocks" else {"device_traces": [trace] * 100_000}
    (tmp_path / "bad").write_bytes(pickle.dumps({"segments": []} | data))
    assert_refused(cli("show", tmp_path / "bad"), "bad", "several places")
