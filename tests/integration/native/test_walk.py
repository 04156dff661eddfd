"""The walk in C gives the same file as the walk in Python."""

from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from snapdiff import readers
from snapdiff.readers.snapdiff_file.archive import opened
from snapdiff.storage.schema import Note, Ref
from tests.support.heaps import Contents
from tests.support.programs import PURE_PYTHON, every_python, linux_only, needs_library, python, run, slow

pytestmark = needs_library
GENERATOR = Path(__file__).with_name("generated_heap.py")
PARTS = {"dict", "tuple", "list", "set", "cell", "weakref.ReferenceType", "weakref.KeyedRef"}


def described(path, made):
    """All that the file says of the generated objects and of their parts, by address."""
    snapshot = readers.read(str(path))
    with opened(str(path)) as archive:
        refcounts = archive.column("object_refcount")
    ids, found = snapshot.ids.tolist(), {}
    waiting = [row for row, address in enumerate(ids) if address in made]
    while waiting:
        row = waiting.pop()
        refs = range(snapshot.ref_starts[row], snapshot.ref_starts[row + 1])
        edges = [(snapshot.labels[snapshot.ref_labels[ref]], int(snapshot.ref_targets[ref])) for ref in refs]
        info = snapshot.types[snapshot.type_of[row]]
        notes = [int(snapshot.noted(kind, np.array([row]))[0]) for kind in (Note.CAPACITY, Note.SPARE_BYTES)]
        items = [ids[target] for label, target in edges if label.flags & Ref.ITEM]
        # The capture's own code shares small values and constants, and so moves their counts.
        refcount = int(refcounts[row]) if edges and ids[row] in made else None
        references = Counter((label, ids[target]) for label, target in edges)
        found[ids[row]] = info, int(snapshot.sizes[row]), refcount, notes, items, references
        waiting += [
            target
            for label, target in edges
            if ids[target] not in found
            and snapshot.types[snapshot.type_of[target]].name in PARTS
            and not label.flags & Ref.LAST_RESORT
        ]
    return found


@every_python
@pytest.mark.parametrize("seed", [pytest.param(0, marks=pytest.mark.smoke), pytest.param(1, marks=slow)])
def test_native_walk_agrees_with_the_python_walk(tmp_path, interpreter, seed):
    made = set(map(int, python(tmp_path, GENERATOR, seed, interpreter=interpreter).stdout.split()))
    expected = described(tmp_path / "python.snapdiff", made)
    assert made <= expected.keys()
    for name in ("native", "forked"):
        actual = described(tmp_path / f"{name}.snapdiff", made)
        assert actual.keys() == expected.keys()
        assert [(actual[key], expected[key]) for key in expected if actual[key] != expected[key]][:1] == []


@pytest.mark.parametrize("environment", [{}, PURE_PYTHON])
@slow
def test_walk_records_none_of_its_own_objects(tmp_path, environment):
    run(tmp_path, "import snapdiff; snapdiff.start(); snapdiff.capture('0.snapdiff', fork=False)", env=environment)
    names = {info.name.rpartition(".")[2] for info in readers.read(str(tmp_path / "0.snapdiff")).types}
    assert "Sampler" in names and not names & {"Writer", "Recorder", "NativeWalk", "PythonWalk", "ZipFile"}


@linux_only
@pytest.mark.parametrize("victim", ["Victim()", "[n]", "str(n)"])
def test_forked_walk_survives_when_its_own_code_frees_objects(tmp_path, victim):
    """A library's cache may drop old entries when the walk calls it. An audit hook stands in for that."""
    source = f"""
    import os, snapdiff, sys
    class Victim: pass
    class Kept: pass
    cache, kept, pid = [{victim} for n in range(20_000)], [Kept() for _ in range(20_000)], os.getpid()
    def evict(event, arguments):
        if event == "open" and os.getpid() != pid and ".part" in str(arguments[0]):
            cache[:] = [None]
            cache[:] = [bytes(n % 40) for n in range(20_000)]
    sys.addaudithook(evict)
    snapdiff.capture("0.snapdiff")
    """
    run(tmp_path, source)
    assert Contents(tmp_path / "0.snapdiff").paths("Kept") == {"__main__.kept[*]": 20_000}


@slow
@pytest.mark.parametrize("method", ["__init__", "close"])
def test_exception_just_after_a_walk_begins_or_before_it_ends_leaves_nothing_pinned(tmp_path, method):
    """A signal handler can raise there."""
    source = f"""
    import contextlib, snapdiff, sys
    from snapdiff.inprocess.heap.native_walk import NativeWalk
    def interrupt(*_):
        raise KeyboardInterrupt
    NativeWalk.{method}, marker = interrupt, []
    before = sys.getrefcount(marker)
    with contextlib.suppress(KeyboardInterrupt):
        snapdiff.capture("heap.snapdiff", fork=False)
    print(sys.getrefcount(marker) - before)
    """
    assert run(tmp_path, source) == "0\n"


@linux_only
@every_python
def test_names_that_only_the_type_cache_keeps_do_not_cost_a_second_walk(tmp_path, interpreter):
    source = """
    import snapdiff, sys
    from snapdiff.inprocess.heap import walk
    def counted(*arguments, real=walk._walk):
        with open("walks", "a") as log:
            log.write("x")
        return real(*arguments)
    walk._walk = counted
    snapdiff.capture("0.snapdiff")
    for number in range(20_000):
        hasattr(int, sys.intern(f"name{number}"))
    snapdiff.capture("1.snapdiff")
    """
    run(tmp_path, source, interpreter=interpreter)
    assert (tmp_path / "walks").read_text() == "xx"
