"""The pytest plugin, in real runs of pytest."""

import re
from xml.etree import ElementTree

import pytest

from tests.support.programs import line_of, python, require, slow

SUITE = """
import logging, unittest, warnings
from unittest import mock
import pytest

sessions, by_fixture, warm, once = [], [], {}, []
class Session:
    def __init__(self):
        self.token = bytes(50) + b"x"  # site
class Server:
    def __init__(self):
        self.seen = []

@pytest.fixture
def large():
    by_fixture.append(Session())
    return [Session() for _ in range(1000)]
@pytest.fixture(scope="module")
def server():
    yield Server()
    print("closed")
@pytest.fixture(scope="session")
def recorder():
    return []
"""
TESTS = {
    "leaks": "def test_leaks(): sessions.append(Session())",
    "clean": "def test_clean(): assert [Session() for _ in range(100)]",
    "fixtures": (
        "def test_fixtures(large, recorder, tmp_path):\n    recorder.append(Session())\n    (tmp_path / 'a').mkdir()"
    ),
    "records": (
        "def test_records(caplog, capsys, record_property):\n    logging.error('x' * 5000); print('x' * 5000)\n"
        "    warnings.warn('old'); record_property('a', str(Session()) * 99); mock.Mock()(1)"
    ),
    "warms_up": "def test_warms_up(): warm.setdefault(min(len(warm), 8), Session())",
    "server": "def test_server(server): server.seen.append(Session())",
    "fresh_names": (
        "def test_fresh_names(tmp_path, monkeypatch):\n    logging.getLogger(tmp_path.name)\n"
        "    monkeypatch.syspath_prepend(tmp_path); pytest.raises(ImportError, __import__, 'absent')"
    ),
    "once": "def test_once():\n    assert not once\n    once.append(1)",
    "excused": "@pytest.mark.may_leak('by design')\ndef test_excused(): sessions.append(Session())",
    "case": (
        "class TestCase(unittest.TestCase):\n    def setUp(self): self.a = [Session()]\n    def test_case(self): "
        "self.a.pop()"
    ),
    "subtest": "class TestSub(unittest.TestCase):\n    def test_subtest(self):\n        with self.subTest(): assert 0",
    "instance": "class TestNew:\n    def test_instance(self):\n        assert not vars(self)\n        self.seen = 1",
    "client": "@pytest.fixture\ndef client(): import shop; return shop.Client()\ndef test_client(client): pass",
    "option": "@pytest.mark.no_leaks(warm_up='3')\ndef test_option(): pass",
    "broken": "def test_broken(): assert 1 == 2",
}


def outcomes(folder, source, *options):
    (folder / "test_app.py").write_text(source.lstrip("\n"))
    done = python(folder, "-m", "pytest", "--junitxml", "out.xml", "--strict-markers", *options, check=False)
    cases = ElementTree.parse(folder / "out.xml").iter("testcase")
    return {
        case.get("name")[5:]: "".join(child.text or "" for child in case if child.tag in ("failure", "error"))
        for case in cases
    }, done.stdout


def test_marked_test_fails_with_the_finding_and_the_others_run_once(tmp_path):
    marked = "".join(f"@pytest.mark.no_leaks\n{TESTS[name]}\n" for name in ("leaks", "clean"))
    found, out = outcomes(tmp_path, f"{SUITE}{marked}{TESTS['once']}\n")
    assert (found["clean"], found["once"]) == ("", "") and "1 failed, 2 passed" in out
    assert re.search(r"\+1 Session and \+\d+ B per run", found["leaks"])
    assert "test_app.sessions[*]" in found["leaks"] and f"test_{line_of(SUITE, '# site')}" in found["leaks"]


@slow
@pytest.mark.parametrize("options", [(), ("-n", "2")], ids=["alone", "xdist"])
def test_whole_suite(tmp_path, options):
    (tmp_path / "shop.py").write_text("clients = []\nclass Client:\n    def __init__(self): clients.append(self)")
    found, out = outcomes(tmp_path, SUITE + "\n".join(TESTS.values()), "--snapdiff", *options)
    assert {name for name, failure in found.items() if failure} == {
        "leaks",
        "server",
        "broken",
        "subtest",
        "client",
        "option",
    }, out
    assert "fixtures.server.seen[*]" in found["server"] and "assert 1 == 2" in found["broken"]
    assert (
        "6 failed, " in out
        and out.count("SUBFAILED") <= 1
        and "1 not checked" in out
        and "test_app.py::test_once" in out
    )


@slow
@pytest.mark.parametrize("plugin", ["asyncio", "anyio"])
def test_async_tests(tmp_path, plugin):
    require({"asyncio": "pytest_asyncio", "anyio": "anyio"}[plugin])
    source = f"""{SUITE}
import asyncio
pytestmark = [pytest.mark.{plugin}, pytest.mark.no_leaks]
@pytest.fixture
def anyio_backend(): return "asyncio"
async def test_leaks():
    await asyncio.sleep(0)
    sessions.append(Session())
async def test_clean():
    await asyncio.gather(asyncio.sleep(0), asyncio.to_thread(Session))
"""
    found, out = outcomes(tmp_path, source)
    assert "sessions[*]" in found["leaks"] and not found["clean"], out


@slow
def test_errors_in_teardown_are_all_reported_and_its_output_is_captured(tmp_path):
    source = """
import pytest
@pytest.fixture(scope="module")
def wide():
    yield
    print("closing")
    raise OSError("wide")
@pytest.fixture
def narrow():
    yield
    raise OSError("narrow")
def test_both(wide, narrow): pass
"""
    found, out = outcomes(tmp_path, source, "--snapdiff")
    assert "OSError: wide" in found["both"] and "OSError: narrow" in found["both"]
    assert out.index("Captured stdout teardown") < out.index("closing\n")


@slow
def test_finding_that_the_project_accepts_passes(tmp_path):
    (tmp_path / "pyproject.toml").write_text("[[tool.snapdiff.accept]]\ntype = 'Session'\nreason = 'known'")
    assert outcomes(tmp_path, SUITE + TESTS["leaks"], "--snapdiff")[0] == {"leaks": ""}


def test_plugin_loads_nothing_while_it_is_unused(tmp_path):
    source = "import sys\ndef test_modules(): assert sorted(name for name in sys.modules if 'snapdiff' in name) == "
    assert outcomes(tmp_path, source + "['snapdiff', 'snapdiff.testing', 'snapdiff.testing.plugin']")[0] == {
        "modules": ""
    }
