"""Captures and reports in a real Jupyter kernel."""

import html
import os
import re

import pytest

import snapdiff
from tests.support.programs import HANG_S, require, slow


@pytest.fixture
def kernel(tmp_path):
    require("ipykernel", "jupyter_client")
    from jupyter_client.manager import KernelManager

    manager = KernelManager(transport="ipc", ip=str(tmp_path / "k"))
    manager.start_kernel(cwd=tmp_path, env={**os.environ, "IPYTHONDIR": str(tmp_path / "ipython")})
    client = manager.client()
    client.start_channels()
    client.wait_for_ready(HANG_S)

    def execute(code, status="ok"):
        messages = []
        reply = client.execute_interactive(code, output_hook=messages.append, timeout=HANG_S)["content"]
        assert reply["status"] == status, reply
        return next((m["content"]["data"] for m in messages if m["msg_type"] == "execute_result"), None)

    yield execute
    client.stop_channels()
    manager.shutdown_kernel(now=True)


@slow
def test_real_kernel_shows_html_and_its_own_holders_are_named_with_a_remedy_that_works(tmp_path, kernel, cli):
    kernel("import snapdiff, gc\nclass Frame:\n    def __init__(self): self.data = bytes(1 << 20)")
    kernel("def count(): gc.collect(); return sum(type(obj) is Frame for obj in gc.get_objects())")
    for number in range(3):
        for _ in range(12):
            kernel("Frame()")
        kernel(f"snapdiff.capture('{number}.snapdiff');")
    (leak,) = snapdiff.diff(tmp_path).findings
    assert (leak.kind, leak.holder, leak.count_per_interval) == ("output-history", "__main__.Out[*]", 12)
    kernel("\n".join(re.findall(r"%reset[^,]*|get_ipython.*False\)", leak.advice)))
    assert kernel("count()")["text/plain"] == "0"

    kernel("snapdiff.capture('cleared.snapdiff');")
    kernel("def fail():\n    batch = [Frame() for _ in range(5)]\n    raise ValueError\nfail()", "error")
    kernel("snapdiff.capture('3.snapdiff');")
    why = cli("why", tmp_path / "3.snapdiff", "Frame", "--format", "json").json
    assert why["paths"][0].startswith("sys.last_") and kernel("count()")["text/plain"] == "5"
    (kept,) = snapdiff.diff(tmp_path / "cleared.snapdiff", tmp_path / "3.snapdiff").findings
    assert kept.kind == "last-traceback" and ".batch[*]" in kept.holder and kept.count_per_interval == 5
    kernel(re.search(r"run (\S+) in a cell", why["notes"][0])[1], "error")
    assert kernel("count()")["text/plain"] == "0"

    shown = kernel("snapdiff.diff('[012].snapdiff')")
    assert shown["text/plain"].startswith("LEAK") and "<h1>" in html.unescape(shown["text/html"])


@slow
def test_site_in_a_notebook_is_a_cell_and_a_line(tmp_path, kernel):
    kernel("import snapdiff\nsnapdiff.start()\nkept = []")
    kernel("def work():\n    kept.extend(bytearray(1000) for _ in range(200))")
    kernel("for number in range(3):\n    work()\n    snapdiff.capture(f'{number}.snapdiff')")
    assert [leak.sites[0] for leak in snapdiff.diff(tmp_path).findings] == ["work Cell In[2]:2"]
