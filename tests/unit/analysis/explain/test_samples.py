"""Samples from the formats that have their strings anyway."""

import pytest

import snapdiff
from tests.support import v8_files
from tests.support.unity_files import Capture


@pytest.mark.parametrize("options", [{}, {"word": 4, "mono": False}, {"coreclr": True, "version": 20}])
def test_keys_of_a_unity_dictionary(cli, tmp_path, options):
    game = Capture(**options)
    game.define("Enemy")
    keys = [f"enemy {n} \u00e9" for n in range(5)] + ["x" * 200]
    game.static("Spawner.byName", game.dictionary([(game.string(key), game.new("Enemy")) for key in keys]))
    path = game.write(tmp_path / "a.snap", chunk_bytes=13)

    found = cli("why", path, "Spawner.byName", "--format", "json").json["sample_keys"]

    assert found == ["'enemy 3 \u00e9'", "'enemy 4 \u00e9'", f"'{'x' * 60}'..."]
    assert cli("redact", path, "--out", tmp_path / "copy.snapdiff").status == 0
    assert snapdiff.load(tmp_path / "copy.snapdiff").values is None


def with_strings(texts):
    """The items of the array are these strings."""
    data, width = v8_files.heap(items=len(texts)), len(v8_files.FIELDS)
    data["strings"] += dict.fromkeys(texts)
    for node, text in enumerate(texts, 10):
        row = (v8_files.NODE_TYPES.index("string"), data["strings"].index(text), 2 * node + 1, 16 + len(text))
        data["nodes"][node * width : node * width + 4] = row
    return data


@pytest.mark.parametrize(
    ("texts", "wasted"),
    [(["a" * 984] * 21, [20_000]), ([f"{n:984}" for n in range(21)], []), (["a" * 1024] * 21, [])],
    ids=["equal", "different", "cut-short-by-v8"],
)
def test_equal_strings_of_v8_are_waste(cli, tmp_path, texts, wasted):
    shown = cli("show", v8_files.write(tmp_path / "a.heapsnapshot", with_strings(texts)), "--format", "json").json

    assert [row["wasted_bytes"] for row in shown["waste"]] == wasted
    assert shown["retained"][0]["sample_values"] == [f"'{texts[-1][:60]}'..."]
