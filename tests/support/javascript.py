"""Takes series of heap snapshots from real Node programs, and from real pages in Chromium."""

import contextlib
import itertools
import json
import os
import shutil
import subprocess
import sys
import textwrap

import pytest

from tests.support.programs import HANG_S, skip_unless, wait_until

NODE_SERIES = """
import v8 from "node:v8";
for (let number = 0; number < 4; number++) {
  for (let tick = 0; tick < 100; tick++) step(100 * number + tick);
  await new Promise((resolve) => setTimeout(resolve));  // one turn of the event loop
  await snapshot(`${number}.heapsnapshot`);
}
process.exit(0);
"""
UNTRACKED = "const snapshot = (name) => v8.writeHeapSnapshot(name);"
TRACKED = """
import fs from "node:fs";
import { Session } from "node:inspector/promises";
const session = new Session();
session.connect();
await session.post("HeapProfiler.startTrackingHeapObjects", { trackAllocations: true });
async function snapshot(name) {
  const file = fs.openSync(name, "w");
  session.on("HeapProfiler.addHeapSnapshotChunk", ({ params }) => fs.writeSync(file, params.chunk));
  await session.post("HeapProfiler.takeHeapSnapshot");
  session.removeAllListeners();
}
"""
# The page lets go of removed nodes when it next renders, which is done once a second frame begins.
RENDERED = "new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(resolve)))"
NODES = [path for path in (shutil.which("node"), *os.environ.get("SNAPDIFF_TEST_NODES", "").split(os.pathsep)) if path]
every_node = pytest.mark.parametrize("node", NODES or [None])


def node_series(folder, source, node=None, tracked=False):
    skip_unless(NODES, "node")
    (folder / "app.mjs").write_text(textwrap.dedent(source) + (TRACKED if tracked else UNTRACKED) + NODE_SERIES)
    subprocess.run([node or NODES[0], "app.mjs"], cwd=folder, check=True, timeout=HANG_S)
    return [folder / f"{number}.heapsnapshot" for number in range(4)]


class DevToolsPage:
    """Speaks the DevTools protocol over Chromium's two pipes, so that no port is opened."""

    def __init__(self, commands, answers):
        self._commands, self._answers, self._ids, self._rest = commands, answers, itertools.count(1), b""
        self._session, self.chunks, self.events = {}, [], []
        target = self.ask("Target.createTarget", url="about:blank")
        self._session = self.ask("Target.attachToTarget", flatten=True, **target)

    def ask(self, method, **params):
        number = next(self._ids)
        self._commands.write(
            json.dumps({"id": number, "method": method, "params": params, **self._session}).encode() + b"\0"
        )
        self._commands.flush()
        while True:
            while b"\0" not in self._rest:
                piece = self._answers.read1()
                assert piece, "Chromium has ended"
                self._rest += piece
            text, _, self._rest = self._rest.partition(b"\0")
            message = json.loads(text)
            if message.get("method") == "HeapProfiler.addHeapSnapshotChunk":
                self.chunks.append(message["params"]["chunk"])
            elif "method" in message:
                self.events.append(message)
            elif message.get("id") == number:
                assert "exceptionDetails" not in message["result"], message
                return message["result"]


@contextlib.contextmanager
def chromium(folder):
    program = shutil.which("chromium")
    skip_unless(program and sys.platform != "win32", "chromium")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    flags += " disable-sync remote-debugging-pipe" + " no-sandbox" * (os.geteuid() == 0)
    command = [program, f"--user-data-dir={folder / 'profile'}", *(f"--{flag}" for flag in flags.split())]
    with subprocess.Popen(
        ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", *command],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as browser:
        try:
            yield DevToolsPage(browser.stdin, browser.stdout)
        finally:
            browser.terminate()


def page_series(folder, source):
    (folder / "page.js").write_text(textwrap.dedent(source))
    (folder / "page.html").write_text('<!doctype html><body><script src="page.js"></script>')
    paths = [folder / f"{number}.heapsnapshot" for number in range(4)]
    with chromium(folder) as page:
        page.ask("Page.navigate", url=(folder / "page.html").as_uri())
        wait_until(lambda: page.ask("Runtime.evaluate", expression="typeof step")["result"]["value"] == "function")
        for number, path in enumerate(paths):
            steps = f"for (let tick = 0; tick < 100; tick++) step({100 * number} + tick); {RENDERED}"
            page.ask("Runtime.evaluate", expression=steps, awaitPromise=True)
            page.ask("HeapProfiler.takeHeapSnapshot")
            path.write_text("".join(page.chunks), encoding="utf-8", errors="replace")
            page.chunks.clear()
    return paths
