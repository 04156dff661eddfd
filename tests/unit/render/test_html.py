"""The HTML report, read as text."""

import re
from dataclasses import replace

import numpy as np
import pytest

import snapdiff
from snapdiff.analysis.explain.findings import library_site_fields
from snapdiff.model.stacks import site_text
from snapdiff.storage.schema import Frame, Library, Origin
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


@pytest.mark.parametrize(("installed", "is_quoted"), [("1.2", True), ("1.3", False)])
def test_lines_of_a_library_are_quoted_only_from_the_version_that_was_measured(tmp_path, installed, is_quoted):
    packages = tmp_path / ".venv" / "lib" / "python3.12" / "site-packages"
    (packages / f"router-{installed}.dist-info").mkdir(parents=True)
    (packages / f"router-{installed}.dist-info" / "METADATA").write_text(f"Name: router\nVersion: {installed}\n")
    (packages / f"router-{installed}.dist-info" / "RECORD").write_text("router.py,,\n")
    (packages / "router.py").write_text("def add(key):\n    route = Route(key)\n\n\n\n    ROUTES[key] = route\n")
    stores, makes = (Frame("router.py", line, "add", Origin.LIBRARY) for line in (6, 2))
    report = snapdiff.diff(*list_series(tmp_path, (0, 99)))
    fields = {"stored_at": [site_text(stores)], "_stored_at": (stores,), **library_site_fields([stores, makes])}
    report.findings[0] = replace(report.findings[0], library=Library("router", "1.2"), **fields)

    page = report.to_html()

    assert (
        "<dt>library</dt><dd><strong>router 1.2" in page
        and "<dt>stored at" in page
        and "More lines of router 1.2" in page
    )
    assert ("ROUTES[key] = route" in page) == ("route = Route(key)" in page) == is_quoted


def test_steady_leak_is_a_straight_line_although_a_timer_took_snapshots_ever_more_rarely(tmp_path):
    times = (10, 20, 40, 80)
    page = snapdiff.diff(*list_series(tmp_path, times, size=100_000, times=times, every_s=10, trigger="time")).to_html()
    xs, ys = np.array([point.split(",") for point in re.search('<polyline points="([^"]*)', page)[1].split()], float).T
    assert len(xs) == 4 and np.ptp(np.diff(ys) / np.diff(xs)) < 0.01
