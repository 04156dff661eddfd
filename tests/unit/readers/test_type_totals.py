"""The reader of pympler's and objgraph's type totals, on synthetic text."""

import pickle

import pytest

import snapdiff
from tests.support.commands import assert_refused

TABLE = """
             types |   # objects |   total size
================== | =========== | ============
        <class 'dict |       1,200 |      1.50 MB
  __main__.Bestellübersicht |          30 |    960     B
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_pasted_table_in_any_encoding(cli, tmp_path, encoding):
    (tmp_path / "a").write_text(f"After an hour:\n{TABLE}\n>>> ", encoding=encoding, newline="\r\n")
    rows = [
        (row["key"], row["count"], row["bytes"])
        for row in cli("show", tmp_path / "a", "--format", "json").json["types"]
    ]
    assert rows == [("dict", 1200, 1_572_864), ("__main__.Bestellübersicht", 30, 960)]


def test_table_that_went_through_a_logger(cli, tmp_path):
    (tmp_path / "a").write_text("".join(f"2024-01-01 10:00:00,123 INFO {line}\n" for line in TABLE.splitlines()[1:4]))
    assert [row["key"] for row in cli("show", tmp_path / "a", "--format", "json").json["types"]] == ["dict"]


@pytest.mark.parametrize(("count", "verdict"), [(520, "no-leak"), (5000, "suspect")])
def test_type_that_just_makes_it_into_a_short_table_is_no_leak(tmp_path, count, verdict):
    (tmp_path / "0").write_text("function 9000\ndict 6000\ncell 500\n")
    (tmp_path / "1").write_text(f"function 9000\ndict 6000\nOrder {count}\n")
    assert snapdiff.diff(tmp_path).verdict == verdict


@pytest.mark.parametrize("around", ["```json\n{}\n```\n", "// after an hour\n{}", "\x1b[32m{}\x1b[0m"])
def test_what_was_pasted_along_with_the_counts_is_ignored(cli, tmp_path, around):
    (tmp_path / "a").write_text(around.format('{"dict": 5, "list": 2}'))
    assert cli("show", tmp_path / "a", "--format", "json").json["objects"] == 7


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"dict": null, "list": 2}', "the row 'dict' has a figure"),
        ('{"dict": 5, "list": 2,}', "not valid JSON at line 1"),
        ('[["dict", 5, 100], ["li', "cut off"),
        ("types;# objects;total size\ndict;5;100 B", "no rows as pympler prints them"),
    ],
)
def test_malformed_totals_get_their_cause(cli, tmp_path, text, cause):
    (tmp_path / "a").write_text(text)
    assert_refused(cli("show", tmp_path / "a"), cause)


def test_printed_diff_is_refused(cli, tmp_path):
    (tmp_path / "a").write_text(TABLE.replace(" 30", "-30"))
    assert_refused(cli("show", tmp_path / "a"), "already a diff")


def test_name_that_a_pickle_repeats_is_cut_short(tmp_path, cli):
    (tmp_path / "long").write_bytes(pickle.dumps([["dict", 1, 1], *[["x" * 1_000_000, 1, 8]] * 10_000]))
    largest = cli("show", tmp_path / "long", "--format", "json").json["types"][0]
    assert (largest["key"], largest["count"]) == ("x" * 1000, 10_000)
