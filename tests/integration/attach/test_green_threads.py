"""`snapdiff attach` and the exported probe, in programs that gevent or eventlet has patched."""

import sys

from snapdiff.monitor.attach import injection
from snapdiff.monitor.attach.single_file_probe import probe_source
from tests.support.attach_targets import THREE_SNAPSHOTS, WITHOUT_SNAPDIFF
from tests.support.green_threads import SERVER, either_library, either_order, in_order, patch_of
from tests.support.programs import HANG_S, PURE_PYTHON, linux_only, python, run, slow, started, write_program

pytestmark = linux_only


@slow
@either_library
def test_server_that_cannot_fork_keeps_answering_during_a_walk(tmp_path, library):
    (tmp_path / "probe.py").write_text(probe_source(), encoding="utf-8")
    start = """import probe, signal, sys, time
signal.signal(signal.SIGCHLD, lambda *_: None)
beats, answered = [], []
def during_walk(event, _):
    if event == "gc.get_objects" and not answered:
        before, deadline = len(beats), time.monotonic() + 200
        while len(beats) == before and time.monotonic() < deadline:
            pass
        answered.append(len(beats) > before)
sys.addaudithook(during_walk)
def beat():
    if not beats:
        open("taken/trigger", "w").close()
    beats.append(None)
"""
    server = SERVER.format(is_done="glob.glob('taken/*/0.snapdiff')", step="beat()")
    environment = {"SNAPDIFF_PROBE": "taken", **PURE_PYTHON}  # the C library could fork this server
    printed = run(tmp_path, patch_of(library) + start + server + "print(answered)", env=environment)
    assert printed == "served\n[True]\n"


@slow
@either_order
@either_library
def test_exported_probe_answers_a_trigger(tmp_path, library, is_patched_first):
    (tmp_path / "probe.py").write_text(probe_source(), encoding="utf-8")
    start = in_order(patch_of(library), "import probe\n", is_patched_first) + "open('taken/trigger', 'w').close()\n"
    source = start + SERVER.format(is_done="glob.glob('taken/*/0.snapdiff')", step="Order()")
    assert run(tmp_path, source, env={"SNAPDIFF_PROBE": "taken"}) == "served\n"


@slow
@either_library
def test_attach_names_the_leak_and_the_server_carries_on(tmp_path, cli, monkeypatch, gdb, library):
    server = SERVER.format(is_done="os.path.exists('stop')", step="orders.append(Order())")
    write_program(tmp_path, patch_of(library), "print(flush=True)\n", server)
    monkeypatch.chdir(tmp_path)
    with started(tmp_path, sys.executable, "app.py", env=WITHOUT_SNAPDIFF) as target:
        target.stdout.readline()
        outcome = cli("attach", target.pid, *THREE_SNAPSHOTS)
        (tmp_path / "stop").touch()
        assert (*target.communicate(timeout=HANG_S), target.returncode) == ("served\n", "", 0)
    assert outcome.status == 0, outcome.err
    assert [leak["holder"] for leak in outcome.json["findings"]] == ["__main__.orders[*]"]


@either_library
def test_attempt_to_attach_that_was_given_up_does_not_end_the_program(tmp_path, library):
    paths = {name: f"missing-{name}" for name in ("request", "taken", "answer")}
    loader = injection._LOADER.format(**paths, settings="", usual_s=0.005)
    starter = injection._STARTER.format(loader=loader, short_s=0.0001)
    source = f"""
    import os, sys, time
    threads = os.listdir("/proc/self/task")
    eval({starter!r})
    while sys.getswitchinterval() < 0.004 or os.listdir("/proc/self/task") != threads:
        time.sleep(0.01)
    print("carried on")
    """
    write_program(tmp_path, patch_of(library), source)
    done = python(tmp_path, "app.py")
    assert (done.stdout, done.stderr) == ("carried on\n", "")
