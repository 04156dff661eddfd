"""Shows a page in real Chromium, at a chosen width and in a chosen theme, and prints it."""

import base64
import json

from tests.support.programs import wait_until

KEYS = {"Enter": 13, "Escape": 27, "End": 35, "Home": 36, "/": 191, "Tab": 9}
KEYS |= {"ArrowLeft": 37, "ArrowUp": 38, "ArrowRight": 39, "ArrowDown": 40}
_COMPLAINTS = ("Runtime.exceptionThrown", "Log.entryAdded", "Runtime.consoleAPICalled")


class Browser:
    def __init__(self, page):
        self.page = page
        for domain in ("Runtime", "Log", "Network"):
            page.ask(f"{domain}.enable")

    def open(self, path, width=1280, theme="light"):
        self.page.ask("Emulation.setDeviceMetricsOverride", width=width, height=900, deviceScaleFactor=1, mobile=False)
        self.page.ask("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": theme}])
        self.value("window.isOld = true")
        self.page.events.clear()
        self.page.ask("Page.navigate", url=path.as_uri())
        wait_until(lambda: self.value("!window.isOld") and self.shows(path))

    def shows(self, path):
        return self.value("document.readyState + location.href") == f"complete{path.as_uri()}"

    def back(self, path):
        history = self.page.ask("Page.getNavigationHistory")
        self.page.ask("Page.navigateToHistoryEntry", entryId=history["entries"][history["currentIndex"] - 1]["id"])
        wait_until(lambda: self.shows(path))

    def value(self, expression):
        return self.page.ask("Runtime.evaluate", expression=expression, returnByValue=True)["result"].get("value")

    def each(self, selector, expression="e.textContent"):
        """Evaluate an expression of `e` for each visible element that matches."""
        elements = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.value(f"{elements}.filter(e => e.checkVisibility()).map(e => {expression})")

    def boxes(self, selector):
        return self.each(selector, "e.getBoundingClientRect().toJSON()")

    def click(self, selector):
        self.value(f"document.querySelector({json.dumps(selector)}).click()")

    def press(self, *keys):
        for key in keys:
            fields = {"key": key, "windowsVirtualKeyCode": KEYS[key]}
            text = {"Enter": "\r", "/": "/"}.get(key, "")
            self.page.ask("Input.dispatchKeyEvent", type="keyDown", text=text, **fields)
            self.page.ask("Input.dispatchKeyEvent", type="keyUp", **fields)

    def column(self, table, number=0):
        return self.each(f"#{table} tbody tr", f"e.cells[{number}].textContent")

    def printed_on_a4(self):
        """Return the PDF, without backgrounds, as the print dialog makes it by default."""
        return base64.b64decode(self.page.ask("Page.printToPDF", paperWidth=8.27, paperHeight=11.69)["data"])

    def assert_quiet(self, path):
        """No error in the console, and no request but for the file itself."""
        events = self.page.events
        assert not [event for event in events if event["method"] in _COMPLAINTS]
        requested = {e["params"]["request"]["url"] for e in events if e["method"] == "Network.requestWillBeSent"}
        assert requested - {"data:,"} == {path.as_uri()}
