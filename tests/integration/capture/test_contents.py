"""What a snapshot holds, checked against other tools and on every supported Python."""

import json
import os
import sys
import zipfile

import pytest

import snapdiff
from snapdiff.storage.schema import Root
from tests.support.heaps import Contents
from tests.support.programs import PACKAGE_PARENT, both_ways, every_python, leaks_in, line_of, record, run


@pytest.mark.smoke
@every_python
@both_ways
def test_references_have_the_names_that_the_program_uses(tmp_path, interpreter, fork):
    source = f"""
    import collections, threading, snapdiff
    class Mark: pass
    class Plain:
        def __init__(self, both):
            if both:
                self.optional = Mark()
            self.always = Mark()
    class Slotted:
        __slots__ = ("second", "first", "unset")
    class Mapping(dict): pass
    full, partial, with_dict, slotted, mapping = Plain(True), Plain(False), Plain(False), Slotted(), Mapping()
    vars(with_dict)
    slotted.first, slotted.second, mapping.attribute, mapping[1] = Mark(), Mark(), Mark(), Mark()
    Plain.shared, record, keyed = Mark(), {{"field": Mark()}}, {{Mark(): 0}}
    point = collections.namedtuple("Point", "x y")(0, Mark())
    def enclose(captured): return lambda: captured
    def generate(suspended): yield
    closure, generator = enclose(Mark()), generate(Mark())
    next(generator)
    def work(ready, stop):
        in_thread = Mark()
        ready.set()
        stop.wait()
    def main():
        local, ready, stop = Mark(), threading.Event(), threading.Event()
        if not {fork}:
            threading.Thread(target=work, args=(ready, stop)).start()
            ready.wait()
        snapdiff.capture("0.snapdiff", fork={fork})
        stop.set()
    main()
    """
    run(tmp_path, source, interpreter=interpreter)
    names = "full.optional full.always partial.always with_dict.always slotted.first slotted.second mapping.attribute"
    names += ' mapping[*] Plain.shared record["field"] keyed.keys()[*] point.y generator.suspended main().local'
    expected = {f"__main__.{name}" for name in (*names.split(), "closure.<closure captured>")}
    in_thread = set() if fork else {"threading._active[*].work().in_thread"}
    assert Contents(tmp_path / "0.snapdiff").paths("Mark") == dict.fromkeys(expected | in_thread, 1)


@pytest.mark.smoke
@every_python
def test_forked_and_in_process_give_the_same_findings(tmp_path, interpreter):
    source = """
    import ctypes, functools
    class Row:
        def __init__(self):
            self.cells = bytearray(500)  # site
    class Handle: pass
    @functools.lru_cache(maxsize=None)
    def load(n): return Row()
    def step(n):
        load(n)
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(Handle()))
        cycle = [Handle()]
        cycle.append(cycle)
    """
    forked, in_process = (
        [
            (f.id, f.holder, f.sites[0], f.count_per_interval)
            for f in leaks_in(record(tmp_path, source, fork=fork, interpreter=interpreter))
        ]
        for fork in (True, False)
    )
    assert forked == in_process
    assert [entry[1::2] for entry in forked] == [("__main__.load[*]", 100), ("<native code: __main__.Handle>", 100)]
    assert forked[0][2].endswith(line_of(source, "# site")) and "step app.py" in forked[1][2]


def test_counts_and_sizes_agree_with_objgraph_pympler_and_tracemalloc(tmp_path):
    source = """
    import json, objgraph, snapdiff, tracemalloc
    from pympler import asizeof
    class Body: pass
    tracemalloc.start()
    bodies = [Body() for _ in range(1234)]
    table = [(str(n) * 9, n * 1.5, bytes(n + 2), [n + 1000]) for n in range(10, 2000)]
    blocks = [bytearray(10_000) for _ in range(300)]
    snapdiff.capture("0.snapdiff")
    traced = [s.size for s in tracemalloc.take_snapshot().statistics("lineno") if s.traceback[0].lineno == 7]
    print(json.dumps([objgraph.count("Body"), asizeof.asizeof(table, align=1), max(traced)]))
    """
    count, table_bytes, traced_bytes = json.loads(run(tmp_path, source))
    contents = Contents(tmp_path / "0.snapdiff")
    assert len(contents.of_type("Body")) == count == 1234
    assert contents.kept_bytes(".table") == pytest.approx(table_bytes, rel=0.001)
    assert contents.kept_bytes(".blocks") == pytest.approx(traced_bytes, rel=0.001)


@every_python
def test_objects_that_nothing_reaches_are_native_held_or_garbage(tmp_path, interpreter):
    source = """
    import ctypes, gc, snapdiff
    class Held: pass
    class Dropped: pass
    gc.disable()
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(Held()))
    dropped = Dropped()
    dropped.me = dropped
    del dropped
    snapdiff.capture("0.snapdiff")
    """
    run(tmp_path, source, interpreter=interpreter)
    contents = Contents(tmp_path / "0.snapdiff")
    kinds = [contents.tree.kind_of[contents.of_type(name)].tolist() for name in ("Held", "Dropped")]
    assert kinds == [[Root.NATIVE], [Root.GARBAGE]]


def test_file_holds_names_but_no_values_and_no_absolute_paths(tmp_path):
    source = """
    import snapdiff
    snapdiff.start()
    class Account:
        def __init__(self):
            self.password = "hunter" + "2secret"
    account, blobs = Account(), [b"PRIVATE" * 100 for _ in range(10)]
    by_mail = {"ada@example.com": 1}
    by_token = {"f3a9c47be1d04a77": 1}
    by_name = {name + "smith": [] for name in "abcdefgh"}
    setattr(account, "/home/ada/key", [])
    settings = {"learning_rate": 0.1, "layers": [1]}
    snapdiff.capture("0.snapdiff")
    """
    run(tmp_path, source)
    with zipfile.ZipFile(tmp_path / "0.snapdiff") as archive:
        stored = b"".join(archive.read(name) for name in archive.namelist())
    secrets = [
        "hunter",
        "PRIVATEPRIVATE",
        "ada@",
        "f3a9c47b",
        "asmith",
        "/home/ada",
        tmp_path.name,
        PACKAGE_PARENT,
        sys.prefix + os.sep,
    ]
    assert [secret for secret in secrets if secret.encode() in stored] == []
    assert all(name in stored for name in (b"password", b"learning_rate", b'"app.py"'))


def test_registered_type_has_its_size_name_and_references(tmp_path):
    source = """
    import ctypes, snapdiff
    class Script: pass
    class Body:
        def __init__(self):
            script = Script()
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(script))
            self.address = id(script)
    snapdiff.register(
        Body,
        size=lambda body: 70_000,
        name=lambda body: "Crate",
        references=lambda body: {"script": ctypes.cast(body.address, ctypes.py_object).value},
        space="gpu",
    )
    class Broken: pass
    snapdiff.register(Broken, size=lambda _: 1 / 0)
    bodies, broken = [], Broken()
    def step(n):
        bodies.append(Body())
    """
    paths = record(tmp_path, source, snapshots=2)
    report = snapdiff.diff(*paths)
    (leak,) = report.findings
    assert (leak.names, leak.bytes_per_interval) == (["Crate"], pytest.approx(7_000_000, rel=0.01))
    assert report.balance.findings < 100_000  # GPU memory is no part of the process's
    assert Contents(paths[1]).paths("Script") == {"__main__.bodies[*].script": 200}
