"""Leaks of the user's work in any library's scheduler: calls that never end, and callbacks that repeat for ever."""

from __future__ import annotations

import numpy as np

from snapdiff.analysis.detect.authors import is_users_function
from snapdiff.analysis.detect.storing import making_stack
from snapdiff.analysis.explain.diagnosis import Diagnosis
from snapdiff.analysis.explain.evidence import Evidence, Growing
from snapdiff.analysis.explain.owners import owner_of
from snapdiff.analysis.explain.sites import starting_lines
from snapdiff.analysis.explain.undoing import class_members
from snapdiff.graph.members import are_of_types, referring_to, targets_of
from snapdiff.model.arrays import NONE, Ints
from snapdiff.model.snapshot import RESUMABLE
from snapdiff.storage.schema import Note, Origin, Trait

_SAMPLED = 20


def unfinished_calls(evidence: Evidence) -> Diagnosis | None:
    """Recognise the user's coroutines and generators in the tasks of a library such as trio, Twisted or SimPy."""
    for found in filter(None, map(evidence.find, RESUMABLE)):
        calls = users_unfinished(evidence, found)
        if not (len(calls) and _are_scheduled(evidence, calls, Origin.LIBRARY) and (names := evidence.names_of(calls))):
            continue
        starters = starting_lines(making_stack(evidence.leak.growth, calls))
        # A library may also drop a generator half way, as with a streamed response. A coroutine is meant to be run.
        is_users = found.is_a("coroutine") and bool(starters or starting_lines(evidence.storing_stack))
        return Diagnosis(
            "tasks",
            f"Calls of {names[0]}() start faster than they end",
            "Find what they wait for. See that it comes, or cancel each when it is done with, or start fewer.",
            stored_at=starters or None,
            reason=f"The calls of {names[0]}() have not ended, and each keeps its variables.",
            is_running=is_users,
            is_users=is_users,
        )
    return None


def repeating_callbacks(evidence: Evidence) -> Diagnosis | None:
    """Recognise a library's objects that call the user's function between their start() and their stop()."""
    snapshot = evidence.snapshot
    for found in evidence.library_types:
        if (
            found.name in snapshot.about.code_names
            and evidence.keeps_pace(found.count_delta)
            and class_members(snapshot, int(found.objects[-1])) >= {"start", "stop"}
            and _has_users_callback(evidence, found)
            and _are_scheduled(evidence, found.objects, Origin.LIBRARY, Origin.RUNTIME)
        ):
            return Diagnosis(
                "timers",
                f"{found.name} objects pile up, with your callbacks",
                f"Keep each {found.name} that you start, and call its stop() when it is done with, also after an "
                "error. If you do that already, the leak may be in the library.",
                found,
                stored_at=starting_lines(making_stack(evidence.leak.growth, found.objects)) or None,
                reason="Each keeps a function of yours, and all that it refers to.",
                is_running=True,
                is_users=True,
            )
    return None


def users_unfinished(evidence: Evidence, found: Growing) -> Ints:
    """Return those of these calls that run the user's code and have not ended, if they multiply as the entries do."""
    snapshot = evidence.snapshot
    users = found.objects[snapshot.noted(Note.IS_USERS_CALL, found.objects) != NONE]
    # A call that has ended no longer refers to its function, or before Python 3.11, to its frame.
    calls = referring_to(snapshot, users, "function", "frame")
    return calls if evidence.keeps_pace(found.count_delta * len(calls) / len(found.objects)) else calls[:0]


def _are_scheduled(evidence: Evidence, objects: Ints, *origins: Origin) -> bool:
    """Whether most of them are each held by a task or a timer: a new object of a class from one of these origins.

    One that is a container's own entry, or a part of the user's object, is only kept along with the rest.
    """
    owner = owner_of(evidence)
    if evidence.is_unheld or (owner.author == Origin.USER and not owner.objects):
        return False
    snapshot, classes = evidence.snapshot, [f for f in evidence.types if not f.info.traits & Trait.PLUMBING]
    tasks = {f.info for f in classes if f.info.origin in origins and evidence.keeps_pace(f.count_delta)}
    users = {f.info for f in classes if evidence.is_users_class(f)}
    lineages = (evidence.tree.objects.lineage(obj)[:-1] for obj in objects[-_SAMPLED:].tolist())
    holders = [{snapshot.types[number] for number in snapshot.type_of[lineage]} for lineage in lineages]
    return 2 * sum(bool(types & tasks) and not types & users for types in holders) > len(holders)


def _has_users_callback(evidence: Evidence, found: Growing) -> bool:
    snapshot = evidence.snapshot
    fields = targets_of(snapshot, found.objects[-1:])
    for holder in ("dict", "functools.partial", "method"):
        fields = np.append(fields, targets_of(snapshot, fields[are_of_types(snapshot, fields, holder)]))
    return any(
        is_users_function(evidence.tree, obj) for obj in fields[are_of_types(snapshot, fields, "function")].tolist()
    )
