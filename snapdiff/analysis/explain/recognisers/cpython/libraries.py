"""Leaks that belong to CPython and its well-known libraries."""

from __future__ import annotations

import numpy as np

from snapdiff.analysis.explain.diagnosis import Diagnosis
from snapdiff.analysis.explain.evidence import Evidence
from snapdiff.model.arrays import NONE, Mask, spans
from snapdiff.model.name_patterns import CALLBACKS
from snapdiff.model.snapshot import Snapshot
from snapdiff.storage.schema import Note, Ref, Root

_CALLABLES = ("method", "function", "functools.partial", "builtin_function_or_method", "weakref.WeakMethod")
_MOST_EXAMINED = 200


def uncollected_garbage(evidence: Evidence) -> Diagnosis | None:
    if evidence.root_kind != Root.GARBAGE:
        return None
    advice = "The garbage collector is off. Call gc.enable(), or gc.collect() now and then, or break the cycles."
    return Diagnosis("garbage", f"{evidence.lead.name} objects in reference cycles are never collected", advice)


def natively_held(evidence: Evidence) -> Diagnosis | None:
    if evidence.root_kind != Root.NATIVE or evidence.tree.objects.parents[evidence.leak.main.example] >= 0:
        return None
    advice = (
        "No Python object refers to them. Find the native call that they are passed to: either it registers them "
        "and needs a matching release or unregister, or an extension lacks a Py_DECREF."
    )
    return Diagnosis("native-held", f"{evidence.lead.name} objects are held from native code", advice)


def threads(evidence: Evidence) -> Diagnosis | None:
    thread = evidence.find("threading.Thread")
    if thread is None:
        return None
    if not evidence.find("frame"):
        advice = f"Remove each thread from {evidence.holder_name} once it has been joined."
        return Diagnosis("threads", "Finished threads are kept", advice, thread)
    advice = (
        "Each keeps its stack and its variables. Give it a way to stop, such as a threading.Event, and join it; "
        "shut each executor down, or share one."
    )
    return Diagnosis("threads", "Threads are started and never end", advice, thread, is_running=True)


def tasks(evidence: Evidence) -> Diagnosis | None:
    task = evidence.find("_asyncio.Task", "asyncio.tasks.Task")
    if task is None:
        return None
    if not evidence.find("_asyncio.Future", "asyncio.futures.Future"):  # what a pending task waits on
        advice = f"Remove each task from {evidence.holder_name} when it is done, with task.add_done_callback()."
        return Diagnosis("tasks", "Finished asyncio tasks are kept", advice, task)
    coroutine = evidence.find("coroutine")
    names = evidence.names_of(coroutine.objects) if coroutine else []
    advice = (
        "Each keeps the variables of its coroutine. Cancel it in a finally block, so that errors cancel it too, "
        "or give what it awaits a timeout."
    )
    details = tuple(f"They are waiting in {name}()." for name in names[:1])
    return Diagnosis("tasks", "asyncio tasks are started and never end", advice, task, details)


def timers(evidence: Evidence) -> Diagnosis | None:
    if not evidence.entry_type.is_a("asyncio.events.TimerHandle"):
        return None
    advice = "Each keeps its callback and arguments until it is due. Keep the handle of call_later, and cancel() it."
    return Diagnosis("timers", "asyncio timers are set and never cancelled", advice)


def sprites(evidence: Evidence) -> Diagnosis | None:
    if not evidence.entry_type.is_a("pygame.sprite.Sprite") or "spritedict" not in evidence.holder.names:
        return None
    advice = (
        f"Call kill() on each sprite that is done with. That takes it out of {evidence.holder_name} and every group."
    )
    return Diagnosis("container", f"{evidence.entry_type.name} sprites are never killed", advice, evidence.entry_type)


def figures(evidence: Evidence) -> Diagnosis | None:
    figure = evidence.find("matplotlib.figure.Figure")
    if figure is None:
        return None
    advice = "pyplot keeps every figure until plt.close(figure). Call that after saving, or reuse one figure."
    if "_pylab_helpers" not in evidence.holder.names:
        advice = f"Remove each figure from {evidence.holder_name}, and call plt.close(figure) after saving it."
    return Diagnosis("figures", "Figures are never closed", advice, figure)


def exceptions(evidence: Evidence) -> Diagnosis | None:
    error, traceback = evidence.find("BaseException"), evidence.find("traceback")
    if error is None or traceback is None or traceback.share < 0.5:
        return None
    advice = (
        "A traceback keeps the variables of every frame that it passed. Store traceback.format_exception(error) "
        f"in {evidence.holder_name} instead of the exception."
    )
    return Diagnosis("exceptions", "Stored exceptions keep their frames", advice, error)


def cached_function(evidence: Evidence) -> Diagnosis | None:
    if not evidence.container_is_a("functools._lru_cache_wrapper"):
        return None
    advice = (
        f"The cache of {evidence.holder_name}() keeps every argument and result. Give it a maxsize that fits. On a "
        "method it also keeps every self: use functools.cached_property, or a cache on the instance."
    )
    return Diagnosis("cache", f"{evidence.lead.name} objects are kept by an lru_cache", advice)


def weak_table(evidence: Evidence) -> Diagnosis | None:
    if evidence.leak.main.entry_flags != Ref.ITEM | Ref.LAST_RESORT:
        return None
    advice = (
        "Each value refers to its own key, so the key never dies and the entry stays. "
        "Make that reference a weakref.ref, or store the value on the key itself."
    )
    return Diagnosis("cache", f"{evidence.lead.name} objects never leave a weak-keyed dict", advice)


def _callable_types(snapshot: Snapshot) -> Mask:
    """Return which types are functions, methods or the like, or are classes that define or inherit `__call__`."""
    is_call = np.array([label.text == ".__call__" for label in snapshot.labels], bool)
    namespaces = snapshot.sources_of(np.flatnonzero(is_call[snapshot.ref_labels]))
    owners = snapshot.sources_of(np.flatnonzero(np.isin(snapshot.ref_targets, namespaces)))
    defining = {snapshot.names[name] for name in snapshot.noted(Note.NAME, owners) if name != NONE} - {"type"}
    endings = tuple(f".{name}" for name in defining)  # a class is noted without its module
    return np.array(
        [
            any(name in _CALLABLES or name.endswith(endings) for name in (info.name, *info.bases))
            for info in snapshot.types
        ],
        bool,
    )


def _are_or_hold_callables(evidence: Evidence) -> bool:
    """Return whether most entries are callable, or are records with a callable among their fields."""
    snapshot, entries = evidence.snapshot, evidence.leak.main.entries
    entries = entries[snapshot.type_of[entries] == snapshot.type_of[evidence.entry_type.objects[0]]][-_MOST_EXAMINED:]
    is_callable = _callable_types(snapshot)
    found = is_callable[snapshot.type_of[entries]]
    objects, entry_of = entries, np.arange(len(entries))
    for _ in range(2):  # the fields of an instance may lie one step further, in its __dict__
        refs, sources = spans(snapshot.ref_starts, objects)
        flags, targets = snapshot.label_flags[snapshot.ref_labels[refs]], snapshot.ref_targets[refs]
        found[entry_of[sources[is_callable[snapshot.type_of[targets]] & (flags & Ref.LAST_RESORT == 0)]]] = True
        objects, entry_of = targets[flags == Ref.HIDDEN], entry_of[sources[flags == Ref.HIDDEN]]
    return bool(2 * found.sum() > len(entries))


def listeners(evidence: Evidence) -> Diagnosis | None:
    if evidence.grows_in_size or evidence.holder.ends_in_chain:
        return None
    # Jobs and timers hold a callable too. The holder's name chooses between two wordings that are then both true.
    is_named_so = CALLBACKS.fits(evidence.holder_name + evidence.holder.last_name)
    is_callback = evidence.entry_type.is_a(*_CALLABLES, "logging.Handler")
    if not is_callback and not (is_named_so and _are_or_hold_callables(evidence)):
        return None
    advice = (
        f"Each callback in {evidence.holder_name} keeps its object alive. Unsubscribe when the object is done with, "
        "subscribe only once, or hold the callbacks through weakref.WeakMethod."
    )
    if evidence.entry_type.is_a("logging.Handler"):
        advice = "A handler is added on every call. Add it once, or call logger.removeHandler() and close it."
    kept = "" if evidence.lead.is_a(*_CALLABLES) else f", and keep {evidence.lead.name} objects"
    return Diagnosis("listeners", f"Listeners are never removed{kept}", advice)


def loggers(evidence: Evidence) -> Diagnosis | None:
    logger = evidence.find("logging.Logger")
    if logger is None:
        return None
    advice = "logging keeps a logger for each name for ever. Use one fixed name, and a LoggerAdapter for what varies."
    return Diagnosis("cache", "Loggers with ever new names pile up", advice, logger)
