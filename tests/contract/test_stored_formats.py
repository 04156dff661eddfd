"""The stored files of every released format version still open.

The files in `tests/data/formats` are never written again: a new version gets a file of its own.
"""

import json
import zipfile

import numpy as np
import pytest

import snapdiff
from snapdiff import readers
from snapdiff.analysis.series.summary import scaled_samples
from snapdiff.graph.holders import holder_tree
from snapdiff.graph.paths import object_path
from snapdiff.storage import schema, timeline
from snapdiff.storage.schema import Frame, Note
from tests.support.heaps import FORMATS


def test_tests_keep_a_file_of_each_version_of_each_stored_format():
    wanted = [f"version-{n + 1}.snapdiff" for n in range(schema.VERSION)]
    wanted += [f"timeline-{n + 1}.csv" for n in range(timeline.VERSION)]
    wanted += [f"v8-facts-{n + 1}.json" for n in range(schema.V8_FACTS_VERSION)]
    assert sorted(path.name for path in FORMATS.iterdir()) == sorted([*wanted, "key-1.jsonl"])


def test_file_of_format_version_1_opens_whole():
    """A synthetic file with every column in use."""
    snapshot = snapdiff.load(FORMATS / "version-1.snapdiff")
    assert snapshot.about[1:6] == ("synthetic", "1.0", "one", 1000, 900)
    assert snapshot.about.metrics.resident_bytes == 5000
    assert (snapshot.ids.tolist(), snapshot.sizes.tolist()) == ([16, 32, 48, 64, 80], [64, 72, 100, 100, 30])
    assert [snapshot.types[number].name for number in snapshot.type_of] == ["module", "list", "Item", "Item", "Held"]
    assert [snapshot.stacks[stack] for stack in snapshot.stack_of] == [[Frame("app.py", 7)]] * 5
    tree = holder_tree(snapshot)
    paths = ["app", "app.items", "app.items[*]", "app.items[*]", "<native code: Held>"]
    assert [str(object_path(tree, obj)) for obj in range(5)] == paths
    assert snapshot.ref_targets.tolist() == [1, 2, 3, 3]
    assert [snapshot.names[name] for name in snapshot.notes[Note.NAME].values] == ["first"]


def test_copy_of_version_2_and_key_of_version_1_open(tmp_path, cli):
    cli("why", FORMATS / "version-2.snapdiff", "--id", 48, "--out", tmp_path / "why.txt")
    assert "app.items[*]" in cli("reveal", tmp_path / "why.txt", "--key", FORMATS / "key-1.jsonl").out


def test_file_of_format_version_3_opens_whole():
    """A synthetic file with packed columns, a sample that stands for 10 objects, and one for 7 lost ones."""
    snapshot = snapdiff.load(FORMATS / "version-3.snapdiff")
    assert (snapshot.ids.tolist(), snapshot.sizes.tolist()) == ([1 << 40, 32, 48, 64], [64, 72, 100, 350])
    tree = holder_tree(snapshot)
    paths = ["app", "app.items", "app.items[*]", "<native code: Item>"]
    assert [str(object_path(tree, obj)) for obj in range(4)] == paths
    assert snapshot.stacks.weights[snapshot.stack_of].tolist() == [0, 0, 10, 7]
    assert snapshot.counts.tolist() == [1, 1, 1, 7]
    about = snapshot.about
    assert (about.is_sampled, about.metrics.sampler_bytes, about.warnings) == (True, 4096, ("is synthetic.",))
    assert [(total.size_bytes, total.stack) for total in about.native_sites] == [(9000, (Frame("app.py", 8),))]


def test_facts_of_version_1_beside_a_v8_snapshot_open_and_damaged_ones_are_refused(tmp_path):
    (snapshot := tmp_path / "0.heapsnapshot").write_text('{"snapshot":{"meta":')
    whole = (FORMATS / "v8-facts-1.json").read_text()
    (facts := tmp_path / "0.heapsnapshot.json").write_text(whole)
    about = readers.describe(str(snapshot))
    assert (about.pid, about.taken_at, about.trigger, about.metrics.heap_left_bytes) == (7, 1000.5, "time", 4 * 10**9)
    assert [(site.size_bytes, site.stack[0]) for site in about.live_sites] == [
        (65536, Frame("server.js", 3, "Session"))
    ]
    for text, cause in ((whole[:150], "is damaged"), (whole.replace('"version":1', '"version":2'), "Upgrade")):
        facts.write_text(text)
        with pytest.raises(snapdiff.SnapdiffError, match=f"0.heapsnapshot.json .*{cause}"):
            readers.describe(str(snapshot))


def header_keys(path):
    """List the keys of a snapshot's header, those of nested objects too."""

    def keys(value, parent):
        for key, inner in value.items() if isinstance(value, dict) else ():
            yield f"{parent}{key}"
            yield from keys(inner, f"{parent}{key}.")

    with zipfile.ZipFile(path) as archive:
        return sorted(keys(json.loads(archive.read("header.json")), ""))


def test_redacted_copy_has_the_header_keys_of_version_2_and_those_that_version_3_adds(tmp_path, cli):
    """The keys come from the names of fields, so renaming a field could change the format unnoticed."""
    assert cli("redact", FORMATS / "version-1.snapdiff", "--out", tmp_path / "copy.snapdiff").status == 0
    added = ["has_values", "cpu_share", "is_sampled", "native_sites", "live_sites", "trigger", "peak_at", "peak_stacks"]
    added += ["figures.sampler_bytes", "figures.peak_bytes", "figures.heap_left_bytes", "figures.loaded_modules"]
    added += [f"columns.{name}{key}" for name in ("stack_weight", "object_birth") for key in ("", ".length", ".parts")]
    added += [f"columns.{name}.packed" for name in schema.COLUMNS]
    added += ["libraries", "compiled_libraries", "line_names", "figures.exit_hooks", "figures.interned_bytes"]
    added += ["code_names", "figures.file_bytes", "figures.repeated_mappings"]
    added += ["floor_bytes", "floor_sites", "ceiling_sites", "figures.tensors", "figures.tensor_bytes"]
    added += ["bytes_per_sample", "figures.gpu_reserved_bytes", "figures.gpu_requested_bytes"]
    added += ["figures.cupy_reserved_bytes", "figures.cupy_used_bytes"]
    assert header_keys(tmp_path / "copy.snapdiff") == sorted([*header_keys(FORMATS / "version-2.snapdiff"), *added])


def test_redacted_copy_of_version_3_keeps_the_weights_of_its_samples(tmp_path, cli):
    assert cli("redact", FORMATS / "version-3.snapdiff", "--out", tmp_path / "copy.snapdiff").status == 0
    for path in (FORMATS / "version-3.snapdiff", tmp_path / "copy.snapdiff"):
        snapshot = snapdiff.load(path)
        counts, sizes = scaled_samples(snapshot, np.flatnonzero(snapshot.stack_of))
        assert (counts.sum(), sizes.sum()) == (17, 1350)
        # The file has only 8 such objects, and `show` never estimates more than there are.
        sites = cli("show", path, "--format", "json").json["sites"]
        assert [(site["count"], site["bytes"]) for site in sites] == [(8, 450)]


def test_timeline_of_version_1_opens_also_when_its_last_row_is_cut_off(tmp_path, cli):
    whole = (FORMATS / "timeline-1.csv").read_bytes()
    forecast = cli("trend", FORMATS / "timeline-1.csv", "--format", "json").json
    assert (forecast["verdict"], [row["name"] for row in forecast["processes"]]) == ("leak", ["python leak.py"])
    (tmp_path / "cut.csv").write_bytes(whole[: whole.rindex(b"(total)") + 12])
    cut = cli("trend", tmp_path / "cut.csv", "--format", "json").json
    assert (cut["samples"], cut["warnings"]) == (forecast["samples"] - 1, [])
