"""Starts a command with the scheduler inside each of its Python and Node processes, and follows it to its end."""

from __future__ import annotations

import contextlib
import json
import os
import re
import shutil
import subprocess
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import psutil

from snapdiff.errors import SnapdiffError
from snapdiff.inprocess.scheduler.retention import enforce_disk_budget
from snapdiff.inprocess.scheduler.settings import RUN_VARIABLE, Settings
from snapdiff.monitor.launch.replaced_path import ReplacedPath
from snapdiff.monitor.launch.signal_forwarding import forwarding_signals
from snapdiff.monitor.recording import recording
from snapdiff.monitor.sampling.loop import sampling_delays
from snapdiff.monitor.sampling.sampler import Sample, Sampler
from snapdiff.monitor.sampling.windows_launchers import behind_launchers
from snapdiff.storage import timeline

_BOOTSTRAP = str(Path(__file__).absolute().with_name("bootstrap"))
_NODE_PRELOAD = json.dumps(os.path.join(_BOOTSTRAP, "node_preload.cjs"), ensure_ascii=False)  # quoted as Node reads it
_LAUNCHER_S, _WALK_S, _THINNING_S = 5, 120, 10


def _start(command: Sequence[str], settings: Settings, keeps_stdout: bool) -> subprocess.Popen[bytes]:
    environment = {
        **os.environ,
        "PYTHONPATH": os.pathsep.join(filter(None, (_BOOTSTRAP, os.environ.get("PYTHONPATH")))),
        "NODE_OPTIONS": f"{os.environ.get('NODE_OPTIONS', '')} --require {_NODE_PRELOAD}".lstrip(),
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
        raise SnapdiffError(f"{command[0]} cannot be started: {error.strerror}. {_remedy(command[0])}") from None


def _remedy(program: str) -> str:
    if re.match(r"\w+=", program):
        return "Put the setting of that variable in front of snapdiff."
    if " " in program and not os.path.exists(program):
        return "If that is a whole command, leave out the quotes around it."
    return f"Write: snapdiff run -- python {program}" if program.endswith(".py") else "Check the command."


def run_with_snapshots(
    command: Sequence[str],
    settings: Settings,
    keeps_stdout: bool,
    on_sample: Callable[[Sample], object],
    warn: Callable[[str], object],
) -> int:
    """Run a command while recording snapshots and a timeline, and return its exit status as a shell would."""
    pids: list[int] = []
    replaced_path = ReplacedPath(_BOOTSTRAP, settings.folder, warn)

    def look(sample: Sample) -> None:
        replaced_path.look(sample)
        on_sample(sample)

    with recording(Path(settings.folder)) as file:
        with forwarding_signals(pids):
            sent = settings._replace(folder=os.path.abspath(settings.folder), began_at=time.time())
            program, thinned_at = _start(command, sent, keeps_stdout), time.monotonic()
            pids.append(program.pid)
            try:
                process = behind_launchers(psutil.Process(program.pid), _LAUNCHER_S)
                pid, sampler = process.pid, Sampler([process])
            except psutil.NoSuchProcess:  # it has ended already
                pid, sampler = program.pid, Sampler([])
            file.event(sampler.now_s(), pid, timeline.LAUNCHED, {"name": os.path.basename(command[0])})
            # `program.wait` with a timeout would wake twenty times a second, perhaps on the program's core.
            (waiter := threading.Thread(target=program.wait, daemon=True)).start()
            for pause_s in sampling_delays(file, sampler, settings.every_s, look):
                if time.monotonic() > thinned_at + _THINNING_S:  # Node leaves that to snapdiff
                    thinned_at = time.monotonic()
                    with contextlib.suppress(OSError):
                        enforce_disk_budget(settings.folder, settings.disk_bytes)
                waiter.join(pause_s)
                if not waiter.is_alive():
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
