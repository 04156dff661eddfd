"""The JSON and CSV reports."""

import csv
import io

import snapdiff
from tests.support.programs import SAMPLES


def test_json_has_the_keys_of_the_contract_and_equals_the_api(cli):
    report = cli("diff", SAMPLES / "clones", "--format", "json", "--top", 0).json
    assert report == snapdiff.diff(SAMPLES / "clones").to_dict()
    assert report["schema"] == 1 and set(report["growth"]) == {"type", "site", "holder"}
    keys = "id kind title advice trend types names sites holder other_holders count_per_interval bytes_per_interval"
    assert set(keys.split()) <= set(report["findings"][0])
    assert set(report["noise"][0]) == {"reason", "types", "bytes_delta"}
    assert set(report["growth"]["site"][0]) == {"key", "count_before", "count_after", "bytes_before", "bytes_after"}
    by_type, by_holder = (
        sum(r["bytes_after"] - r["bytes_before"] for r in report["growth"][by]) for by in ("type", "holder")
    )
    assert by_type == by_holder == report["balance"]["findings"] + report["balance"]["other_objects"]


def test_by_top_and_out(cli, tmp_path):
    outcome = cli(
        "diff", SAMPLES / "clones", "--by", "type", "--top", 2, "--format", "csv", "--out", tmp_path / "t.csv"
    )
    rows = list(csv.DictReader(io.StringIO((tmp_path / "t.csv").read_text())))
    assert outcome.out == "" and [row["table"] for row in rows] == ["finding", "type", "type"]
    assert (rows[1]["key"], rows[1]["count_delta"]) == ("bytearray", "3600")
