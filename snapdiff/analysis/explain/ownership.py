"""Decides whose a leak is: the program's own, or a library's.

Two things count: whose state the growing container is, and whose code stores into it. A library is not at fault for
keeping what it was given to keep, so a call that has an opposite passes the fault on to its caller.
"""

from __future__ import annotations

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from snapdiff.analysis.detect.authors import (
    author_of_frame,
    calls_by_author,
    is_compiled,
)
from snapdiff.analysis.detect.blame import Suspect
from snapdiff.analysis.detect.leaks import Leak
from snapdiff.analysis.detect.stores import Store, chosen_store
from snapdiff.analysis.detect.storing import making_stack, names_used, users_frame
from snapdiff.analysis.explain import handing_over, undoing
from snapdiff.analysis.explain.definitions import leaked_functions
from snapdiff.analysis.explain.diagnosis import Diagnosis
from snapdiff.analysis.explain.evidence import CALLABLES, Evidence
from snapdiff.analysis.explain.extensions import extension_behind, imported_extensions, registered_by
from snapdiff.analysis.explain.owners import Owner, owner_of
from snapdiff.analysis.explain.sites import is_launcher
from snapdiff.analysis.explain.undoing import Call, is_mentioned
from snapdiff.graph.members import targets_of
from snapdiff.model.paths import HolderPath, StepKind, steps_of
from snapdiff.storage.schema import Frame, Label, Library, Origin, Root

_MOST_PARTS = 5


class Ownership(NamedTuple):
    owner: Owner
    library: Library | None = None  # the one at fault
    frames: tuple[Frame, ...] = ()  # its lines that store or make the objects
    call: Call | None = None  # the user's call that leads there
    reason: str = ""  # why it is that library, where no holder shows it
    inherited_from: Library | None = None  # whose base class has the container, on an object of the user's class
    store: Store | None = None  # that the user's code has chosen, and a library fills
    place: HolderPath = HolderPath(())  # of the container, in the terms of the library at fault
    possible_call: Call | None = None  # by which the user's code may add them, where no stack says who does

    @property
    def is_users_container(self) -> bool:
        return self.owner.author == Origin.USER and not (self.owner.objects or self.inherited_from or self.library)


def ownership_of(evidence: Evidence, diagnosis: Diagnosis) -> Ownership:
    """Return whose a leak is. A library may keep notes on what the user's code adds elsewhere, as an optimizer does."""
    found = _of_main_part(evidence, diagnosis)
    if not (found.library and found.call):
        return found
    for part in evidence.leak.parts[1:_MOST_PARTS]:
        if not _refer_to_the_same(evidence.leak.main, part):
            continue
        other = _of_main_part(Evidence(Leak([part], [])), diagnosis)
        call = other.call if other.owner.is_users_object else None
        if (
            call
            and call.is_verb
            and call.name != found.call.name
            and not is_mentioned(evidence.snapshot, call.undo or "")
        ):
            return Ownership(found.owner, call=call)
    return found


def _refer_to_the_same(main: Suspect, part: Suspect) -> bool:
    """Whether both parts refer to some leaked objects, about one for each entry that the lesser part has gained."""
    snapshot = main.growth.snapshot
    own, other = (targets_of(snapshot, np.union1d(one.containers, one.objects)) for one in (main, part))
    shared = np.intersect1d(np.intersect1d(own, other), np.concatenate([main.objects, part.objects]))
    return bool(2 * len(shared) >= max(part.top_series[-1] - part.top_series[0], 1))


def _of_main_part(evidence: Evidence, diagnosis: Diagnosis) -> Ownership:
    owner = owner_of(evidence)
    if diagnosis.blames:
        library, path = diagnosis.blames
        return _blaming(evidence, owner._replace(author=library, path=path), library)
    owner = owner._replace(path=diagnosis.holder or owner.path)
    if diagnosis.is_users or not evidence.snapshot.about.has_graph or evidence.root_kind == Root.GARBAGE:
        return Ownership(owner)
    if owner.is_users_object and evidence.leak.main.is_rebuilt:  # no library has kept any of them
        return Ownership(owner)
    if owner.is_users_object and evidence.bound and not evidence.seems_limited:  # it keeps to a limit that is too high
        return Ownership(owner)
    if evidence.is_unheld and diagnosis.kind == "native-held":
        return _of_unheld(evidence, owner)
    if owner.author == Origin.USER and not owner.objects:
        if not (base := _library_of_inherited_state(evidence)):
            return _by_inherited_method(evidence, owner)
        return _by_stack(evidence, diagnosis, owner, evidence.storing_stack)._replace(inherited_from=base)
    if isinstance(owner.author, Library) and evidence.container_is_a("functools._lru_cache_wrapper"):
        return _blaming(evidence, owner, owner.author)
    found = _by_who_stores(evidence, diagnosis, owner)
    if found.library and handing_over.is_wrapped_function(evidence, owner):
        return Ownership(owner, call=found.call or Call(""))
    if found.library and (store := chosen_store(evidence.leak.main)):
        return Ownership(owner, store=store)
    return found


def _by_who_stores(evidence: Evidence, diagnosis: Diagnosis, owner: Owner) -> Ownership:
    if evidence.storing_stack:
        return _by_stack(evidence, diagnosis, owner, evidence.storing_stack)
    # Whoever makes the entries is taken to store them, if the container is theirs too, or the runtime's.
    running = diagnosis.lead if diagnosis.is_running else None  # a table of threads has only their numbers to itself
    stack = making_stack(evidence.leak.growth, running.objects) if running else evidence.making_stack
    maker = next((author for author, _ in calls_by_author(evidence.snapshot, stack)), None)
    if isinstance(maker, Library) and (owner.author == maker or (owner.author == Origin.RUNTIME and owner.is_private)):
        return _by_stack(evidence, diagnosis, owner, stack)
    return _by_objects(evidence, owner)


def _blaming(evidence: Evidence, owner: Owner, library: Library, call: Call | None = None) -> Ownership:
    snapshot = evidence.snapshot
    stacks = (evidence.storing_stack, evidence.making_stack, *evidence.other_making_stacks)
    own = ([f for f in stack if f.line and author_of_frame(snapshot, f) == library][:1] for stack in stacks)
    frames = [frame for some in own for frame in some]
    frames += [frame for frame in leaked_functions(evidence.leak) if author_of_frame(snapshot, frame) == library]
    return Ownership(owner, library, tuple(dict.fromkeys(frames)), call, place=_place(evidence, owner, library))


def _place(evidence: Evidence, owner: Owner, library: Library) -> HolderPath:
    if evidence.root_author == library:
        return evidence.holder
    if owner.author == Origin.USER and not owner.objects and evidence.owner_type:
        base = next(name for name in evidence.owner_type.bases if evidence.snapshot.library_of(name))
        return HolderPath((*steps_of(Label(base)), *evidence.holder.from_last_name().steps))
    return owner.path


def _of_unheld(evidence: Evidence, owner: Owner) -> Ownership:
    """Native code that holds the user's own objects was given them. Plain values, it has lost."""
    if any(found.info.origin == Origin.USER or found.is_a(*CALLABLES) for found in evidence.types):
        return Ownership(owner)
    if call := registered_by(evidence.tree, evidence.other_making_stacks, imported_extensions(evidence.tree)):
        return Ownership(owner, call=call)
    found = extension_behind(evidence.tree, evidence.making_stack, evidence.leak.main.example)
    return _blaming(evidence, owner, found.library)._replace(reason=found.reason) if found else Ownership(owner)


def _library_of_inherited_state(evidence: Evidence) -> Library | None:
    """Return the library whose base class keeps the container as an attribute, on an object of the user's class."""
    snapshot = evidence.snapshot
    calls = calls_by_author(snapshot, [frame for frame in evidence.storing_stack if frame.line])
    bases = evidence.owner_type.bases if evidence.owner_type else ()
    storer = calls[0][0] if calls else None
    return storer if isinstance(storer, Library) and storer in map(snapshot.library_of, bases) else None


def _by_inherited_method(evidence: Evidence, owner: Owner) -> Ownership:
    """Name the call, if the entries are a base class's own records, and their line calls a method with an opposite."""
    snapshot, info = evidence.snapshot, evidence.owner_type
    library = snapshot.library_of(evidence.entry_type.info.name)
    if evidence.storing_stack or not info or not library or library not in map(snapshot.library_of, info.bases):
        return Ownership(owner)
    holders = [link.obj for link in evidence.route if snapshot.types[snapshot.type_of[link.obj]] == info]
    call = undoing.call_of_method(snapshot, names_used(snapshot, evidence.making_stack), holders[-1:])
    return Ownership(owner, call=call, inherited_from=library) if call else Ownership(owner)


def _by_stack(evidence: Evidence, diagnosis: Diagnosis, owner: Owner, stack: list[Frame]) -> Ownership:
    """Follow a stack outwards from the line that stores, until some code is found that was not asked to keep them."""
    snapshot = evidence.snapshot
    # A compiled frame can be left over from an earlier call, so it counts only where the owner bears it out.
    stack = [frame for frame in stack if not is_compiled(frame) or author_of_frame(snapshot, frame) == owner.author]
    calls = calls_by_author(snapshot, stack)
    users, users_call = users_frame(stack), None
    if users and (called := stack[: stack.index(users)]):
        named = snapshot.names_on(users) if is_compiled(called[-1]) else ()
        outermost = next((own for (_, own), (caller, _) in pairwise(calls) if caller == Origin.USER), called)
        users_call = undoing.call_of_method(snapshot, named, owner.objects)
        users_call = users_call or undoing.call_into(snapshot, outermost, owner.objects)
        users_call = Call("") if is_launcher(stack, users) else users_call
    is_closed_by_user = bool(diagnosis.is_running and users_call and users_call.closing)  # and then so are its parts
    for (author, frames), (caller, _) in pairwise([*calls, (Origin.RUNTIME, [])]):
        if not isinstance(author, Library):
            break
        if caller == Origin.USER and users_call:
            if handed := handing_over.by_call(evidence, owner, users_call, diagnosis.is_running):
                return Ownership(owner, call=handed)
        elif isinstance(caller, Library) and undoing.can_be_undone(snapshot, frames, owner.objects, is_closed_by_user):
            continue
        return _blaming(evidence, owner, author, users_call)
    if users_call and not users_call.undo:  # straight into the standard library
        users_call = users_call._replace(undo=undoing.way_to_leave(snapshot, int(evidence.entry_type.objects[-1])))
    return Ownership(owner, call=users_call)


def _by_objects(evidence: Evidence, owner: Owner) -> Ownership:
    """Decide without a stack, from whose classes and functions the leaked objects are."""
    if not isinstance(owner.author, Library):
        # A library's callbacks in the runtime's timers, events or promises, with nothing of the user's behind them.
        callbacks = [author_of_frame(evidence.snapshot, frame) for frame in leaked_functions(evidence.leak)]
        library = next((author for author in callbacks if isinstance(author, Library)), None)
        is_librarys = library and Origin.USER not in callbacks and not any(map(evidence.is_users_class, evidence.types))
        return _blaming(evidence, owner, library) if library and is_librarys else Ownership(owner)
    call = handing_over.by_objects(evidence, owner)
    if not (call and call.undo) and _may_be_users_attribute(evidence, owner):
        return Ownership(owner._replace(author=Origin.USER, objects=[]))
    if call:
        return Ownership(owner, call=call)
    possible = undoing.way_to_add(evidence.snapshot, owner.objects[0]) if owner.objects else None
    return _blaming(evidence, owner, owner.author)._replace(possible_call=possible)


def _may_be_users_attribute(evidence: Evidence, owner: Owner) -> bool:
    """Whether the user's code may itself store into the container, as into `app.state.cache`."""
    if (names := evidence.snapshot.about.users_names) is not None:
        steps = [step.name for step in owner.path.steps[1:] if step.name]
        is_open = not any(step.kind is StepKind.CLOSURE for step in owner.path.steps)
        return is_open and bool(steps) and names.issuperset(steps)
    return evidence.tree.kind_of[evidence.route[0].obj] != Root.LIBRARY and not owner.path.is_private
