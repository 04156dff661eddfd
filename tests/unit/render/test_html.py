"""The HTML report, read as text."""

import pytest

from tests.support.heaps import list_series
from tests.support.programs import SAMPLES
from tests.support.reports import html_report


def test_report_has_its_parts_in_order_with_the_source_line(tmp_path, cli):
    page = html_report(cli, tmp_path, SAMPLES / "clones").read_text(encoding="utf-8")
    parts = [
        "LEAK</span>",
        "Material clones pile up",
        ">Fix<",
        "copy.deepcopy(",
        "<polyline",
        "cut here",
        '"balance"',
        '"growth"',
        '"tree"',
    ]
    places = [page.index(part, page.index("<body")) for part in parts]
    assert places == sorted(places)


@pytest.mark.parametrize("name", ["../secret.py", "secret.txt", "{folder}/secret.py"])
def test_snapshot_cannot_make_the_report_quote_other_files(tmp_path, cli, monkeypatch, name):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    for path in ("secret.py", "work/secret.txt", "work/mine.py"):
        (tmp_path / path).write_text(f"line of {path}\n" * 9)
    assert (
        "line of"
        not in html_report(
            cli, tmp_path, *list_series(tmp_path / "work", (0, 99), site_file=name.format(folder=tmp_path))
        ).read_text()
    )
    assert (
        "line of work/mine.py"
        in html_report(cli, tmp_path, *list_series(tmp_path / "work", (0, 99), site_file="mine.py")).read_text()
    )
