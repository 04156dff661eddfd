"""What can be done with the HTML report, in real Chromium."""

from tests.support.heaps import Heap
from tests.support.programs import SAMPLES, slow, wait_until
from tests.support.reports import HOSTILE_HTML, hostile_series, html_report

FOCUSED = "document.activeElement.querySelector('.step').textContent"


@slow
def test_sorting_search_and_drilling_down_from_the_keyboard(browser, tmp_path, cli):
    browser.open(path := html_report(cli, tmp_path, SAMPLES / "clones"))
    names = browser.column("by-type")
    browser.value("document.querySelector('#by-type th button').focus()")
    browser.press("Enter")
    assert browser.column("by-type") == sorted(names, key=str.lower) != names
    browser.press("Tab", "Tab", "Tab", "Tab", "Enter")
    counts = [int(text.replace(",", "")) for text in browser.column("by-type", 4)]
    assert counts == sorted(counts, reverse=True)

    browser.press("/")
    browser.page.ask("Input.insertText", text="MATERIAL")
    assert browser.column("by-type") == ["__main__.Material"] and browser.column("by-site") == []

    assert browser.each("#tree code")[:4] == ["__main__", ".game", ".renderer", ".materials"]
    browser.value("document.querySelector('#tree summary').focus()")
    browser.press("ArrowDown", "ArrowLeft")
    assert ".renderer" not in browser.each("#tree code")
    browser.press("ArrowRight")
    assert ".renderer" in browser.each("#tree code")
    browser.assert_quiet(path)


@slow
def test_names_stay_text_in_the_browser(tmp_path, browser, cli):
    browser.open(path := html_report(cli, tmp_path, *hostile_series(tmp_path, HOSTILE_HTML)))
    assert browser.column("by-type")[0] == HOSTILE_HTML.replace("\x1b", "\\x1b").replace("\ud800", "\\ud800")
    assert browser.value("[document.images.length, document.scripts.length]") == [0, 1]
    browser.assert_quiet(path)


@slow
def test_report_stays_under_5_mb_whatever_the_heap_has(tmp_path, browser, cli):
    for number in range(2):
        heap = Heap()
        for kind in range(6000):
            holder = heap.add("Holder", 10, heap.module, f".{'<&>' * 150}{kind}")
            heap.add(f"{'<&>' * 150}{kind}", 100 + number * (50_000 if kind < 60 else 50), holder, ".part")
        heap.write(tmp_path / f"{number}.snapdiff")
    browser.open(path := html_report(cli, tmp_path, tmp_path))
    assert path.stat().st_size < 5e6 and len(browser.column("by-type")) > 100
    browser.assert_quiet(path)


@slow
def test_keys_reach_every_row_of_the_tree_and_open_the_smaller_ones(browser, tmp_path, cli):
    browser.open(html_report(cli, tmp_path, SAMPLES / "clones"))
    rows, reached = browser.each("#tree .step"), []
    assert browser.each("#tree div.row .step"), "the sample has no row without children"
    browser.value("document.querySelector('#tree summary').focus()")
    for _ in rows:
        reached.append(browser.value(FOCUSED))
        browser.press("ArrowDown")
    assert reached == rows

    number, word = rows[-1].split()
    browser.press("Home", "End", "ArrowRight")
    assert word == "more" and len(browser.each("#tree .step")) == len(rows) + int(number)
    browser.press("ArrowRight", "ArrowLeft")
    assert browser.value(FOCUSED) == rows[-1]


@slow
def test_sorting_shows_the_first_row(browser, tmp_path, cli):
    for number in range(2):
        heap = Heap()
        for kind in range(80):
            heap.add(f"Kind{kind}", 100 + number * kind, heap.module, f".field{kind}")
        heap.write(tmp_path / f"{number}.snapdiff")
    browser.open(html_report(cli, tmp_path, tmp_path))
    scrolled = "document.getElementById('by-type').parentElement.scrollTop"
    assert browser.value(f"{scrolled} = 500; {scrolled}") == 500
    browser.click("#by-type th button")
    assert browser.value(scrolled) == 0


@slow
def test_search_box_and_tables_agree_after_back(browser, tmp_path, cli):
    browser.open(path := html_report(cli, tmp_path, SAMPLES / "clones"))
    names = browser.column("by-type")
    browser.press("/")
    browser.page.ask("Input.insertText", text="material")
    (other := tmp_path / "other.html").write_text("<!doctype html>")
    browser.open(other)
    browser.back(path)
    browser.value("requestAnimationFrame(() => setTimeout(() => (window.isRestored = true)))")
    wait_until(lambda: browser.value("window.isRestored"))
    (text,) = browser.each("#search", "e.value")
    assert browser.column("by-type") == [name for name in names if text in name.lower()]


@slow
def test_treemap_has_areas_by_retained_size_and_zooms(browser, tmp_path, cli):
    browser.open(path := html_report(cli, tmp_path, SAMPLES / "unity_race_track"))
    (whole,), (total,) = browser.boxes(".map"), browser.each(".map", "+e.dataset.bytes")
    top = ".map > .tiles > .tile"
    boxes, sizes = browser.boxes(top), browser.each(top, "+e.dataset.bytes")
    for box, size in zip(boxes, sizes, strict=True):
        assert abs(box["width"] * box["height"] / (whole["width"] * whole["height"]) - size / total) < 0.002
        assert box["right"] <= whole["right"] + 1 and box["bottom"] <= whole["bottom"] + 1
    assert len({(box["x"], box["y"]) for box in boxes}) == len(boxes) > 5

    browser.click(".tile.leak button")
    assert browser.boxes(top) == [whole] and "no holder" in browser.each(".zoom code")[0]
    browser.click(".zoom button")
    assert browser.boxes(top) == boxes
    browser.assert_quiet(path)
