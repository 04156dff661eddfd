"""The HTML report in real Chromium."""

import pytest

from tests.support.heaps import Heap
from tests.support.javascript import chromium
from tests.support.programs import SAMPLES, slow, wait_until
from tests.support.reports import HOSTILE_HTML, hostile_series, html_report

KEYS = {"Enter": 13, "ArrowLeft": 37, "ArrowRight": 39, "ArrowDown": 40, "/": 191, "Tab": 9}


class Browser:
    def __init__(self, page):
        self.page = page
        for domain in ("Runtime", "Log", "Network"):
            page.ask(f"{domain}.enable")

    def open(self, path):
        self.page.events.clear()
        self.page.ask("Page.navigate", url=path.as_uri())
        wait_until(lambda: self.value("document.readyState + location.href") == f"complete{path.as_uri()}")

    def value(self, expression):
        return self.page.ask("Runtime.evaluate", expression=expression, returnByValue=True)["result"].get("value")

    def press(self, key):
        text = {"Enter": "\r", "/": "/"}.get(key, "")
        for kind in ("keyDown", "keyUp"):
            self.page.ask(
                "Input.dispatchKeyEvent",
                type=kind,
                key=key,
                windowsVirtualKeyCode=KEYS[key],
                text=text * (kind == "keyDown"),
            )

    def column(self, table, number=0):
        return self.value(
            f"[...document.querySelectorAll('#{table} tbody tr:not([hidden])')].map(r => r.cells[{number}].textContent)"
        )

    def assert_quiet(self, path):
        """No error in the console, and no request but for the file itself."""
        events = self.page.events
        assert not [
            e
            for e in events
            if e["method"] in ("Runtime.exceptionThrown", "Log.entryAdded", "Runtime.consoleAPICalled")
        ]
        requested = {e["params"]["request"]["url"] for e in events if e["method"] == "Network.requestWillBeSent"}
        assert requested - {"data:,"} == {path.as_uri()}


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("browser")) as page:
        yield Browser(page)


@slow
def test_sorting_search_and_drilling_down_from_the_keyboard(browser, tmp_path, cli):
    browser.open(path := html_report(cli, tmp_path, SAMPLES / "clones"))
    names = browser.column("by-type")
    browser.value("document.querySelector('#by-type th button').focus()")
    browser.press("Enter")
    assert browser.column("by-type") == sorted(names, key=str.lower) != names
    for key in ("Tab", "Tab", "Tab", "Tab", "Enter"):
        browser.press(key)
    counts = [int(text.replace(",", "")) for text in browser.column("by-type", 4)]
    assert counts == sorted(counts, reverse=True)

    browser.press("/")
    browser.page.ask("Input.insertText", text="MATERIAL")
    assert browser.column("by-type") == ["__main__.Material"] and browser.column("by-site") == []

    def visible_steps():
        return browser.value(
            "[...document.querySelectorAll('#tree code')].filter(c => c.checkVisibility()).map(c => c.textContent)"
        )

    assert visible_steps()[:4] == ["__main__", ".game", ".renderer", ".materials"]
    browser.value("document.querySelector('#tree summary').focus()")
    for key in ("ArrowDown", "ArrowLeft"):
        browser.press(key)
    assert ".renderer" not in visible_steps()
    browser.press("ArrowRight")
    assert ".renderer" in visible_steps()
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
