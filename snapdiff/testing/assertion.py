"""Provides `assert_no_leaks`, the leak check that works under any test runner."""

from __future__ import annotations

import asyncio
import contextlib
import inspect
from collections.abc import Awaitable, Callable
from typing import Any

from snapdiff.errors import SnapdiffError
from snapdiff.testing.repetition import leaks_of

# Call through eval'd code, or a built-in's allocations would get a snapdiff frame and be filtered out as noise.
_call: Callable[[Callable[[], Any]], Any] = eval("lambda function: function()")


async def _awaited(result: Awaitable[object]) -> None:
    await result


def assert_no_leaks(function: Callable[[], object], *, warm_up: int = 1) -> None:
    """Call `function` several times after a warm-up, and raise `AssertionError` with the findings if it leaks.

    Its results are dropped. If they are awaitable, they are awaited on one event loop of their own.
    """
    __tracebackhide__ = True
    loops: list[asyncio.AbstractEventLoop] = []

    def run() -> None:
        if inspect.isawaitable(result := _call(function)):
            with contextlib.suppress(RuntimeError):
                asyncio.get_running_loop()
                getattr(result, "close", tuple)()
                raise SnapdiffError("assert_no_leaks() cannot await within a running loop. Call it from a plain test.")
            if not loops:
                loops.append(asyncio.new_event_loop())
            loops[0].run_until_complete(_awaited(result))

    try:
        text = leaks_of(run, warm_up)
    finally:
        for loop in loops:
            _close(loop)
    if text is not None:
        raise AssertionError(text)


def _close(loop: asyncio.AbstractEventLoop) -> None:
    if tasks := asyncio.all_tasks(loop):
        for task in tasks:
            task.cancel()
        loop.run_until_complete(asyncio.wait(tasks, timeout=5))
    loop.close()
