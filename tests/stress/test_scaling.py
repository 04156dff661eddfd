"""The work in Python grows no faster than the file. Calls and loops are counted, since times vary."""

import sys

import pytest

from tests.support.programs import slow
from tests.support.synthetic import KINDS


def lines_run(work):
    count = 0

    def trace(frame, event, _):
        nonlocal count
        count += 1
        return trace if frame.f_globals.get("__name__", "").startswith("snapdiff") else None

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        assert work().status == 0
    finally:
        sys.settrace(previous)
    return count


@slow
@pytest.mark.parametrize("name", KINDS)
def test_four_times_the_file_is_at_most_five_times_the_work(tmp_path, cli, name):
    kind = KINDS[name]
    small, large = (kind.command(tmp_path / str(count), count) for count in (kind.usual // 20, kind.usual // 5))
    cli(*small)  # imports and compiles
    assert lines_run(lambda: cli(*large)) <= 5 * lines_run(lambda: cli(*small))
