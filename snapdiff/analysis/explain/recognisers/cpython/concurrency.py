"""Leaks of threads, asyncio tasks and timers."""

from __future__ import annotations

import numpy as np

from snapdiff.analysis.detect.storing import making_stack
from snapdiff.analysis.explain.diagnosis import Diagnosis
from snapdiff.analysis.explain.evidence import Evidence
from snapdiff.analysis.explain.recognisers.cpython.schedulers import users_unfinished
from snapdiff.analysis.explain.sites import starting_lines
from snapdiff.analysis.explain.undoing import way_to_close
from snapdiff.graph.members import targets_of
from snapdiff.storage.schema import Note, Origin

_TASKS = ("_asyncio.Task", "asyncio.tasks.Task")


def running_threads(evidence: Evidence) -> Diagnosis | None:
    thread = evidence.find("threading.Thread")
    if thread is None or not evidence.are_running(thread):
        return None
    advice = "Give each a way to stop, such as a threading.Event, and join it; shut each executor down, or share one."
    if thread.info.origin == Origin.LIBRARY and (close := way_to_close(evidence.snapshot, int(thread.objects[-1]))):
        advice = f"See that {close} is called for each when it is done with, also after an error."
    return Diagnosis(
        "threads",
        "Threads are started and never end",
        advice,
        thread,
        reason="The threads are still running, and each keeps its stack and its variables.",
        subject="threads running",
        is_running=True,
    )


def waiting_greenlets(evidence: Evidence) -> Diagnosis | None:
    """Recognise what the calls of waiting greenlets hold. The collector cannot see into those."""
    greenlet = evidence.find("greenlet.greenlet")
    if greenlet is None or not evidence.is_unheld or not any(map(evidence.is_users_class, evidence.types)):
        return None
    return Diagnosis(
        "tasks",
        f"Greenlets pile up, and keep {evidence.subject}",
        "Kill each in a finally block, so that errors end it too, or give what it waits for a timeout.",
        reason="A greenlet that has not ended keeps its variables, which then seem to be held from native code.",
        is_running=True,
        is_users=True,
    )


def finished_threads(evidence: Evidence) -> Diagnosis | None:
    thread = evidence.entry_type
    if not thread.is_a("threading.Thread") or evidence.are_running(thread):
        return None
    reason = "The threads are not running."
    return Diagnosis("threads", "Finished threads are kept", "", thread, reason=reason, subject="finished threads")


def pending_tasks(evidence: Evidence) -> Diagnosis | None:
    task = evidence.find(*_TASKS)
    if task is None or evidence.are_finished(task) is not False:
        return None
    # A pending task can keep finished ones, such as the handler that started it.
    snapshot, growth = evidence.snapshot, evidence.leak.growth
    pending = task.objects[snapshot.noted(Note.IS_FINISHED, task.objects) == 0]
    coroutine, of_pending = evidence.find("coroutine"), targets_of(snapshot, pending)
    own = users_unfinished(evidence, coroutine) if coroutine else pending[:0]
    names = evidence.names_of(np.intersect1d(coroutine.objects, of_pending)) if coroutine else []
    # Any task that sleeps may be the one that last enlarged the loop's table of timers.
    starters = starting_lines(making_stack(growth, pending))
    return Diagnosis(
        "tasks",
        "asyncio tasks are started and never end",
        "Cancel it in a finally block, so that errors cancel it too, or give what it awaits a timeout.",
        task,
        tuple(f"They are waiting in {name}()." for name in [*evidence.names_of(own), *names][:1]),
        stored_at=starters if evidence.holder.last_name == "_scheduled" else None,
        reason="Each task is still pending, and keeps the variables of its coroutine.",
        subject="asyncio tasks pending",
        is_running=True,
        is_users=bool(len(own) and starters),
    )


def finished_tasks(evidence: Evidence) -> Diagnosis | None:
    task = evidence.find(*_TASKS)
    if task is None or not evidence.are_finished(task) or task.share < 0.5:
        return None
    owner = evidence.owner_type
    is_in_own_container = evidence.entry_type is task and not (owner and owner.origin == Origin.RUNTIME)
    advice = "task.add_done_callback() can drop each as it ends." if is_in_own_container else ""
    reason = "The tasks have finished, and each keeps its result or its exception."
    return Diagnosis(
        "tasks", "Finished asyncio tasks are kept", advice, task, reason=reason, subject="finished asyncio tasks"
    )


def done_callbacks(evidence: Evidence) -> Diagnosis | None:
    """Recognise the callbacks of one future. asyncio keeps them in a nameless list, each with its context."""
    owner = evidence.owner_type
    if not (owner and owner.is_a("_asyncio.Future") and evidence.find("_contextvars.Context")):
        return None
    if evidence.route_types[-2:-1] != [owner] or not evidence.entry_type.is_a("tuple"):
        return None
    return Diagnosis(
        "listeners",
        "Callbacks pile up on a future that is not done",
        "Call remove_done_callback() for each when it is no longer needed, or cancel the task that awaits the future.",
        reason="A future keeps each callback, and each task that awaits it, until it is done.",
        subject="adding callbacks to a pending future",
    )


def timers(evidence: Evidence) -> Diagnosis | None:
    if not evidence.entry_type.is_a("asyncio.events.TimerHandle") or "_scheduled" not in evidence.holder.names:
        return None
    advice, reason = (
        "Keep the handle of call_later, and cancel() it.",
        "Each timer keeps its callback and arguments until it is due.",
    )
    return Diagnosis(
        "timers", "asyncio timers are set and never cancelled", advice, reason=reason, subject="asyncio timers waiting"
    )
