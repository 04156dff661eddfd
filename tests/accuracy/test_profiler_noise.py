"""Real profilers run beside a small leak, which must be the only finding."""

import textwrap

import pytest

import snapdiff
from tests.support.programs import leaks_in, record, require, slow

LEAK = """
class Order:
    def __init__(self):
        self.lines = bytearray(400)
orders, kept = [], []
def step(n):
    orders.append(Order())
    if n % 100 == 99:
        profile()
"""
TOOLS = {
    "tracemalloc": "import tracemalloc\ntracemalloc.start()\ndef profile(): kept.append(tracemalloc.take_snapshot())",
    "pympler": """
        from pympler import summary
        def profile(): kept.append(summary.summarize(list(vars(summary.sys).values()) + orders))
        """,
    "objgraph": "import objgraph\ndef profile(): kept.append((objgraph.typestats(), objgraph.by_type('Order')))",
    "cProfile": """
        import cProfile, json, pstats
        def profile():
            with cProfile.Profile() as profiler:
                json.dumps(list(range(10)), indent=1)
            kept.append(pstats.Stats(profiler))
        """,
    "coverage": """
        import coverage, json
        def profile():
            kept.append(coverage.Coverage(data_file=None, cover_pylib=True))
            kept[-1].start()
            json.dumps(list(range(10)), indent=1)
            kept[-1].stop()
        """,
    "debugger": """
        import io, pdb
        def profile():
            kept.append(pdb.Pdb(stdin=io.StringIO("step\\ncontinue\\n"), stdout=io.StringIO(), nosigint=True))
            kept[-1].runcall(lambda: sum(range(3)))
        """,
    "snapdiff": """
        def profile():
            with snapdiff.track() as tracker:
                kept.append(tracker)
        """,
}


def assert_only_the_orders_leak(paths):
    (leak,) = leaks_in(paths)
    assert (leak.holder, leak.other_holders, leak.count_per_interval) == ("__main__.orders[*]", [], 100)
    assert leak.sites[0].startswith("Order.__init__" if "." in leak.sites[0].split()[0] else "__init__")


@slow
@pytest.mark.parametrize("tool", TOOLS)
def test_results_that_the_program_keeps_are_set_aside(tmp_path, tool):
    require("coverage")
    paths = record(tmp_path, textwrap.dedent(TOOLS[tool]) + LEAK)
    assert_only_the_orders_leak(paths)
    assert any(entry.reason == f"data of {tool}" and entry.bytes_delta > 0 for entry in snapdiff.diff(*paths).noise)


@slow
@pytest.mark.parametrize(
    "host",
    [("-m", "cProfile", "-o", "stats"), ("-m", "coverage", "run"), ("-m", "pdb", "-c", "continue", "-c", "quit")],
    ids=lambda host: host[1],
)
def test_program_that_a_tool_runs_is_not_that_tools_noise(tmp_path, host):
    require("coverage")
    assert_only_the_orders_leak(record(tmp_path, "def profile(): pass" + LEAK, *host, input=""))


def test_noise_is_decided_by_owner_and_not_by_type(tmp_path):
    source = """
    import tracemalloc
    tracemalloc.start()
    profiles, rows = [], []
    def step(n):
        rows.append((n, "row"))
        if n % 100 == 99:
            profiles.append(tracemalloc.take_snapshot())
    """
    paths = record(tmp_path, source, snapshots=3)
    report, with_noise = snapdiff.diff(*paths), snapdiff.diff(*paths, keep_noise=True)

    assert [(leak.types[0], leak.count_per_interval) for leak in report.findings] == [("tuple", 100)]
    assert "tuple" in next(entry.types for entry in report.noise if entry.reason == "data of tracemalloc")
    assert [row.count_delta for row in report.growth["holder"] if row.key == "__main__.rows[*]"] == [200]
    tuples = [next(row.count_delta for row in r.growth["type"] if row.key == "tuple") for r in (report, with_noise)]
    assert tuples[1] > 2 * tuples[0]
    assert with_noise.findings == report.findings
