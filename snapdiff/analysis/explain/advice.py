"""Joins what the recognisers found into one title and one piece of advice, addressed to whoever can act on it."""

from __future__ import annotations

from collections.abc import Container, Sequence
from itertools import takewhile
from typing import NamedTuple

from snapdiff.analysis.detect.authors import calls_by_author
from snapdiff.analysis.detect.storing import names_used
from snapdiff.analysis.explain.diagnosis import Diagnosis
from snapdiff.analysis.explain.evidence import Evidence
from snapdiff.analysis.explain.ownership import Ownership
from snapdiff.analysis.explain.undoing import (
    Call,
    function_of,
    is_mentioned,
    is_never_undone,
    unset_limits,
    way_to_dispose,
    way_to_empty,
    way_to_unregister,
)
from snapdiff.model.paths import HolderPath
from snapdiff.model.units import short_name
from snapdiff.storage.schema import Library, Origin


class Wording(NamedTuple):
    title: str
    advice: str
    reasons: tuple[str, ...]  # the sentences in it that hold whoever is at fault


def ask_authors(library: Library) -> str:
    release = f"a release after {library.version}" if library.version else "a later release"
    return f"Look for a fix in {release}, or report it: --format markdown writes what its authors need."


def call_it(call: Call) -> str:
    when = "from time to time" if function_of(call.undo or "") == "clear" else "when each is done with"
    return f"None of your functions mentions {call.undo}. Call that {when}."


def entries_to_remove(holders: list[HolderPath], users_names: Container[str]) -> str:
    """Return the sentence on a container of the user's, which keeps a task or a thread's data after that has ended."""
    names = (path.last_name for path in holders if path != path.container and not path.is_private)
    name = next((name for name in names if name in users_names), None)
    return f" See that its entry in {name} goes too, or that will keep the rest." if name else ""


def wording(evidence: Evidence, diagnoses: Sequence[Diagnosis], ownership: Ownership) -> Wording:
    reasons = tuple(found.reason for found in diagnoses if found.reason)
    if ownership.library:
        return Wording(*_for_library(evidence, diagnoses[0], ownership, ownership.library, reasons), reasons)
    if evidence.leak.main.is_rebuilt:  # they are removed already
        advice = "Find what decides how many there are at once. If nothing limits that, set a limit or work in parts."
        return Wording(f"Ever more {evidence.lead.name} objects may be needed at once", advice, ())
    remedy, call = _instead_of_editing(evidence, ownership), ownership.call
    sentences = []
    for one in diagnoses:
        is_replaced = remedy and (
            one.edits_holder
            or ownership.store
            or (call and (evidence.is_unheld or (one.is_running and call.undo_stops)))
        )
        sentences += [one.reason, remedy if is_replaced else one.advice]
    title = diagnoses[0].title
    is_plural = title.partition(" ")[0] in ("strings", "objects", "functions")
    return Wording(
        title[0].upper() + title[1:] if is_plural else title, " ".join(dict.fromkeys(filter(None, sentences))), reasons
    )


def _instead_of_editing(evidence: Evidence, ownership: Ownership) -> str:
    """Return the remedy where the container is another's, or "" where the user can change it directly."""
    owner, call = ownership.owner, ownership.call
    if ownership.is_users_container:
        return ""
    is_named = call and call.name and (not call.is_constructor or _is_made_by_user(evidence, call))
    adding = f"Your code adds them with {call.name}. " if call and is_named else ""
    library = owner.author if isinstance(owner.author, Library) else ownership.inherited_from
    otherwise = f" If you do that already, the leak may be in {library}." if library else ""
    if store := ownership.store:
        when = "from time to time" if store.delete == "clear" else "for what is done with"
        return (
            f"Your code has chosen {store.name}, which keeps in memory what is put into it. Call "
            f"{store.name}.{store.delete}() {when}, or choose one that keeps them elsewhere.{otherwise}"
        )
    if call and call.unset_limit:
        return f"{adding}Its {call.unset_limit} is None, so it keeps them all. Set that limit."
    if call and call.undo == "del":
        return f"{adding}Delete each key when it is done with, or use a mapping with a size limit."
    if evidence.are_survivors and call and call.undo:
        return f"{adding}Others are removed again, so look for a case in which your code skips {call.undo}.{otherwise}"
    if call and adding and is_never_undone(evidence.snapshot, call):
        other_way = f" If you undo it in another way, the leak may be in {library}." if library else ""
        return f"{adding}{call_it(call)} Or add them only once.{other_way}"
    if call and call.undo and adding and is_mentioned(evidence.snapshot, call.undo):
        return f"{adding}Check that it calls {call.undo} for each, also after an error.{otherwise}"
    if call and call.undo and adding:
        return f"{adding}Undo that with {call.undo} when each is done with, or add them only once.{otherwise}"
    if not (owner.is_private or ownership.inherited_from or (call and library)):
        return ""
    if not library and owner.path.root_category == "native code":
        return "Native code holds them, and the snapshots do not say which. Look for a handle that is never released."
    if not call and _is_filled_by_user(evidence):
        return (
            "That line of yours appends them to a list. Remove them when they are finished with. If only the latest "
            "matter, keep them in a collections.deque(maxlen=...)."
        )
    keeper = library.name if library else owner.path.steps[0].text.strip("<>")
    undo = (call and call.undo) or way_to_dispose(evidence.snapshot, evidence.route[-1].obj)
    perhaps = f", which may be {undo}" if undo else ""
    remedy = f"Add fewer, or see its manual for the call that removes them{perhaps}."
    unasked = (
        f" If it should drop them by itself, the leak is in {library}." if library and not (adding or undo) else ""
    )
    return f"{adding}{keeper} keeps them for you. {remedy}{unasked}"


def _for_library(
    evidence: Evidence, diagnosis: Diagnosis, ownership: Ownership, library: Library, reasons: Sequence[str]
) -> tuple[str, str]:
    call = ownership.call
    subject = diagnosis.subject or evidence.subject
    if ownership.reason:
        cause = f"The likeliest cause is a reference that {library.name} fails to release: {ownership.reason}."
        return f"{library} loses {subject}", " ".join([*reasons, cause, ask_authors(library)])
    place, example = ownership.place.container, int((diagnosis.lead or evidence.lead).objects[-1])
    is_own = ownership.owner.author == library
    sentences = [*reasons]
    if place.steps:
        sentences.append(f"{library.name} keeps them in {'its own state, ' * is_own}{place}.")
    if ownership.owner.is_users_object and ownership.owner.objects and is_own and diagnosis.kind != "listeners":
        sentences += _if_meant_to_collect(evidence, ownership)
    elif disposing := way_to_dispose(evidence.snapshot, evidence.route[-1].obj):
        sentences.append(
            "If each belongs to something that your code creates, first check that you dispose of that. "
            f"The entries have {disposing}."
        )
    elif diagnosis.kind == "listeners" and (disposing := way_to_dispose(evidence.snapshot, example)):
        sentences.append(f"If your code creates what listens, first check that it calls {disposing} for each.")
    elif undo := _unmentioned_undo(evidence, call):
        sentences.append(
            f"A constructor adds them. None of your functions mentions {undo}, so first check whether you are meant "
            "to call that."
        )
    if evidence.container_is_a("collections.deque") and evidence.on_route("queue.Queue"):
        sentences.append("They wait in a queue, so first check that its consumer runs, and keeps up.")
    if diagnosis.workaround and (ownership.owner.is_users_object or diagnosis.blames):
        sentences.append(diagnosis.workaround)
    if possible := ownership.possible_call:
        sentences.append(f"If it is your code that adds them, with {possible.name}, undo that with {possible.undo}.")
    if evidence.lead.is_a("type"):
        sentences.append("Each is a new class, so make the class once and reuse it if you can.")
    elif call and call.is_constructor and _is_made_by_user(evidence, call):
        sentences.append(f"They come with each {call.name}, so make one and reuse it if you can.")
    sentences.append(ask_authors(library))
    if caller := _calling_library(evidence, library):
        sentences.append(f"Your code reaches it through {caller}, so the fix may also lie there.")
    verb = "keeps adding to" if evidence.grows_in_size else "keeps"
    return f"{library} {verb} {subject}", " ".join(sentences)


def _if_meant_to_collect(evidence: Evidence, ownership: Ownership) -> list[str]:
    """Return the sentences on the library's object that the user calls, or else holds: it may be working as set up."""
    snapshot, called = evidence.snapshot, ownership.call.name if ownership.call else ""
    names = {obj: short_name(snapshot.types[snapshot.type_of[obj]].name) for obj in ownership.owner.objects}
    held = next((obj for obj, name in names.items() if called.startswith(f"{name}.")), ownership.owner.objects[-1])
    sentences = [
        f"That is a leak, unless your {names[held]} is meant to collect them, or is set to record or cache them."
    ]
    if limit := next(unset_limits(snapshot, held), None):
        return [*sentences, f"Its {limit} is None, so check whether that would limit them."]
    emptying = way_to_empty(snapshot, held)
    return [*sentences, f"Then {emptying} may release them."] if emptying else sentences


def _unmentioned_undo(evidence: Evidence, call: Call | None) -> str | None:
    """Return the method that may take an object out of the registry that it has joined, if the user never calls it."""
    stack = [frame for frame in evidence.storing_stack if frame.line]
    undo = way_to_unregister(evidence.snapshot, stack[0]) if call and call.is_constructor and stack else None
    return undo if is_never_undone(evidence.snapshot, Call("", undo)) else None


def _is_filled_by_user(evidence: Evidence) -> bool:
    """Whether the user's line itself appends to a list that another only keeps, as a cache keeps a result."""
    names = names_used(evidence.snapshot, [frame for frame in evidence.storing_stack if frame.line][:1])
    return evidence.container_is_a("list") and not {"append", "extend"}.isdisjoint(names)


def _is_made_by_user(evidence: Evidence, call: Call) -> bool:
    """Whether the user's line names the class, as far as that is known. A library's wrapper may make it instead."""
    names = names_used(evidence.snapshot, evidence.storing_stack or evidence.making_stack)
    return not names or short_name(call.name.removesuffix("()")) in names


def _calling_library(evidence: Evidence, library: Library) -> Library | None:
    """Return the library that the user's line calls, if that is another one, and leads to this one."""
    calls = calls_by_author(evidence.snapshot, [frame for frame in evidence.storing_stack if frame.line])
    called = list(takewhile(lambda author: author != Origin.USER, (author for author, _ in calls)))
    is_between = library in called and len(called) < len(calls) and called[-1] != library
    return called[-1] if is_between and isinstance(called[-1], Library) else None
