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
from snapdiff.graph.members import targets_of
from snapdiff.model.arrays import NONE, Ints, spans
from snapdiff.model.snapshot import Snapshot
from snapdiff.storage.schema import Note, Origin

_RESUMABLE = ("coroutine", "generator", "async_generator")


def unfinished_calls(evidence: Evidence) -> Diagnosis | None:
    """Recognise the user's coroutines and generators in a library such as trio, Twisted or SimPy."""
    snapshot, growth = evidence.snapshot, evidence.leak.growth
    for found in filter(None, map(evidence.find, _RESUMABLE)):
        calls = _unfinished(snapshot, found.objects[snapshot.noted(Note.IS_USERS_CALL, found.objects) != NONE])
        is_frequent = evidence.keeps_pace(found.count_delta * len(calls) / len(found.objects))
        if not (len(calls) and is_frequent and _is_in_others_state(evidence) and (names := evidence.names_of(calls))):
            continue
        starters = starting_lines(making_stack(growth, calls))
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
            and _is_in_others_state(evidence)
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


def _is_in_others_state(evidence: Evidence) -> bool:
    owner = owner_of(evidence)
    return not evidence.is_unheld and (owner.author != Origin.USER or bool(owner.objects))


def _of_types(snapshot: Snapshot, objects: Ints, *names: str) -> Ints:
    return np.flatnonzero(np.array([info.name in names for info in snapshot.types])[snapshot.type_of[objects]])


def _unfinished(snapshot: Snapshot, calls: Ints) -> Ints:
    """A call that has ended no longer refers to its function, or before Python 3.11, to its frame."""
    refs, places = spans(snapshot.ref_starts, calls)
    return np.asarray(calls[np.unique(places[_of_types(snapshot, snapshot.ref_targets[refs], "function", "frame")])])


def _has_users_callback(evidence: Evidence, found: Growing) -> bool:
    snapshot = evidence.snapshot
    fields = targets_of(snapshot, found.objects[-1:])
    for holder in ("dict", "functools.partial", "method"):
        fields = np.append(fields, targets_of(snapshot, fields[_of_types(snapshot, fields, holder)]))
    return any(
        is_users_function(evidence.tree, obj) for obj in fields[_of_types(snapshot, fields, "function")].tolist()
    )
