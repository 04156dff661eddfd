"""Which allocations `start` traces, and what `stop` leaves on."""

from tests.support.programs import every_python, run


@every_python
def test_late_library_import_is_untraced_and_the_users_own_is_traced(tmp_path, interpreter):
    (tmp_path / "own.py").write_text("table = [0] * 1000\n")
    source = """
    import snapdiff, tracemalloc
    snapdiff.start()
    import html.entities, own
    def is_traced(obj):
        return tracemalloc.get_object_traceback(obj) is not None
    print(is_traced(html.entities.__doc__), is_traced(own.__spec__.origin), is_traced(bytes(99)))
    snapdiff.stop()
    print(tracemalloc.is_tracing())
    """
    assert run(tmp_path, source, interpreter=interpreter).split() == ["False", "True", "True", "False"]


def test_stop_leaves_the_programs_own_tracing_on(tmp_path):
    source = """
    import snapdiff, tracemalloc
    tracemalloc.start(), snapdiff.start(), snapdiff.stop()
    print(tracemalloc.is_tracing())
    """
    assert run(tmp_path, source) == "True\n"
