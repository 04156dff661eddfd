"""Starts the workers that summarise files in parallel: local processes, or a Dask cluster."""

from __future__ import annotations

import asyncio
import contextlib
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from typing import Any, NamedTuple

from snapdiff.errors import SnapdiffError

_CONNECT_S = 20


class Workers(NamedTuple):
    """An executor, with limits on the jobs and the memory that it may use at once."""

    executor: Executor
    jobs: int
    budget_bytes: float  # for the files in hand at one time


@contextlib.contextmanager
def _ctrl_c_postponed() -> Iterator[None]:
    received: list[int] = []
    handler = signal.signal(signal.SIGINT, lambda number, _: received.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if received:
            signal.raise_signal(signal.SIGINT)


class _Pool(ProcessPoolExecutor):
    """A pool whose workers start with Ctrl+C blocked. It reaches them too, and each would print a traceback."""

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        with contextlib.ExitStack() as stack:
            # Another thread may take the signal, and a worker that is left half started prints a traceback too.
            if threading.current_thread() is threading.main_thread():
                stack.enter_context(_ctrl_c_postponed())
            if sys.platform != "win32":
                before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
                stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, before)
            return super().submit(fn, *args, **kwargs)


@contextlib.contextmanager
def local_workers(jobs: int, budget_bytes: int | None) -> Iterator[Workers]:
    """Yield a pool of `jobs` processes, or one for each core if that is 0.

    The budget defaults to half of the free memory.
    """
    import psutil

    from snapdiff.inprocess.system.memory_limits import headroom_of

    headroom = headroom_of(os.getpid())
    free_bytes = headroom.available_bytes if headroom else psutil.virtual_memory().available
    count = min(jobs or os.cpu_count() or 1, 61)  # the most that Windows can wait for
    others = set(multiprocessing.active_children())
    executor = _Pool(count, multiprocessing.get_context("spawn"), signal.signal, (signal.SIGINT, signal.SIG_IGN))
    try:
        yield Workers(executor, count, budget_bytes or free_bytes / 2)
    except BaseException:
        for worker in set(multiprocessing.active_children()) - others:  # or else each would finish its file first
            worker.terminate()
        raise
    finally:
        executor.shutdown(cancel_futures=True)


@contextlib.contextmanager
def dask_workers(address: str) -> Iterator[Workers]:
    """Yield the workers of the Dask scheduler at `address`."""
    try:
        from distributed import Client
    except ImportError:
        raise SnapdiffError(
            "--scheduler needs Dask, which is not installed. Run: pip install 'dask[distributed]'"
        ) from None
    try:
        client = Client(address, timeout=_CONNECT_S, set_as_default=False)
    except (OSError, ValueError):
        raise SnapdiffError(
            f"No Dask scheduler answers at {address}. Check the address, such as tcp://host:8786."
        ) from None
    with client:
        try:
            client.wait_for_workers(1, timeout=_CONNECT_S)
        except (TimeoutError, asyncio.TimeoutError):
            raise SnapdiffError(
                f"The Dask scheduler at {address} has no workers. Start some with dask worker."
            ) from None
        yield Workers(client.get_executor(pure=False), sum(client.nthreads().values()), float("inf"))
