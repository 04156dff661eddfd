"""Reports in notebooks and scripts: a real kernel, pandas, the schemas and shell completion."""

import html
import json
import os
import re

import jsonschema
import pytest

import snapdiff
from tests.support import schemas
from tests.support.heaps import list_series
from tests.support.programs import ROOT, SAMPLES, python, require, slow


@pytest.fixture
def kernel(tmp_path):
    require("ipykernel", "jupyter_client")
    from jupyter_client.manager import KernelManager

    manager = KernelManager(transport="ipc", ip=str(tmp_path / "k"))
    manager.start_kernel(cwd=tmp_path, env={**os.environ, "IPYTHONDIR": str(tmp_path / "ipython")})
    client = manager.client()
    client.start_channels()
    client.wait_for_ready(60)

    def execute(code, status="ok"):
        messages = []
        reply = client.execute_interactive(code, output_hook=messages.append, timeout=200)["content"]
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


def test_tables_convert_to_pandas(tmp_path):
    require("pandas")
    report = snapdiff.diff(*list_series(tmp_path, (0, 100), type_name="Item\ud800"))
    assert report.to_pandas().iloc[0].tolist() == ["Item\\ud800", 0, 100, 100, 0, 10_000, 10_000]
    assert report.to_pandas("findings")["holder"].tolist() == ["app.items[*]"] and report.to_pandas("bounded").empty


@pytest.mark.parametrize(
    "arguments",
    [
        ("diff", SAMPLES / "no_leak"),
        ("diff", SAMPLES / "unity_race_track"),
        ("show", SAMPLES / "clones" / "0.snapdiff"),
        ("why", SAMPLES / "clones" / "0.snapdiff", "Material"),
        ("trend", ROOT / "tests" / "data" / "formats" / "timeline-1.csv"),
        ("compare", SAMPLES / "clones", SAMPLES / "no_leak"),
    ],
    ids=lambda arguments: arguments[0],
)
def test_output_follows_its_published_schema(cli, arguments):
    published = json.loads(cli("schema", arguments[0]).out)
    assert published == schemas.schema_of(arguments[0]), "run: python tests/schemas.py"
    jsonschema.validate(cli(*arguments, "--format", "json").json, published)


def test_shell_completion(tmp_path):
    asked = {"_SNAPDIFF_COMPLETE": "complete_bash", "COMP_WORDS": "snapdiff diff --ht", "COMP_CWORD": "2"}
    assert python(tmp_path, "-m", "snapdiff", env=asked).stdout.split() == ["--html"]
