"""Type totals that pympler and objgraph themselves wrote."""

import pytest

import snapdiff
from tests.support.commands import assert_refused
from tests.support.programs import python, write_program

COUNTED = """
import contextlib, json, objgraph, pickle, sys
from pympler import muppy, summary
class Order:
    def __init__(self):
        self.lines = [1]
orders, tool = [], sys.argv[1]
for number in range(2):
    orders += [Order() for _ in range(8000 if {leaks} or not number else 0)]
    data = summary.summarize(muppy.get_objects()) if tool == "pympler" else objgraph.typestats()
    with open(f"{{tool}}-{{number}}.json", "w") as text, open(f"{{tool}}-{{number}}.pickle", "wb") as binary:
        json.dump(data, text), pickle.dump(data, binary)
    for name in (f"{{tool}}-{{number}}.txt", f"{{tool}}.log"):
        with open(name, "a") as text, contextlib.redirect_stdout(text):
            print("step", number)
            summary.print_(data) if tool == "pympler" else objgraph.show_most_common_types()
"""


@pytest.fixture(scope="module", params=[True, False], ids=["leak", "twin"])
def counted(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("counted")
    write_program(folder, COUNTED.format(leaks=request.param))
    for tool in ("pympler", "objgraph"):
        python(folder, "app.py", tool)
    return folder, request.param


@pytest.mark.parametrize("tool", ["pympler", "objgraph"])
@pytest.mark.parametrize("form", ["-?.json", "-?.pickle", "-?.txt", ".log"])
def test_type_totals_in_every_form(counted, tool, form):
    folder, leaks = counted
    report = snapdiff.diff(folder / f"{tool}{form}")
    found = [(leak.types[0].rpartition(".")[2], leak.count_per_interval) for leak in report.findings]
    assert found == [("Order", 8000)] * leaks and any("references" in note for note in report.notes)


def test_mismatched_files_are_refused(cli, counted):
    assert_refused(cli("diff", counted[0] / "pympler-0.json", counted[0] / "objgraph-1.json"), "is of objgraph")
