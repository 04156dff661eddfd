"""Writes a leak, or a growth that is exempt, as a finding."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any

import numpy as np

from snapdiff.analysis.detect.bounds import have_rising_limits, outgrown_memory
from snapdiff.analysis.detect.exemptions.exemption import Exemption
from snapdiff.analysis.detect.leaks import Leak
from snapdiff.analysis.explain.advice import entries_to_remove, wording
from snapdiff.analysis.explain.certainty import doubts_about, fit_of, is_one_late_object
from snapdiff.analysis.explain.definitions import users_definitions
from snapdiff.analysis.explain.diagnosis import Diagnosis
from snapdiff.analysis.explain.doubts import doubt_of
from snapdiff.analysis.explain.evidence import Evidence, Growing
from snapdiff.analysis.explain.extensions import is_bridge
from snapdiff.analysis.explain.holders import (
    MOST_OTHER_HOLDERS,
    first_found,
    holders_of,
    other_referrers,
    unlisted_holders,
)
from snapdiff.analysis.explain.ownership import Ownership, ownership_of
from snapdiff.analysis.explain.recognisers import diagnose, runtime_of
from snapdiff.analysis.explain.retention_graph import referrer_graph
from snapdiff.analysis.explain.samples import sample_fields
from snapdiff.analysis.explain.sites import Sites, making_sites, storing_sites
from snapdiff.analysis.trend.snapshots import per_interval
from snapdiff.model.arrays import NONE, Ints
from snapdiff.model.paths import HolderPath
from snapdiff.model.report import Finding, ForAuthors, Sample
from snapdiff.model.snapshot import SnapshotInfo
from snapdiff.model.stacks import shared_library_of, site_key, site_of, site_text
from snapdiff.model.timeline import TrendFit
from snapdiff.model.units import short_name, size
from snapdiff.storage.schema import Frame, Library, Origin, Ref, SiteTotal, Trait

_SAMPLED_OBJECTS = 200
_LONGEST_SAMPLED_PATH = 200
_RUNTIMES = {"cpython": "CPython", "v8": "Node", "unity": "Unity", "bun": "Bun"}
_LARGEST_INT = 2**63 - 1
_MINOR_SHARE = 0.02
_CODE = ("function", "Function", "frame")
_PLAIN_KINDS = ("container", "cache", "clones", "tensors")
_SITE_BY_SIZE = (
    "A site is the first line of a function: one that is kept, or whose sampled memory grew by about as much."
)


def finding_id(*parts: str) -> str:
    """Return a short, stable id. Line numbers and sizes stay out of it, so that it holds across runs and edits."""
    return hashlib.sha256("\0".join(parts).encode(errors="backslashreplace")).hexdigest()[:12]


def trend_fields(fit: TrendFit, details: Sequence[str] = ()) -> dict[str, Any]:
    """Return the `trend` and the `details` of a `Finding` that has no objects, with any doubt among the details."""
    is_in_doubt = fit.state == "undecided" and fit.shape != "two-readings"
    return {"trend": fit.trend, "details": [*details, *[doubt_of(fit)] * is_in_doubt]}


def library_site_fields(frames: Sequence[Frame]) -> dict[str, Any]:
    return {"library_sites": list(map(site_text, frames)), "_library_sites": tuple(frames)}


def site_fields(sites: Sequence[Frame], stack: Sequence[Frame]) -> dict[str, Any]:
    """Return the fields of a `Finding` that say where its objects were allocated, as frames and as text."""
    return {
        "sites": list(map(site_text, sites)),
        "stack": list(map(site_text, stack)),
        "_sites": tuple(map(site_key, sites)),
        "_stack": tuple(map(site_key, stack)),
    }


def library_detail(sites: Sequence[SiteTotal]) -> list[str]:
    """Return the sentence that names the shared library behind the first site, if one is known."""
    if not sites or not (library := shared_library_of(sites[0].stack)) or is_bridge(sites[0].stack[0]):
        return []
    return [f"The native memory is allocated by {library}."]


def blame_fields(
    about: SnapshotInfo, library: Library, stack: Sequence[Frame], holder: HolderPath | None, reasons: Sequence[str]
) -> dict[str, Any]:
    """Return the fields of a `Finding` that name a library, and that its authors need."""
    theirs = tuple(takewhile(lambda frame: frame.origin != Origin.USER, stack))
    runtime = f"{_RUNTIMES.get(about.runtime, about.runtime)} {about.runtime_version}".strip()
    return {
        "library": library,
        "_for_authors": ForAuthors(runtime, str(holder) if holder else None, tuple(reasons), theirs),
    }


def bounded_finding(leak: Leak, exemption: Exemption) -> Finding:
    """Return the finding for a growth that is no leak."""
    evidence = Evidence(leak)
    bound_bytes, used_bytes = (
        size_bytes and round(size_bytes * (1 + exemption.native_share))
        for size_bytes in (exemption.bound_bytes, int(leak.bytes[-1]))
    )
    runtime = runtime_of(evidence.snapshot.about)
    gpu_share = leak.main.share_on_gpu / (1 + exemption.native_share) if bound_bytes else 0
    full = "" if bound_bytes is None else f", about {size(bound_bytes)}{' on the GPU' * (gpu_share > 0.5)}"
    waste = next(filter(None, (recognise(evidence) for recognise in runtime.wastes)), None) if bound_bytes else None
    advice = " ".join([*waste.details, waste.reason, waste.advice]) if waste else exemption.advice
    diagnosis = runtime.known_holder(evidence.holder) or Diagnosis(
        exemption.kind, f"{evidence.lead.name} {exemption.title}{full}", advice
    )
    return Finding(
        **_common_fields(evidence, diagnosis, evidence.holder, making_sites(evidence)),
        trend=fit_of(leak).trend,
        bound_bytes=bound_bytes,
        _used_bytes=used_bytes,
        _gpu_share=gpu_share,
        _is_wasteful=waste is not None,
    )


def leak_finding(leak: Leak, native_bytes: Ints | None, native_sites: Sequence[SiteTotal], with_graph: bool) -> Finding:
    """Return the finding for a leak. `native_bytes` is the series of native memory attributed to its objects."""
    evidence = Evidence(leak)
    diagnoses = diagnose(evidence)
    diagnosis = diagnoses[0]._replace(
        is_running=any(one.is_running for one in diagnoses), is_users=any(one.is_users for one in diagnoses)
    )
    others = other_referrers(leak, diagnosis.is_running)
    holder, *other_holders = [diagnosis.holder] if diagnosis.holder else holders_of(evidence, others)
    other_holders, unlisted = other_holders[:MOST_OTHER_HOLDERS], other_holders[MOST_OTHER_HOLDERS:]
    sites, ownership = making_sites(evidence), ownership_of(evidence, diagnosis)
    if native_bytes is not None and native_sites and not sites.frames:  # as for autograd nodes, which C++ allocates
        sites = Sites([site_of(total.stack) for total in native_sites], list(native_sites[0].stack))

    fields, fit = _common_fields(evidence, diagnosis, holder, sites), fit_of(leak)
    if is_one_late_object(leak, fit, fields["count_per_interval"]):  # which is too little to blame a library
        fields |= _fault_fields(evidence, diagnoses, Ownership(ownership.owner, call=ownership.call))
        fields["title"] = f"One more {short_name(fields['types'][0])} is alive than before, and may only be in use"
        fields["advice"] = f"Nothing to fix if the program was working on it just then. Otherwise: {fields['advice']}"
    else:
        fields |= _fault_fields(evidence, diagnoses, ownership)
    in_step = sorted(
        {path.last_name for path in other_holders if not path.is_private} - {holder.last_name, evidence.holder_name}
    )
    if (
        in_step
        and len(leak.parts) > 1
        and diagnosis.kind in _PLAIN_KINDS
        and ownership.is_users_container
        and not evidence.seems_limited
    ):
        fields["advice"] += f" Do the same for {' and '.join(in_step[:2])}."
    if diagnoses[0].is_running and not ownership.library and not any(one.edits_holder for one in diagnoses):
        fields["advice"] += entries_to_remove([holder, *other_holders], evidence.snapshot.about.code_names)
    details = [*(detail for one in diagnoses for detail in one.details), *fields.pop("details")]
    details += unlisted_holders(unlisted) if fields["holder"] else []
    bound = evidence.bound and (evidence.bound[0], round(evidence.bound[1] * (1 + leak.share_beside(native_bytes))))
    details += _details(evidence, bound)
    estimate = 0
    if native_bytes is not None:
        estimate = round(per_interval(native_bytes))
        fields["bytes_per_interval"] += estimate
        fields["bytes_by_snapshot"] = (leak.bytes + native_bytes).tolist()
        if estimate >= _MINOR_SHARE * fields["bytes_per_interval"]:
            owned = "per interval of this is an estimate: native memory that these objects seem to own."
            details += [f"{size(estimate)} {owned}", *library_detail(native_sites)]
    if any(part.lost_counts.max(initial=0) > 1 for part in leak.parts):
        estimate += round(per_interval(leak.growth.series(leak.growth.bytes, _lost_nodes(leak))))
        details.append("The figures for objects that nothing refers to are estimates, from a sample of allocations.")
    if evidence.counts_only_survivors:
        estimate = fields["bytes_per_interval"]
    has_graph = with_graph and evidence.snapshot.about.has_graph
    entries = np.concatenate([part.entries for part in leak.parts])
    graph = referrer_graph(evidence.tree, leak.growth.node_of, entries, leak.objects, others) if has_graph else None
    if graph is not None and not diagnosis.is_held:
        for *_, edge in graph.edges(data=True):
            edge["cut"] = False
    if share := evidence.share_beyond_limit:
        fields["count_per_interval"] = round(share * fields["count_per_interval"], 1)
        fields["bytes_per_interval"] = estimate = round(share * fields["bytes_per_interval"])
        fields["bytes_by_snapshot"] = [round(share * size_bytes) for size_bytes in fields["bytes_by_snapshot"]]
    if not leak.is_sure:
        details += doubts_about(evidence, fit)
    return Finding(
        **fields,
        trend="unknown" if not leak.is_sure else "accelerating" if fit.trend == "accelerating" else "linear",
        other_holders=list(map(str, other_holders)) if fields["holder"] else [],
        details=details,
        estimated_bytes_per_interval=estimate,
        identical_share=evidence.identical_share,
        bound_bytes=bound[1] if bound else None,
        graph=graph,
        _first_found=tuple(map(str, first_found(leak, others))) if fields["holder"] else (),
        _is_rebuilt=leak.main.is_rebuilt,
        _gpu_share=_gpu_share(evidence, fields["bytes_by_snapshot"]),
        _heap_share=_heap_share(evidence),
        **sample_fields(evidence.tree, leak.main.containers),
    )


def apart_from(leaks: Sequence[Finding], bounded: Sequence[Finding]) -> list[Finding]:
    """Return the harmless growth that is not in the container of a leak, where it would seem to be both."""
    holders = [leak._holder.container for leak in leaks if leak._holder]
    others = {path.removesuffix("[*]").removesuffix(".keys()") for leak in leaks for path in leak.other_holders}
    apart = (one for one in bounded if not (one._holder and any(map(one._holder.is_within, holders))))
    return [one for one in apart if one.holder not in others]


def with_likely_sites(finding: Finding, leak: Leak, totals: Sequence[SiteTotal]) -> Finding:
    """Give a finding without sites those of `totals`, and the lines that define its classes and functions.

    A callback is made where it is defined, which is most often where it is registered too.
    """
    if finding.sites:
        return finding
    sampled, defined = [site_of(total.stack) for total in totals], users_definitions(leak)[:2]
    ranked = [*defined[:1], *sampled] if finding.kind in ("listeners", "timers") else [*sampled, *defined]
    sites = list(dict.fromkeys(map(site_key, ranked)))[:3]
    fields = site_fields(sites, totals[0].stack if totals and ranked[0] == sampled[0] else ())
    return replace(finding, **fields, details=[*finding.details, *[_SITE_BY_SIZE] * bool(totals)])


def _lost_nodes(leak: Leak) -> Ints:
    return np.concatenate([part.nodes for part in leak.parts if len(part.lost_counts)])


def _fault_fields(evidence: Evidence, diagnoses: list[Diagnosis], ownership: Ownership) -> dict[str, Any]:
    """Return the fields that say whose leak it is, which line stores the objects, and what to do."""
    starters = None if ownership.library else diagnoses[0].stored_at  # a library's authors need their own line
    stored = storing_sites(evidence) if starters is None else starters
    title, advice, reasons = wording(evidence, diagnoses, ownership)
    fields = {"title": title, "advice": advice, "stored_at": list(map(site_text, stored)), "_stored_at": tuple(stored)}
    if ownership.library is None:
        return fields
    holder = None if ownership.reason else ownership.place.without_keys()
    # What goes to the library's authors must not name the user's variables, nor any key.
    private = set(evidence.holder.names).difference(ownership.place.names)
    reasons = tuple(text for text in reasons if private.isdisjoint(re.findall(r"\w+", text)) and '["' not in text)
    stack = evidence.storing_stack or evidence.making_stack
    blame = blame_fields(evidence.snapshot.about, ownership.library, stack, holder, reasons)
    return fields | blame | library_site_fields(ownership.frames[:3])


def _common_fields(evidence: Evidence, diagnosis: Diagnosis, holder: HolderPath, sites: Sites) -> dict[str, Any]:
    leak, lead = evidence.leak, diagnosis.lead or evidence.lead
    others = sorted(
        (found for found in evidence.types if found is not lead),
        key=lambda found: (found.info.traits & Trait.PLUMBING != 0 or found.share < 0.1, -found.bytes_delta),
    )
    leading = _leading_objects(leak, lead)
    is_held = diagnosis.is_held and evidence.snapshot.about.has_graph
    return {
        "id": finding_id(str(holder), lead.info.name),
        "kind": diagnosis.kind,
        "title": diagnosis.title,
        "advice": diagnosis.advice,
        "types": list(dict.fromkeys(found.info.name for found in (lead, *others)))[:3],
        "names": evidence.names_of(leading) or evidence.names_of(_named_things(leak)),
        **site_fields(list(dict.fromkeys(filter(None, (diagnosis.site, *sites.frames))))[:3], sites.stack),
        "holder": str(holder) if is_held else None,
        "_holder": holder if is_held else None,
        "details": [sites.caveat] if sites.caveat else [],
        "count_per_interval": _count_per_interval(leak, lead, leading),
        "bytes_per_interval": round(per_interval(leak.bytes)),
        "bytes_by_snapshot": leak.bytes.tolist(),
        "_sample": _sample(leak, leading),
    }


def _named_things(leak: Leak) -> Ints:
    """Return the objects whose names may say what leaks. The functions and frames deep inside the entries do not."""
    snapshot, objects = leak.growth.snapshot, leak.objects[-100_000:]
    is_code = np.array([info.name in _CODE or info.is_a("type") for info in snapshot.types], np.bool_)
    return np.union1d(objects[~is_code[snapshot.type_of[objects]]], leak.main.entries[-100_000:])


def _leading_objects(leak: Leak, lead: Growing) -> Ints:
    """Return the objects of the leading type, without those that others of that type hold as their parts."""
    growth = leak.growth
    groups = leak.by_type
    growing = groups.nodes[(groups.keys == _type_number(leak, lead)) & (groups.count_delta > 0)]
    leading = lead.objects[np.isin(growth.node_of[lead.objects], growth.nodes.topmost(growing))]
    return leading if len(leading) else lead.objects


def _type_number(leak: Leak, lead: Growing) -> int:
    return int(leak.growth.type_numbers[leak.growth.snapshot.type_of[lead.objects[0]]])


def _count_per_interval(leak: Leak, lead: Growing, leading: Ints) -> float:
    growth, groups = leak.growth, leak.by_type
    nodes = np.unique(growth.node_of[leading])
    gained = int(groups.count_delta[np.isin(groups.nodes, nodes) & (groups.keys == _type_number(leak, lead))].sum())
    series = growth.series(growth.counts, nodes)
    # A node holds several types, so its series gives the shape and the type's own gain gives the scale.
    rate = per_interval(series) * (gained / (series[-1] - series[0]) if series[-1] != series[0] else 1)
    main = leak.main
    if lead.info.traits & Trait.PLUMBING and main.entry_flags & Ref.ITEM and np.isin(nodes, main.tops).all():
        rate *= len(main.containers) / len(main.entries)  # the rest are parts of the entries, of the same plain type
    rounded = round(float(rate), 2)
    return int(rounded) if rounded.is_integer() else rounded


def _gpu_bytes(evidence: Evidence) -> int:
    return sum(found.bytes_delta for found in evidence.types if found.info.space == "gpu")


def _gpu_share(evidence: Evidence, series: list[int]) -> float:
    """Return the share of a leak's growth that is on a GPU, and so no part of the process's own memory."""
    if evidence.snapshot.about.gpu_in_process:
        return 0
    return float(np.clip(_gpu_bytes(evidence) / max(series[-1] - series[0], 1), 0, 1))


def _heap_share(evidence: Evidence) -> float:
    """Return the share of a leak's growth that counts towards the heap's limit. A Buffer's data does not."""
    gains = [(max(found.bytes_delta, 0), found.info.space) for found in evidence.types]
    return sum(gain for gain, space in gains if space == "heap") / max(sum(gain for gain, _ in gains), 1)


def _details(evidence: Evidence, bound: tuple[int, int] | None) -> list[str]:
    details = []
    if (evidence.identical_share or 0) >= 0.1:
        details.append(f"{evidence.identical_share:.0%} of the {evidence.lead.name} objects are identical copies.")
    elif (evidence.identical_buffer_share or 0) >= 0.1:
        details.append(f"{evidence.identical_buffer_share:.0%} of the data in their buffers is identical copies.")
    if (gpu_bytes := _gpu_bytes(evidence)) and any(found.info.space != "gpu" for found in evidence.types):
        details.append(f"{size(gpu_bytes / (len(evidence.leak.bytes) - 1))} per interval of this is GPU memory.")
    if bound and bound[0] >= _LARGEST_INT:
        details.append("Its limit is set to the largest integer, which is no limit. Give it a real one.")
    elif bound:
        room = "the GPU has room for" if outgrown_memory(evidence.leak.main, bound[1]) == "GPU" else "the machine has"
        details.append(f"Its limit of {bound[0]:,} entries would take {size(bound[1])}, more than {room}. Lower it.")
    elif have_rising_limits(evidence.leak.growth, evidence.containers).any():
        details.append(f"{evidence.holder_name} seems to have a limit, but the entries that it allows get more.")
    return details


def _sample(leak: Leak, leading: Ints) -> Sample:
    """Return the ids of some leaked objects and of their holders, by which `inspect` finds them again."""
    snapshot, tree = leak.growth.snapshot, leak.growth.tree
    chosen = leading[:_SAMPLED_OBJECTS]
    holders: set[int] = set()
    frontier = chosen
    for _ in range(_LONGEST_SAMPLED_PATH):
        frontier = np.unique(tree.objects.parents[frontier])
        frontier = frontier[frontier != NONE]
        holders.update(snapshot.ids[frontier].tolist())
    objects = tuple((int(snapshot.ids[obj]), snapshot.types[snapshot.type_of[obj]].name) for obj in chosen)
    return Sample(snapshot.about.process, objects, tuple(sorted(holders)))
