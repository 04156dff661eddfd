"""The key turns the tokens of a redacted report back into names."""

import os

import pytest

import snapdiff
from tests.support.heaps import list_series


def test_tokens_hold_across_calls_and_mean_nothing_with_another_key(tmp_path, cli):
    first, second = list_series(tmp_path, (0, 100), name="orders")

    def holder(key):
        for path in (first, second):
            cli("redact", path, "--out", tmp_path / key / path.name, "--key", tmp_path / f"{key}.key")
        return snapdiff.diff(tmp_path / key).findings[0].holder

    mine = holder("mine")
    assert mine == holder("mine") != holder("guessed") and "orders" not in mine
    assert os.name == "nt" or (tmp_path / "mine.key").stat().st_mode & 0o77 == 0
    (tmp_path / "answer.txt").write_text(f"Clear {mine}.")
    assert cli("reveal", tmp_path / "answer.txt", "--key", tmp_path / "mine.key").out == "Clear app.orders[*]."
    assert "2 names" in cli("reveal", tmp_path / "answer.txt", "--key", tmp_path / "guessed.key").err


@pytest.mark.parametrize("option", ["--html", "--svg", "--out"])
def test_revealed_names_stay_text(tmp_path, cli, option):
    list_series(tmp_path, (0, 100), name="a&b\x1b'\ud800")
    cli("redact", tmp_path, "--out", tmp_path / "shared")
    cli("diff", tmp_path / "shared", option, tmp_path / "report")
    expected = "a&b\\x1b'\\ud800" if option == "--out" else "a&amp;b\\x1b&#x27;\\ud800"
    assert expected in cli("reveal", tmp_path / "report").out
