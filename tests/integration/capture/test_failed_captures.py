"""A capture that cannot finish says why, and leaves no half-written snapshot."""

import os

from tests.support.programs import both_ways, linux_only, python, run, write_program
from tests.support.waits import with_waits

pytestmark = linux_only


@both_ways
def test_full_disk_raises_and_leaves_the_old_file_and_no_other(tmp_path, fork):
    (tmp_path / "0.snapdiff").write_text("old")
    source = f"""
    import resource, snapdiff
    capture = snapdiff.capture
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
    try:
        capture("0.snapdiff", fork={fork})
    except snapdiff.SnapdiffError as error:
        print(error)
    """
    assert run(tmp_path, source).startswith("0.snapdiff was not written: File too large.")
    assert sorted(os.listdir(tmp_path)) == ["0.snapdiff", "app.py"]
    assert (tmp_path / "0.snapdiff").read_text() == "old"


@both_ways
def test_kill_leaves_nothing_under_the_final_name(tmp_path, fork):
    source = f"""
    import os, snapdiff
    class Fatal: pass
    snapdiff.register(Fatal, size=lambda _: os.kill(os.getpid(), 9))
    fatal = Fatal()
    snapdiff.capture("0.snapdiff", fork={fork})
    """
    write_program(tmp_path, source)
    done = python(tmp_path, "app.py", check=False)
    assert "ended by signal 9" in done.stderr if fork else done.returncode == -9
    assert not (tmp_path / "0.snapdiff").exists()


@both_ways
def test_exception_from_a_signal_handler_is_the_programs_own_and_leaves_nothing_behind(tmp_path, fork):
    source = f"""
    import gc, os, signal, snapdiff
    class Gate: pass
    def time_is_up(*_):
        raise TimeoutError("mine", len(os.listdir("out")))
    send = signal_waiting_parent if {fork} else signal.raise_signal
    snapdiff.register(Gate, size=lambda _: send(signal.SIGALRM))
    gate = Gate()
    signal.signal(signal.SIGALRM, time_is_up)
    try:
        snapdiff.capture("out/0.snapdiff", fork={fork})
    except TimeoutError as error:
        print(error.args, gc.isenabled(), os.listdir("out"))
    """
    assert run(tmp_path, with_waits(source)) == "('mine', 1) True []\n"  # there was one draft when the signal came


@both_ways
def test_read_only_folder_raises_and_the_program_carries_on(tmp_path, fork):
    source = f"""
    import os, snapdiff
    capture = snapdiff.capture
    os.chmod(".", 0o555)
    if not os.geteuid():  # root may write anywhere
        os.seteuid(65534)
    try:
        capture("0.snapdiff", fork={fork})
    except OSError as error:
        print("was not written: Permission denied" in str(error))
    """
    assert run(tmp_path, source) == "True\n"
