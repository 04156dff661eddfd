"""Writes native growth as a finding, and says whose it is."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from snapdiff.analysis.detect.authors import author_of_frame
from snapdiff.analysis.detect.leaks import Leak
from snapdiff.analysis.detect.storing import making_stack
from snapdiff.analysis.explain.advice import ask_authors, call_it
from snapdiff.analysis.explain.diagnosis import Runtime
from snapdiff.analysis.explain.doubts import (
    UNTIL_CHUNKS_ARE_CACHED,
    UNTIL_PAGES_ARE_CACHED,
    UNTIL_VARIABLES_ARE_CACHED,
    as_near_error,
)
from snapdiff.analysis.explain.extensions import Extension, extension_behind, is_bridge, registered_by
from snapdiff.analysis.explain.findings import (
    blame_fields,
    finding_id,
    library_detail,
    library_site_fields,
    site_fields,
    trend_fields,
)
from snapdiff.analysis.explain.releasing import destroying_call, releasing_call
from snapdiff.analysis.explain.undoing import Call, call_of_method, is_never_undone, stores_into
from snapdiff.analysis.process_memory.native_stores import asked_for
from snapdiff.analysis.process_memory.owned import owners_on_lines, possible_owners, users_names_on, was_freed
from snapdiff.analysis.process_memory.unattributed import UnattributedGrowth, fills_old_mappings
from snapdiff.analysis.series.growth import Growth
from snapdiff.analysis.series.history import metric
from snapdiff.analysis.trend.snapshots import per_interval
from snapdiff.graph.paths import object_path
from snapdiff.model.report import Finding
from snapdiff.model.stacks import shared_library_of, site_of
from snapdiff.model.timeline import Event
from snapdiff.model.units import short_name, size

_MOST_BUSY = 8  # the others of a larger pool of connections may be idle
# By a part of a shared library's name: the type that has a cache, its default size with the headers, and the doubt.
_CACHES = (
    ("sqlite3", "sqlite3.Connection", 2_200_000, UNTIL_PAGES_ARE_CACHED),
    ("hdf5", "h5py._hl.files.File", 3_200_000, UNTIL_CHUNKS_ARE_CACHED),
    ("hdf5", "netCDF4._netCDF4.Variable", 70_000_000, UNTIL_VARIABLES_ARE_CACHED),
)
_AT_SHUTDOWN = {
    True: ["The memory was freed by the time that Python had shut down, so it had an owner, and was not lost."],
    False: ["It was still not freed when Python had shut down."],
    None: [],
}
_PREPARED_CONVOLUTIONS = (
    "On a CPU, torch keeps a prepared convolution for each of the last 1,024 input shapes. If yours vary, pad them to "
    "a few sizes, or set ONEDNN_PRIMITIVE_CACHE_CAPACITY=16 and LRU_CACHE_CAPACITY=16 before it starts."
)
_MOST_NAMED = 3
_MOST_NAMED_WITHOUT_A_LINE = 8  # nothing ranks them, so a short list would miss the owner


def native_finding(gained: UnattributedGrowth, growth: Growth, runtime: Runtime) -> Finding:
    sites, fault = gained.sites, _fault_fields(gained, growth, runtime)
    if fault.get("library"):
        fault = asked_for(growth.snapshot, gained) or fault
    usual: dict[str, Any] = {"title": runtime.native_title, "advice": runtime.native_advice}
    finding = Finding(
        id=finding_id("native"),
        kind="native",
        **(usual | trend_fields(gained.fit, _details(gained, growth, runtime)) | fault),
        **site_fields([site_of(total.stack) for total in sites], sites[0].stack if sites else ()),
        bytes_per_interval=round(per_interval(gained.series)),
        bytes_by_snapshot=gained.series.tolist(),
    )
    if doubt := _as_cache(growth, gained):
        title, advice = "Native memory grows, and may only be a cache", f"If it outgrows that cache: {finding.advice}"
        return replace(finding, title=title, advice=advice, trend="unknown", details=[*finding.details, doubt])
    return as_near_error(finding) if gained.is_near_error else finding


def with_native_owner(finding: Finding, leak: Leak, exit_record: Event | None) -> Finding:
    """Clear a library of losing objects that were freed in the end. If the user's code stores them, it is theirs."""
    growth, gain_bytes, library = leak.growth, finding._gained_bytes, finding.library
    is_lost = finding.kind == "native-held" and len(leak.main.lost_counts)
    if not (library and is_lost and was_freed(growth, exit_record, gain_bytes, gain_bytes)):
        return finding
    snapshot, held = growth.snapshot, f"{short_name(finding.types[0])} objects"
    finding = replace(finding, details=[*_AT_SHUTDOWN[True], *finding.details])
    owners = owners_on_lines(growth.tree, stacks := [making_stack(growth, leak.main.entries)])
    if owners and stores_into(snapshot, users_names_on(snapshot, stacks), owners):
        cleared: dict[str, Any] = {"library": None, "_for_authors": None, **library_site_fields(())}
        return replace(finding, **_of_owners(growth, owners, None, None, held), **cleared)
    check = f"No Python object refers to them. {_check_other_lines(growth)}"
    advice = f"{check} If not, {library.name} keeps them of its own accord. {ask_authors(library)}"
    return replace(finding, title=f"{library} keeps ever more {held}", advice=advice)


def _check_other_lines(growth: Growth) -> str:
    """One line may store what another makes, so name the compiled objects that the user's code adds to anywhere."""
    snapshot = growth.snapshot
    stores = [obj for obj in possible_owners(growth.tree) if stores_into(snapshot, snapshot.about.code_names, [obj])]
    where = _paths(growth, stores) if stores else "a compiled object that it keeps"
    return f"First check whether your code adds them to {where}."


def _details(gained: UnattributedGrowth, growth: Growth, runtime: Runtime) -> list[str]:
    heaps = growth.heaps
    source = "malloc has handed it out" if gained.is_malloc else "The process has taken it from the system"
    details = _AT_SHUTDOWN[gained.was_freed] or [f"{source}, and it has not been given back."]
    if gained.is_floor:
        details = ["The memory of that line swings widely. The figures are of the least that it had in each interval."]
    details = [*details, *library_detail(gained.sites), *gained.untouched_detail(gained.series)]
    if (resident := metric(heaps, "resident_bytes")) is not None:
        process, tracked = size(resident[-1] - resident[0], True), size(heaps[-1].bytes - heaps[0].bytes, True)
        details.append(f"From the first snapshot to the last: the process {process}, all that is tracked {tracked}.")
    if fills_old_mappings(heaps, runtime):
        details.append("It fills address space that was reserved earlier. If that is one buffer, it stops when full.")
    return details


def _as_cache(growth: Growth, gained: UnattributedGrowth) -> str | None:
    """Return the doubt, if the library that allocated the memory caches at least that much by default."""
    library = shared_library_of(gained.sites[0].stack) if gained.sites else ""
    for name, owner, cache_bytes, doubt in _CACHES:
        if name in library:
            is_owner = np.array([info.is_a(owner) for info in growth.types])[growth.by_type.keys]
            count = min(growth.by_type.count_before[is_owner].sum(), _MOST_BUSY)
            if gained.series[-1] <= cache_bytes * count:
                return doubt
    return None


def _fault_fields(gained: UnattributedGrowth, growth: Growth, runtime: Runtime) -> dict[str, Any]:
    """Return the title, the advice and any library at fault, as far as the lines tell them."""
    if not gained.sites:
        if not (owners := possible_owners(growth.tree)):
            return {}
        paths = _paths(growth, owners, _MOST_NAMED_WITHOUT_A_LINE)
        which = "one of those" if len(owners) > 1 else "that"
        unseen = f"A snapshot cannot see inside {paths}, so check first whether {which} grows."
        return {"advice": f"{unseen} {runtime.native_advice}"}
    tree, stack, stacks = growth.tree, gained.sites[0].stack, [total.stack for total in gained.sites]
    extension, owners = extension_behind(tree, list(stack)), owners_on_lines(tree, stacks)
    call = call_of_method(tree.snapshot, names := users_names_on(tree.snapshot, stacks), owners)
    call = call if call and is_never_undone(tree.snapshot, call) else None
    # A library's own cache inside the object is freed with it too, so that alone does not clear the library.
    is_stored = owners and gained.was_freed and (not extension or stores_into(tree.snapshot, names, owners))
    # A container's entries go along with it, so if their memory has outlived it, they are not the cause.
    if is_stored or (call and not (call.is_of_containers and gained.was_freed is False)):
        return _of_owners(growth, owners, call, extension)
    if call := registered_by(tree, [list(stack)]):
        title = f"What {call.name} makes is never removed"
        return {"title": title, "advice": f"That line calls {call.name}. {call_it(call)}"}
    on_first_line = users_names_on(tree.snapshot, stacks[:1])
    call = None if gained.was_freed else releasing_call(tree, on_first_line) or destroying_call(tree, names)
    if call and is_never_undone(tree.snapshot, call):
        library = extension.library if extension else "that library"
        otherwise = f" If its manual does not ask for that, the leak may be in {library}."
        title = f"What {call.name} makes is never freed"
        return {"title": title, "advice": f"Your code calls {call.name} there. {call_it(call)}{otherwise}"}
    if extension:
        return _of_extension(gained, growth, owners, extension, call)
    advice = (
        "That line calls native code, which keeps what it allocates there. Find the matching free, close or "
        "release, or else what that code is asked to store, such as the rows of a database in memory."
    )
    if any(map(is_bridge, stack)) or not shared_library_of(stack):
        advice += " With ctypes, a restype of c_char_p drops the pointer: take a c_void_p, and free it."
    return {"advice": advice}


def _paths(growth: Growth, owners: list[int], most: int = _MOST_NAMED) -> str:
    paths = dict.fromkeys(str(object_path(growth.tree, obj)) for obj in owners)
    return " or ".join([*paths][:most]) + " or another like them" * (len(paths) > most)


def _of_owners(
    growth: Growth, owners: list[int], call: Call | None, extension: Extension | None, held: str = "native memory"
) -> dict[str, Any]:
    snapshot = growth.snapshot
    called = [obj for obj in owners if call and call_of_method(snapshot, [call.function], [obj])]
    owners = called or owners
    # A wrapper stands for the handle within it.
    owners = [obj for obj in owners if set(growth.tree.objects.lineage(obj)[:-1]).isdisjoint(owners)]
    names = [*dict.fromkeys(short_name(snapshot.types[snapshot.type_of[obj]].name) for obj in owners)]
    sentences = [f"The likeliest owner is {_paths(growth, owners)}."]
    if call:
        sentences.append(f"That line adds to it with {call.name}. {call_it(call)}")
    else:
        sentences.append("Remove what you add to it, or else close or drop it from time to time and make a new one.")
    if extension:
        sentences.append(f"If it should not be keeping anything, the leak may be in {extension.library}.")
    title = f"{f'Your {names[0]}' if len(names) == 1 else 'An object of yours'} holds ever more {held}"
    return {"title": title, "advice": " ".join(sentences)}


def _of_extension(
    gained: UnattributedGrowth, growth: Growth, owners: list[int], found: Extension, making: Call | None
) -> dict[str, Any]:
    stack, library = gained.sites[0].stack, found.library
    check = "If that line makes something that has a close or a free, check that you call it. "
    if gained.was_freed and owners:
        check = (
            f"The likeliest owner is {_paths(growth, owners)}. If that line gives it something to keep, remove that "
            "again. Otherwise, making a new one from time to time will free the memory."
        )
    elif gained.was_freed:
        check = f"Something keeps what those calls make. {_check_other_lines(growth)}"
    elif making:
        check = f"First check that your code calls {making.undo} for each result of {making.name}, also after an error."
    elif owners and gained.was_freed is None:
        check += f"If it adds to {_paths(growth, owners)}, that is where the memory goes."
    else:
        check += "If it loads or stores something, check that you remove it again."
    if any(frame.function.endswith("._conv_forward") for frame in stack) and "torch_cpu" in shared_library_of(stack):
        check = _PREPARED_CONVOLUTIONS
    fault = "keeps ever more native memory" if gained.was_freed else "allocates native memory that is never freed"
    ask = ask_authors(library)
    if gained.fit.state != "growing" and len(growth.heaps) > 2:
        fault, ask = "has allocated more native memory, which may not go on", f"If a longer run confirms it: {ask}"
    own = [frame for frame in stack if frame.line and author_of_frame(growth.snapshot, frame) == library]
    return {
        "title": f"{library} {fault}",
        "advice": f"The likeliest cause is in {library.name}: {found.reason}. {check} {ask}",
        **blame_fields(growth.snapshot.about, library, stack, None, ()),
        **library_site_fields(own[:1]),
    }
