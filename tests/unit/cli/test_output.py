"""Where the commands write, and in which encoding."""

import contextlib
import io

import pytest

from snapdiff.cli import output
from tests.support.commands import assert_refused
from tests.support.heaps import list_series
from tests.support.programs import wait_until
from tests.support.reports import hostile_series


def test_output_never_overwrites_a_snapshot(cli, tmp_path):
    (good,) = list_series(tmp_path, (50,))
    before = good.read_bytes()
    assert_refused(cli("diff", good, good, "--svg", good), good, "is a snapshot")
    assert_refused(cli("diff", good, good, "--out", tmp_path / "none" / "report"), "cannot be written")
    assert good.read_bytes() == before


@pytest.mark.parametrize("form", ["csv", "markdown"])
def test_redirected_document_is_utf_8_whatever_the_code_page(cli, tmp_path, monkeypatch, form):
    hostile = hostile_series(tmp_path)
    stream = io.TextIOWrapper(io.BytesIO(), "cp1252", "backslashreplace")
    monkeypatch.delenv("PYTHONIOENCODING", raising=False)
    with contextlib.redirect_stdout(stream):
        cli("diff", *hostile, "--format", form)
    assert "ü".encode() in stream.buffer.getvalue()


def test_long_work_shows_progress_on_stderr_only(capsys, monkeypatch):
    monkeypatch.setattr(output, "_PATIENCE_S", 0.001)
    with contextlib.redirect_stderr(io.StringIO()) as stream, output.progress() as step:
        step("Analysing a file")
        wait_until(lambda: "Analysing" in stream.getvalue())
    out, err = capsys.readouterr().out, stream.getvalue()
    assert (out, err.splitlines()[-1].removeprefix("(first run: compiling) ")) == ("", "Analysing a file ...")
