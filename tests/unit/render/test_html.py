"""The HTML report, read as text."""

import re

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


def words_of(page, section):
    """Return the text of one section, with code between backticks."""
    markup = re.search(rf'<section id="{section}">.*?</section>', page, re.DOTALL)[0]
    return " ".join(re.sub("<[^>]*>", "", re.sub("</?code>", "`", markup)).split())


def test_harmless_growth_names_its_holder_and_says_how_full_it_is_and_whether_it_goes_on(tmp_path, cli):
    page = html_report(cli, tmp_path, SAMPLES / "no_leak").read_text(encoding="utf-8")
    growing, level = words_of(page, "bounded").split("No longer growing")
    assert "Still growing +3.5 MB `__main__.memory[*]` (`Transition` objects) is limited to 10,000 entries" in growing
    assert "40% full: 4.6 MB of 11.5 MB" in growing
    assert "`__main__.levels[*]` (`bytes` objects) stopped growing" in level and "full" not in level
    assert "allocator slackmemory that was freed" in words_of(page, "balance")


@pytest.mark.parametrize(("sample", "has_arrow"), [("clones", True), ("unity_race_track", False)])
def test_key_of_a_graph_explains_the_arrow_only_if_there_is_one(tmp_path, cli, sample, has_arrow):
    page = html_report(cli, tmp_path, SAMPLES / sample).read_text(encoding="utf-8")
    assert "the objects that pile up" in page
    assert ("the reference to cut" in page) == ("cut here" in page) == has_arrow
