"""Starts a command with the timer inside it."""

from __future__ import annotations

import json
import os
import shutil
import signal
import subprocess
from collections.abc import Sequence
from pathlib import Path

from snapdiff.errors import SnapdiffError
from snapdiff.format.schema import SUFFIX
from snapdiff.record.timer import SETTINGS_VARIABLE

_BOOTSTRAP = str(Path(__file__).absolute().with_name("bootstrap"))
_SIGNAL_STATUS = 128


def _prepare(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise SnapdiffError(f"{folder} cannot be made: {error.strerror}. Choose another folder with --out.") from None
    if any(folder.glob(f"*{SUFFIX}")):
        raise SnapdiffError(f"{folder} already holds snapshots. Choose another folder with --out, or empty this one.")


def run_with_snapshots(command: Sequence[str], folder: Path, every_s: float, keeps_stdout: bool) -> int:
    """Returns the command's exit status, as a shell would give it."""
    _prepare(folder)
    environment = {
        **os.environ,
        "PYTHONPATH": os.pathsep.join(filter(None, (_BOOTSTRAP, os.environ.get("PYTHONPATH")))),
        SETTINGS_VARIABLE: json.dumps({"folder": str(folder.absolute()), "every_s": every_s}),
    }
    try:
        # Windows would look beside snapdiff's own interpreter before it looks on the PATH.
        program = subprocess.Popen(
            [shutil.which(command[0]) or command[0], *command[1:]], env=environment, stdout=None if keeps_stdout else 2
        )
    except OSError as error:
        hint = f"Write: snapdiff run -- python {command[0]}" if command[0].endswith(".py") else "Check the command."
        raise SnapdiffError(f"{command[0]} cannot be started: {error.strerror}. {hint}") from None
    # The terminal sends Ctrl+C to the program too. Either way, the report follows once the program has ended.
    handlers = {
        signal.SIGINT: signal.signal(signal.SIGINT, signal.SIG_IGN),
        signal.SIGTERM: signal.signal(signal.SIGTERM, lambda *_: program.terminate()),
    }
    try:
        status = program.wait()
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    return status if status >= 0 else _SIGNAL_STATUS - status
