"""Help, and the answers to a command that was used wrongly."""

import pytest

from snapdiff.cli.app import app
from tests.support.commands import assert_refused
from tests.support.programs import SAMPLES


@pytest.mark.parametrize("command", [command.callback.__name__ for command in app.registered_commands])
def test_help_and_usage(cli, command):
    """Both ended in a traceback with typer 0.15 and a newer click."""
    helped, misused = cli(command, "--help"), cli(command, "--no-such-option")
    assert (helped.status, misused.status) == (0, 2)
    assert helped.out.startswith(f"Usage: snapdiff {command}") and misused.err.startswith(f"Usage: snapdiff {command}")


def test_trend_says_what_a_file_is_that_is_no_log(cli, tmp_path):
    (tmp_path / "a").write_text('{"head": {"callFrame": {}, "selfSize": 0, "children": []}}')
    assert_refused(cli("trend", tmp_path / "a"), "sampling heap profile")
    assert_refused(cli("trend", SAMPLES / "clones" / "0.snapdiff"), "is a snapshot", "snapdiff diff")
