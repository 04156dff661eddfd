"""Tables whose keys come from a fixed set, and limits that limit nothing."""

import pytest

import snapdiff
from tests.support.programs import leaks_in, line_of, record, slow

pytestmark = slow


@pytest.mark.parametrize(
    ("row", "update", "verdict"),
    [
        ("[0.0] * 4", "row[random.randrange(4)] += 0.5", "suspect"),
        ("[0.0] * 4", "row.append(random.random())", "leak"),
        ("collections.deque()", "row.append(random.random())", "leak"),
    ],
)
def test_values_of_a_table_whose_keys_slow_down_are_a_leak_only_if_its_rows_get_longer(tmp_path, row, update, verdict):
    source = f"""
    import collections, random
    random.seed(1)
    table = collections.defaultdict(lambda: {row})
    def step(n):
        for _ in range(150):
            row = table[random.randrange(150), random.randrange(150)]
            {update}
    """
    report = snapdiff.diff(*record(tmp_path, source))
    assert report.verdict == verdict
    assert verdict == "leak" or [leak.holder for leak in report.findings] == ["__main__.table[*]"]


def test_largest_integer_is_not_shown_as_a_limit(tmp_path):
    source = """
    import collections, sys
    prices = collections.deque(maxlen=sys.maxsize)
    def step(n):
        prices.append(bytes(500))
    """
    (leak,) = leaks_in(record(tmp_path, source))
    assert "Its limit is set to the largest integer, which is no limit. Give it a real one." in leak.details


@pytest.mark.parametrize(
    ("counts", "verdict"), [((4000, 9000, 5000, 17_000), "no-leak"), ((4000, 9000, 13_000, 17_000), "leak")]
)
def test_storage_of_a_dict_is_judged_by_its_entries(tmp_path, counts, verdict):
    """It is as large as the most entries that it ever had, so it rises although they come and go."""
    source = f"""
    table, counts = {{}}, iter({counts})
    def step(n):
        count = next(counts)
        while len(table) < count:
            table[object()] = bytes(500)
        while len(table) > count:
            table.popitem()
    """
    report = snapdiff.diff(*record(tmp_path, source, steps=1))
    assert report.verdict == verdict
    assert "__main__.table" not in [leak.holder for leak in report.findings]


def test_list_whose_slots_are_never_used_again_is_a_leak_although_its_entries_come_and_go(tmp_path):
    source = """
    slots, counts = [], iter((4000, 30_000, 500, 5000))
    def step(n):
        slots[:] = [None] * (len(slots) + 60_000)
        slots.extend(bytes(50) for _ in range(next(counts)))
    """
    assert "__main__.slots" in [leak.holder for leak in leaks_in(record(tmp_path, source, steps=1))]


PLUGINS = """
import importlib.util, sys
with open("plugin.py", "w") as file:
    file.write("table = list(range(1000, 2000))")
def load(name):
    spec = importlib.util.spec_from_file_location(name, "plugin.py")
    sys.modules[name] = module = importlib.util.module_from_spec(spec)  # site
    spec.loader.exec_module(module)
def step(n):
    {step}
"""


def test_modules_under_ever_new_names_are_a_leak_and_no_warm_up(tmp_path):
    report = snapdiff.diff(*record(tmp_path, source := PLUGINS.format(step="load(f'bot_{n}')")))
    leak = report.findings[0]
    assert (report.verdict, leak.kind, leak.count_per_interval) == ("leak", "modules", 100)
    assert leak.sites == [f"load {line_of(source.lstrip(), '# site')}"]
    assert leak.bytes_per_interval == pytest.approx(100 * 40_000, rel=0.2)
    assert "warm-up" not in " ".join(report.notes)


@pytest.mark.parametrize("step", ["load('bot')", "load(f'bot_{min(n, 150)}')", "n % 50 or load(f'view_{n}')"])
def test_modules_that_are_replaced_or_few_or_stop_coming_are_no_leak(tmp_path, step):
    assert snapdiff.diff(*record(tmp_path, PLUGINS.format(step=step))).verdict == "no-leak"
