"""Starts a command with the scheduler inside each of its Python processes, and follows it to its end."""

from __future__ import annotations

import contextlib
import os
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

import psutil

from snapdiff.errors import SnapdiffError
from snapdiff.inprocess.scheduler.settings import RUN_VARIABLE, Settings
from snapdiff.monitor.launch.signal_forwarding import forwarding_signals
from snapdiff.monitor.recording import recording
from snapdiff.monitor.sampling.loop import sampling_delays
from snapdiff.monitor.sampling.sampler import Sampler
from snapdiff.monitor.sampling.windows_launchers import behind_launchers
from snapdiff.storage import timeline

_BOOTSTRAP = str(Path(__file__).absolute().with_name("bootstrap"))
_LAUNCHER_S, _WALK_S = 5, 120


def _start(command: Sequence[str], settings: Settings, keeps_stdout: bool) -> subprocess.Popen[bytes]:
    environment = {
        **os.environ,
        "PYTHONPATH": os.pathsep.join(filter(None, (_BOOTSTRAP, os.environ.get("PYTHONPATH")))),
        RUN_VARIABLE: settings.as_text(),
    }
    try:
        # Windows would look beside snapdiff's own interpreter before it looks on the PATH.
        return subprocess.Popen(
            [shutil.which(command[0]) or command[0], *command[1:]],
            env=environment,
            stdout=None if keeps_stdout else 2,
            close_fds=False,  # a socket or a pipe that was handed to snapdiff is meant for the program
        )
    except OSError as error:
        hint = f"Write: snapdiff run -- python {command[0]}" if command[0].endswith(".py") else "Check the command."
        raise SnapdiffError(f"{command[0]} cannot be started: {error.strerror}. {hint}") from None


def run_with_snapshots(command: Sequence[str], settings: Settings, keeps_stdout: bool) -> int:
    """Run a command while recording snapshots and a timeline, and return its exit status as a shell would."""
    pids: list[int] = []
    with recording(Path(settings.folder)) as file:
        with forwarding_signals(pids):
            program = _start(command, settings._replace(folder=os.path.abspath(settings.folder)), keeps_stdout)
            pids.append(program.pid)
            try:
                process = behind_launchers(psutil.Process(program.pid), _LAUNCHER_S)
                pid, sampler = process.pid, Sampler([process])
            except psutil.NoSuchProcess:  # it has ended already
                pid, sampler = program.pid, Sampler([])
            file.event(sampler.now_s(), pid, timeline.LAUNCHED, {"name": os.path.basename(command[0])})
            for pause_s in sampling_delays(file, sampler, settings.every_s):
                with contextlib.suppress(subprocess.TimeoutExpired):
                    program.wait(pause_s)
                    break
            status = program.wait()
            pids.clear()
        if sampler.killed_for_memory(pid):
            file.event(sampler.now_s(), pid, timeline.OOM_KILL)
        file.event(sampler.now_s(), pid, f"{timeline.EXITED} {status}")
        sampler.wait_for_walkers(_WALK_S)
    if status >= 1 << 31:  # as after a crash on Windows, where sys.exit() takes only signed values before 3.13
        return status - (1 << 32)
    return timeline.shell_status(status)
