"""The output of a real process whose console cannot show every character."""

from tests.support.programs import python
from tests.support.reports import hostile_series


def test_console_that_lacks_a_character_gets_an_escape(tmp_path):
    hostile = hostile_series(tmp_path)
    done = python(tmp_path, "-m", "snapdiff", "diff", *hostile, env={"PYTHONIOENCODING": "ascii"})
    assert "\\xfc" in done.stdout and done.stdout.startswith("SUSPECT")
