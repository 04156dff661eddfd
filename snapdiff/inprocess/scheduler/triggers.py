"""Takes snapshots on request in an exported probe, which sleeps until a file appears in its folder.

A file named `trigger` asks every process for one snapshot. `attach` writes its settings to `trigger-PID`.
"""

from __future__ import annotations

import atexit
import contextlib
import os
from collections.abc import Callable

from snapdiff.inprocess.native.library import core
from snapdiff.inprocess.scheduler.gil_fairness import FairSleeper
from snapdiff.inprocess.scheduler.run_folder import RunFolder
from snapdiff.inprocess.scheduler.safe_point import SnapshotTaker
from snapdiff.inprocess.scheduler.settings import TRIGGER
from snapdiff.inprocess.sites import tracing
from snapdiff.inprocess.sites.sampler import LIGHT
from snapdiff.inprocess.system.forking import wait_for_children
from snapdiff.inprocess.system.threads import start_helper
from snapdiff.storage.original_os import open_file, sleep, system

_POLL_S, _SHOWN_S, _TIMEOUT_S = 0.25, 1.0, 2.0


class Triggers:
    """Polls the probe's folder on a helper thread, and answers each trigger file."""

    def __init__(self, folder: str, attach: Callable[[str], None]) -> None:
        self._trigger, self._attach = os.path.join(folder, TRIGGER), attach
        self._taker, self._pid = SnapshotTaker(RunFolder(folder, may_be_first=False), None), os.getpid()
        self._sleeper = FairSleeper()
        self._answered: int | None = None  # the stamp of the last trigger
        with contextlib.suppress(OSError):
            os.makedirs(folder, exist_ok=True)

    def start(self) -> None:
        atexit.register(self._at_exit)
        start_helper(self._listen)

    def _at_exit(self) -> None:
        if os.getpid() == self._pid:
            self._taker.close()

    def _stamp(self) -> int | None:
        try:
            return system.stat(self._trigger).st_mtime_ns
        except OSError:
            return None

    def _listen(self) -> None:
        while not self._taker.is_closed:
            try:
                self._sleeper.sleep(_POLL_S)
                self._answer()
            except MemoryError:  # the shortage may pass
                sleep(_POLL_S)

    def _answer(self) -> None:
        with contextlib.suppress(OSError, ValueError, TypeError, RuntimeError):
            system.stat(request := f"{self._trigger}-{self._pid}")  # so that polling opens nothing
            with open_file(request, encoding="utf-8") as file:
                settings_text = file.read()
            os.unlink(request)
            self._attach(settings_text)
        if (stamp := self._stamp()) not in (None, self._answered):
            self._take_one()
            self._answered = stamp
            # Removing it tells the user that the snapshot is there. Every other process must have seen it first.
            self._sleeper.sleep(_SHOWN_S)
            if self._stamp() == stamp and not self._taker.is_closed:
                with contextlib.suppress(OSError):
                    os.unlink(self._trigger)

    def _take_one(self) -> None:
        # The probe costs nothing until it is first asked. What grows from then on has its sites.
        if core and tracing.current_mode() is None:
            tracing.set_mode(LIGHT)
        self._taker.take({}, _TIMEOUT_S, lambda: True)
        wait_for_children()
