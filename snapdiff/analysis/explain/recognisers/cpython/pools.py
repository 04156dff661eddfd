"""Leaks of work that waits for an executor or a pool, and of the results that come back."""

from __future__ import annotations

import numpy as np

from snapdiff.analysis.explain.diagnosis import Diagnosis
from snapdiff.analysis.explain.evidence import Evidence
from snapdiff.model.arrays import NONE
from snapdiff.storage.schema import Note

_WORK_ITEMS = ("concurrent.futures.thread._WorkItem", "concurrent.futures.process._WorkItem")
_ASYNC_RESULT, _GATHERING = "multiprocessing.pool.ApplyResult", "asyncio.tasks._GatheringFuture"
_FUTURES = ("concurrent.futures._base.Future", "_asyncio.Future", _ASYNC_RESULT)
_UNTIL_THE_LAST = "keeps every result until the last task has ended"


def executor_backlog(evidence: Evidence) -> Diagnosis | None:
    if not evidence.entry_type.is_a(*_WORK_ITEMS):
        return None
    advice = "Wait for some of the futures before you submit more, or guard submit() with a semaphore."
    return _backlog("an executor", advice)._replace(lead=evidence.entry_type)


def pool_backlog(evidence: Evidence) -> Diagnosis | None:
    """A Pool has the arguments in one container, and the handles for the results in another."""
    name = evidence.holder.last_name
    is_waiting = name == "_taskqueue" or (name == "_cache" and evidence.entry_type.is_a(_ASYNC_RESULT))
    if not is_waiting or not evidence.on_route("multiprocessing.pool.Pool"):
        return None
    advice = "Wait for some of the results before you submit more, or guard each submission with a semaphore."
    return _backlog("a pool", advice)


def _backlog(owner: str, advice: str) -> Diagnosis:
    reason = "More is submitted than the workers finish, and the queue, which has no limit, keeps all the arguments."
    subject = "submitting work faster than it is done"
    return Diagnosis("container", f"Work waits in {owner}'s queue", advice, reason=reason, subject=subject)


def results(evidence: Evidence) -> Diagnosis | None:
    """Recognise results that wait inside one call for many tasks, or in futures that were all made at the start."""
    owner, in_futures = evidence.owner_type, _are_in_futures(evidence)
    are_futures = in_futures or evidence.entry_type.is_a(*_FUTURES)
    if owner and owner.is_a("multiprocessing.pool.IMapIterator"):
        call, fact = "Pool.imap()", "lets the workers run ahead without a limit, and keeps what is not read yet"
    elif owner and owner.is_a("multiprocessing.pool.MapResult"):
        call, fact = "Pool.map()", _UNTIL_THE_LAST
    elif are_futures and "_children" in evidence.holder.names[-2:] and evidence.on_route(_GATHERING):
        call, fact = "asyncio.gather()", _UNTIL_THE_LAST
    elif are_futures and _is_in_executors_map(evidence):
        call, fact = "Executor.map()", "submits all the work at once, and keeps what is not read yet"
    else:
        return _kept_futures(evidence.owner_name) if in_futures else None
    advice = "Give it the work in parts, and use each part's results before the next."
    return Diagnosis(
        "container", f"Results pile up in {call}", advice, reason=f"{call} {fact}.", subject=f"results in {call}"
    )


def _kept_futures(holder: str) -> Diagnosis:
    return Diagnosis(
        "container",
        f"Finished tasks in {holder} keep their results or exceptions",
        f"Remove each from {holder} once its result is read, or make the tasks in parts.",
        reason="A future keeps its outcome for as long as anything refers to the future.",
        subject="the results of finished tasks",
    )


def _are_in_futures(evidence: Evidence) -> bool:
    """Whether many futures each hold one of the objects. A task's result has no name, so the task seems to swell."""
    snapshot, holders = evidence.snapshot, np.unique(evidence.containers)
    if len(holders) < 2 or (evidence.container_name and not evidence.grows_in_size):
        return False
    owner = evidence.tree.host[holders[-1]]
    return bool(snapshot.types[snapshot.type_of[owner]].is_a(*_FUTURES))


def _is_in_executors_map(evidence: Evidence) -> bool:
    """Whether the route passes the generator that Executor.map() returns, be it running or suspended."""
    suspended = evidence.snapshot.noted(Note.NAME, np.array([link.obj for link in evidence.route]))
    names = (evidence.route[0].label.text, *(evidence.snapshot.names[name] for name in suspended[suspended != NONE]))
    return any("result_iterator" in name for name in names)
