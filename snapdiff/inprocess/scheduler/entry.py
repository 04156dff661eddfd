"""The scheduler's three entry points: started by `run`, injected by `attach`, or enabled in an exported probe."""

from __future__ import annotations

import contextlib
import os
import re
import sys
import warnings
from collections.abc import Callable
from typing import Any

from snapdiff.inprocess.scheduler.run_folder import RunFolder
from snapdiff.inprocess.scheduler.settings import PROBE_VARIABLE, RUN_VARIABLE, Settings
from snapdiff.inprocess.scheduler.timer import Timer
from snapdiff.inprocess.scheduler.triggers import Triggers
from snapdiff.inprocess.system.threads import is_only_thread
from snapdiff.package_layout import FORKING_MODULE
from snapdiff.storage.original_os import get_ident

_NOT_WORKERS = ("subprocess", FORKING_MODULE)  # a child of theirs becomes another program, or walks the heap
_QUIET_FORK = ("ignore", re.compile(r"This process .* is multi-threaded"), DeprecationWarning, None, 0)
_GOLDEN_RATIO = 0.618


def start_under_run() -> None:
    """Start the timer with the settings that `run` put in the environment, here and in each forked worker."""
    settings = Settings.from_text(os.environ[RUN_VARIABLE])
    timers = [Timer(settings, settings.every_s, get_ident())]

    def start_in_worker() -> None:
        timers[0].abandon()
        # Workers that were forked together are staggered, so that their captures do not need memory all at once.
        first_after_s = settings.every_s * (0.5 + os.getpid() * _GOLDEN_RATIO % 0.5)
        timers[0] = Timer(settings, first_after_s, get_ident(), is_forked=True)
        timers[0].start()

    _start_or_warn(timers[0].start, settings.folder)
    _follow_forks(lambda: _start_or_warn(start_in_worker, settings.folder))


def start_attached(settings_text: str) -> None:
    """Start the timer with the settings that `attach` sent. It does not run in workers that are forked later."""
    settings = Settings.from_text(settings_text)
    timer = Timer(settings, min(settings.every_s, 1), None)
    timer.start()
    _follow_forks(timer.abandon)


def start_exported() -> None:
    """Start listening for triggers, here and in each forked worker, if SNAPDIFF_PROBE names a folder."""
    if folder := os.environ.get(PROBE_VARIABLE):
        folder = os.path.abspath(folder)

        def listen() -> None:
            _start_or_warn(lambda: Triggers(folder, start_attached).start(), folder)

        listen()
        _follow_forks(listen)


def _start_or_warn(start: Callable[[], None], folder: str) -> None:
    try:
        start()
    except (RuntimeError, MemoryError):
        with contextlib.suppress(MemoryError):
            RunFolder(folder, may_be_first=False).skipped("no thread could be started, so none will be taken.", "ended")


def _follow_forks(on_worker: Callable[[], None]) -> None:
    """Call `on_worker` in each forked child that goes on running the program."""

    def is_worker() -> bool:
        caller = sys._getframe(1).f_back
        name = caller.f_globals.get("__name__") if caller else None
        return not (type(name) is str and name.endswith(_NOT_WORKERS))

    def before() -> None:
        # From 3.12, Python would warn the program of a thread that is the scheduler's.
        filters: Any = warnings.filters
        if sys.version_info >= (3, 12) and is_worker() and is_only_thread() and _QUIET_FORK not in filters:
            filters.insert(0, _QUIET_FORK)

    def in_child() -> None:
        if is_worker():
            on_worker()

    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=before, after_in_child=in_child)
