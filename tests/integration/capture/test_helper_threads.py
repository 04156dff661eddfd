"""snapdiff's own threads start safely, and leave no trace in the program."""

from tests.support.programs import every_python, linux_only, run

pytestmark = linux_only


@every_python
def test_forked_child_inherits_no_running_generator_of_a_helpers(tmp_path, interpreter):
    """Its frame would point into a stack that the child does not have, and a dump of all stacks would crash."""
    source = """
    import gc, threading, types
    from snapdiff.inprocess.system.threads import start_helper
    working = threading.Event()
    start_helper(lambda: (working.set(), threading.Event().wait()))
    working.wait()
    print([found for found in gc.get_objects() if type(found) is types.GeneratorType and found.gi_running])
    """
    assert run(tmp_path, source, interpreter=interpreter) == "[]\n"


@every_python
def test_no_generator_is_running_when_a_new_helper_answers(tmp_path, interpreter):
    """From then on, the program may fork."""
    source = """
    import _thread, gc, types
    from snapdiff.inprocess.system import threads
    class Watched:
        def __init__(self):
            self.lock = _thread.allocate_lock()
            self.acquire = self.lock.acquire
        def release(self):
            print([found for found in gc.get_objects() if type(found) is types.GeneratorType and found.gi_running])
            self.lock.release()
    threads.allocate_lock = Watched
    threads.start_helper(bool)
    """
    assert run(tmp_path, source, interpreter=interpreter) == "[]\n"


def test_starter_is_answered_whatever_ends_a_new_helper(tmp_path):
    source = """
    import faulthandler
    from snapdiff.inprocess.system import threads
    faulthandler.dump_traceback_later(300, exit=True)
    def quit_debugger():
        raise KeyboardInterrupt
    threads.get_ident = quit_debugger
    try:
        threads.start_helper(print)
    except MemoryError:
        print("it will not run")
    """
    assert run(tmp_path, source) == "it will not run\n"


def test_helpers_add_nothing_to_the_programs_growth(tmp_path, cli):
    source = """
    import _thread, snapdiff
    from snapdiff.inprocess.system.threads import start_helper
    never = _thread.allocate_lock()
    never.acquire()
    wait = never.acquire
    for name in ("0.snapdiff", "1.snapdiff"):
        for _ in range(30):
            start_helper(wait)
        snapdiff.capture(name)
    """
    run(tmp_path, source)
    report = cli("diff", tmp_path / "0.snapdiff", tmp_path / "1.snapdiff", "--format", "json", "--top", 0).json
    assert [row for row in report["growth"]["type"] if row["count_after"] - row["count_before"] >= 30] == []
