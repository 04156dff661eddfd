"""`snapdiff sql`, and the queries in the manual."""

import re
import sys

import jsonschema
import pytest

from tests.support.commands import assert_refused
from tests.support.heaps import Heap
from tests.support.programs import ROOT, require


@pytest.fixture
def file(tmp_path):
    require("duckdb")
    heap = Heap()
    for order in heap.add_list("orders", "Order", 2, size=10):
        heap.add("=Odd\x1b[2J\udc80", 100, order, ".note")
    return heap.write(tmp_path / "heap")


def test_tables_have_their_columns(cli, file):
    objects = cli("sql", file, "SELECT * FROM objects WHERE type = 'Order' ORDER BY id", "--format", "json").json
    jsonschema.validate(objects, cli("schema", "sql").json)
    assert objects["columns"] == ["id", "type", "bytes", "retained_bytes", "holder", "site"]
    assert objects["rows"] == [[obj, "Order", 10, 110, "app.orders[*]", "app.py:7"] for obj in (48, 64)]
    refs = cli("sql", file, "SELECT * FROM refs WHERE source = 48", "--format", "json").json
    assert (refs["columns"], refs["rows"]) == (["source", "target", "label"], [[48, 80, ".note"]])


def test_any_value_is_json_and_names_stay_text(cli, file):
    query = "SELECT sum(bytes), 1.5, 'nan'::DOUBLE, DATE '2020-01-02', [{'a': 1}] FROM objects"
    assert cli("sql", file, query, "--format", "json").json["rows"] == [[356, 1.5, None, "2020-01-02", [{"a": 1}]]]
    query = "SELECT DISTINCT type FROM objects WHERE bytes = 100"
    assert cli("sql", file, query, "--format", "csv").out == "type\n'=Odd\\x1b[2J\\udc80\n"
    text = cli("sql", file, "SELECT type FROM objects ORDER BY 1", "--top", 1).out
    assert text == "type\n=Odd\\x1b[2J\\udc80\nThere are more rows. --top 0 shows all.\n"


def test_parquet_by_the_name_of_the_file(cli, file, tmp_path):
    import duckdb

    assert cli("sql", file, "FROM objects", "--out", tmp_path / "objects.parquet").status == 0
    assert duckdb.read_parquet(str(tmp_path / "objects.parquet")).aggregate("count(*), sum(bytes)").fetchall() == [
        (6, 356)
    ]


def test_mistakes_get_one_line(cli, file, monkeypatch):
    assert_refused(cli("sql", file, "SELECT size FROM objects"), "size", "retained_bytes")
    assert_refused(cli("sql", "not loaded for this", "SELEC 1"), "syntax error")
    assert_refused(cli("sql", file, " "), "empty")
    assert_refused(cli("sql", file, "FROM refs", "--format", "parquet"), "--out")
    assert_refused(cli("sql", file, "FROM refs", "--out", file), "would be overwritten")
    monkeypatch.setitem(sys.modules, "duckdb", None)
    assert_refused(cli("sql", file, "FROM refs"), "pip install duckdb")


@pytest.mark.slow
def test_queries_in_the_manual_find_rows(cli):
    require("duckdb")
    queries = re.findall(r"```sql\n(.*?)```", (ROOT / "docs" / "digging.md").read_text(encoding="utf-8"), re.DOTALL)
    found = [cli("sql", ROOT / "sample_snapshots" / "clones", query, "--format", "json").json for query in queries]
    assert len(found) == 5 and all(result["rows"] for result in found)
