"""Real programs whose growth ends by itself, each beside one that differs only in that it does not."""

import pytest

import snapdiff
from tests.support.programs import linux_only, needs_library, record, require, slow

pytestmark = slow

LINKED_CACHE = """
import cachetools, os
cache = cachetools.TTLCache({size}, ttl=3600)
def step(n):
    cache[n] = os.urandom(100)
"""


@pytest.mark.parametrize(("size", "verdict"), [("20_000", "no-leak"), ("10**12", "leak")])
def test_links_of_a_cache_have_its_limit(tmp_path, size, verdict):
    require("cachetools")
    assert snapdiff.diff(*record(tmp_path, LINKED_CACHE.format(size=size), steps=300)).verdict == verdict


EPISODES = """
import collections
recent, kept = collections.deque(maxlen=5000), []
def step(n):
    episode = {{"length": 1000 + n, "notes": bytes(1500), "frames": bytes(20_000)}}
    recent.append(episode)
    kept.append(episode["{field}"])
"""


@pytest.mark.parametrize(("field", "is_kept"), [("length", False), ("notes", True), ("frames", True)])
def test_list_that_shares_only_a_number_with_each_entry_does_not_defeat_their_limit(tmp_path, field, is_kept):
    report = snapdiff.diff(*record(tmp_path, EPISODES.format(field=field)))
    assert any(leak.bytes_per_interval > 100_000 for leak in report.findings) == is_kept


PLUGINS = """
import importlib, pathlib, typing
COUNTS = {counts}
overloads = "".join(f"@overload\\ndef f{{n}}(x: int): ...\\n" for n in range(100))
for name in (f"plugin_{{number}}_{{n}}" for number, count in enumerate(COUNTS) for n in range(count)):
    pathlib.Path(f"{{name}}.py").write_text(f"from typing import overload\\nDATA = bytes(500_000)\\n{{overloads}}")
def step(n):
    if n % 100 < COUNTS[n // 100]:
        importlib.import_module(f"plugin_{{n // 100}}_{{n % 100}}")
    if {defines}:
        exec(f"@typing.overload\\ndef g{{n}}(): ...", {{"typing": typing, "__name__": "made"}})
"""


@pytest.mark.parametrize(
    ("counts", "defines", "verdict"),
    [((1, 4, 1, 4), False, "no-leak"), ((1, 4, 1, 4), True, "leak"), ((3, 3, 3, 3), False, "leak")],
    ids=["lazy imports", "also outside imports", "ever new modules"],
)
def test_tables_that_only_occasional_imports_fill_are_no_leak(tmp_path, counts, defines, verdict):
    assert snapdiff.diff(*record(tmp_path, PLUGINS.format(counts=counts, defines=defines))).verdict == verdict


UNDO_HISTORY = """
import collections
class Edit:
    def __init__(self, before):
        self.before, self.after, self.text = before, None, bytes(500)
        if before:
            before.after = self
first = last = Edit(None)
class Editor:
    recent = collections.deque(maxlen=1000)
editor = [[Editor()]]
def step(n):
    global last
    last = Edit(last)
    editor[0][0].recent.append(last)
"""


def test_linked_history_does_not_have_the_limit_of_a_list_of_its_latest_entries(tmp_path):
    assert snapdiff.diff(*record(tmp_path, UNDO_HISTORY)).verdict != "no-leak"


DATABASE = """
import sqlite3
connections = [sqlite3.connect("shop.db") for _ in range(4)]
connections[0].execute("create table items (body)")
connections[0].executemany("insert into items values (zeroblob(3500))", [()] * 8000)
connections[0].commit()
for one in connections[1:]:
    one.execute("pragma cache_size = -100000")
def step(n):
    for one in connections[1:]:
        one.execute("select body from items where rowid > ? limit {rows}", (n * {rows},)).fetchall()
"""


@linux_only
@needs_library
@pytest.mark.parametrize(("rows", "verdict"), [(1, "suspect"), (10, "leak")])
def test_sqlite_is_only_a_suspect_within_the_usual_size_of_its_caches(tmp_path, rows, verdict):
    assert snapdiff.diff(*record(tmp_path, DATABASE.format(rows=rows))).verdict == verdict
