"""Writes a leak, or a growth that is exempt, as a finding."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import networkx as nx
import numpy as np

from snapdiff.analysis.detect.blame import Suspect
from snapdiff.analysis.detect.exemptions.exemption import Exemption
from snapdiff.analysis.detect.leaks import Leak, part_holder
from snapdiff.analysis.detect.referrers import Referrers, referrers_of
from snapdiff.analysis.explain.diagnosis import Diagnosis
from snapdiff.analysis.explain.doubts import doubt_of
from snapdiff.analysis.explain.evidence import Evidence, Growing
from snapdiff.analysis.explain.recognisers import diagnose, runtime_of
from snapdiff.analysis.explain.retention_graph import referrer_graph
from snapdiff.analysis.trend.rule import worst
from snapdiff.analysis.trend.snapshots import Thresholds, per_interval
from snapdiff.model.arrays import NONE, Ints, commonest
from snapdiff.model.paths import HolderPath
from snapdiff.model.report import Finding, Sample
from snapdiff.model.stacks import site_key, site_of, site_text
from snapdiff.model.timeline import TrendFit
from snapdiff.model.units import size
from snapdiff.storage.schema import Frame, Ref, Root, SiteTotal, Trait

_SAMPLED_OBJECTS = 200
_LONGEST_SAMPLED_PATH = 200
_MOST_OTHER_HOLDERS = 5
_MINOR_SITE_SHARE = 0.02
_PLAIN_KINDS = ("container", "cache", "clones", "tensors")
_NOT_SAMPLED = "None of them is among the sampled allocations. snapdiff run --sites always records every one."
_SITE_BY_SIZE = "The site is the first line of a function whose sampled memory grew by about as much."
_SITE_OF_HOLDER = "These objects have no allocation stack, so the site is that of their nearest holder."


def finding_id(*parts: str) -> str:
    """Return a short, stable id. Line numbers and sizes stay out of it, so that it holds across runs and edits."""
    return hashlib.sha256("\0".join(parts).encode(errors="backslashreplace")).hexdigest()[:12]


def trend_fields(fit: TrendFit, details: Sequence[str] = ()) -> dict[str, Any]:
    """Return the `trend` and the `details` of a `Finding` that has no objects, with any doubt among the details."""
    is_in_doubt = fit.state == "undecided" and fit.shape != "two-readings"
    return {"trend": fit.trend, "details": [*details, *[doubt_of(fit)] * is_in_doubt]}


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
    innermost = sites[0].stack[0] if sites else None
    return [f"The native memory is allocated by {innermost.file}."] if innermost and not innermost.line else []


def bounded_finding(leak: Leak, exemption: Exemption) -> Finding:
    """Return the finding for a growth that is no leak."""
    evidence = Evidence(leak)
    diagnosis = runtime_of(evidence.snapshot.about).known_holder(evidence.holder) or Diagnosis(
        exemption.kind, f"{evidence.lead.name} {exemption.title}", exemption.advice
    )
    fields = _common_fields(evidence, diagnosis, evidence.holder)
    return Finding(**fields, trend=_fit_of(leak).trend, bound_bytes=exemption.bound_bytes)


def leak_finding(leak: Leak, native_bytes: Ints | None, native_sites: Sequence[SiteTotal] = ()) -> Finding:
    """Return the finding for a leak. `native_bytes` is the series of native memory attributed to its objects."""
    evidence = Evidence(leak)
    diagnosis = diagnose(evidence)
    others = [*leak.referrers, *_other_ways_to_container(leak)]
    if diagnosis.is_running:
        others = [other for other in others if leak.growth.kinds[other.source_node] != Root.NATIVE]
    holders = [
        evidence.holder,
        part_holder(leak, 0),
        *(other.path(evidence.tree) for other in others[:_MOST_OTHER_HOLDERS]),
        *(part_holder(leak, number) for number in range(1, len(leak.parts)) if _is_holder(leak.parts[number])),
    ]
    usual = leak.growth.first_path(int(leak.growth.node_of[leak.main.example]))
    holder, *other_holders = _distinct(
        [usual, *holders] if usual in holders and not evidence.is_held_elsewhere else holders
    )

    fields = _common_fields(evidence, diagnosis, holder)
    in_step = sorted({path.last_name for path in other_holders} - {holder.last_name, evidence.holder_name})
    if in_step and len(leak.parts) > 1 and diagnosis.kind in _PLAIN_KINDS:
        fields["advice"] += f" Do the same for {' and '.join(in_step[:2])}."
    details = [*diagnosis.details, *fields.pop("details"), *_details(evidence)]
    estimate = 0
    if native_bytes is not None:
        estimate = round(per_interval(native_bytes))
        fields["bytes_per_interval"] += estimate
        fields["bytes_by_snapshot"] = (leak.bytes + native_bytes).tolist()
        if estimate >= _MINOR_SITE_SHARE * fields["bytes_per_interval"]:
            owned = "per interval of this is an estimate: native memory that these objects seem to own."
            details += [f"{size(estimate)} {owned}", *library_detail(native_sites)]
        if native_sites and not fields["sites"]:  # as for autograd nodes, which only C++ allocates
            fields |= site_fields([site_of(total.stack) for total in native_sites], native_sites[0].stack)
            details = [detail for detail in details if detail != _NOT_SAMPLED]
    if any(part.lost_counts.max(initial=0) > 1 for part in leak.parts):
        estimate += round(per_interval(leak.growth.series(leak.growth.bytes, _lost_nodes(leak))))
        details.append("The figures for objects that nothing refers to are estimates, from a sample of allocations.")
    bound, has_graph = evidence.bound, evidence.snapshot.about.has_graph
    entries = np.concatenate([part.entries for part in leak.parts])
    graph = referrer_graph(evidence.tree, leak.growth.node_of, entries, leak.objects, others) if has_graph else None
    if graph is not None and not diagnosis.is_held:
        nx.set_edge_attributes(graph, False, "cut")
    fit = _fit_of(leak)
    if not leak.is_sure and len(leak.bytes) > 2:
        details.append(doubt_of(fit))
    return Finding(
        **fields,
        trend="unknown" if not leak.is_sure else "accelerating" if fit.trend == "accelerating" else "linear",
        other_holders=list(map(str, other_holders[:_MOST_OTHER_HOLDERS])) if fields["holder"] else [],
        details=details,
        estimated_bytes_per_interval=estimate,
        identical_share=evidence.identical_share,
        bound_bytes=bound[1] if bound else None,
        graph=graph,
    )


def with_likely_sites(finding: Finding, totals: Sequence[SiteTotal]) -> Finding:
    """Return the finding with these sites, if it has none of its own."""
    if finding.sites or not totals:
        return finding
    fields = site_fields([site_of(total.stack) for total in totals], totals[0].stack)
    return replace(finding, **fields, details=[*finding.details, _SITE_BY_SIZE])


def _lost_nodes(leak: Leak) -> Ints:
    return np.concatenate([part.nodes for part in leak.parts if len(part.lost_counts)])


def _fit_of(leak: Leak) -> TrendFit:
    """Return the more alarming of the fits of a leak's bytes and of its entries."""
    trends, usual = leak.growth.trends, Thresholds()
    return worst(trends.fit(leak.bytes, usual.bytes), trends.fit(leak.main.top_series, usual.objects))


def _is_holder(part: Suspect) -> bool:
    """Whether a part of a leak keeps its objects alive. Bookkeeping that only grows along with it does not."""
    snapshot = part.growth.snapshot
    is_weak = snapshot.types_with(Trait.WEAK)[snapshot.type_of[part.example]] or part.entry_flags & Ref.LAST_RESORT
    return not is_weak and part.kind != Root.NATIVE


def _distinct(paths: list[HolderPath]) -> list[HolderPath]:
    """Drop the paths that only lead further into a container that an earlier path names."""
    kept: list[HolderPath] = []
    for path in paths:
        if not any(map(path.is_within, kept)):
            kept.append(path)
    return kept


def _other_ways_to_container(leak: Leak) -> list[Referrers]:
    """Return the other references to the leak's container, extended to its entries."""
    main, growth = leak.main, leak.growth
    containers = np.unique(main.containers)
    if len(containers) != 1 or not (main.grows_in_size or main.entry_flags & Ref.ITEM):
        return []
    if not growth.tree.is_step(containers).all():
        return []
    group_of = np.full(len(growth.snapshot), NONE, np.int8)
    group_of[containers] = 0
    found = referrers_of(growth.tree, growth.node_of, group_of)
    then = () if main.grows_in_size else (int(growth.tree.claimed_as[main.example]),)
    return [other._replace(then=then) for other in found if other.holds and other.source_node not in leak.nodes]


def _common_fields(evidence: Evidence, diagnosis: Diagnosis, holder: HolderPath) -> dict[str, Any]:
    leak, lead = evidence.leak, diagnosis.lead or evidence.lead
    others = sorted(
        (found for found in evidence.types if found is not lead),
        key=lambda found: (found.info.traits & Trait.PLUMBING != 0 or found.share < 0.1, -found.bytes_delta),
    )
    leading = _leading_objects(leak, lead)
    sites, stack, details = _sites(evidence)
    is_held = diagnosis.is_held and evidence.snapshot.about.has_graph
    return {
        "id": finding_id(str(holder), lead.info.name),
        "kind": diagnosis.kind,
        "title": diagnosis.title,
        "advice": diagnosis.advice,
        "types": list(dict.fromkeys(found.info.name for found in (lead, *others)))[:3],
        "names": evidence.names_of(leading) or evidence.names_of(leak.objects[-100_000:]),
        **site_fields(list(dict.fromkeys(filter(None, (diagnosis.site, *sites))))[:3], stack),
        "holder": str(holder) if is_held else None,
        "_holder": holder if is_held else None,
        "details": details,
        "count_per_interval": _count_per_interval(leak, lead, leading),
        "bytes_per_interval": round(per_interval(leak.bytes)),
        "bytes_by_snapshot": leak.bytes.tolist(),
        "_sample": _sample(leak, leading),
    }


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
    rounded = round(float(rate), 2)
    return int(rounded) if rounded.is_integer() else rounded


def _sites(evidence: Evidence) -> tuple[list[Frame], list[Frame], list[str]]:
    """Return the lines that made most of the growth, the commonest stack of the first, and any caveat."""
    leak, snapshot, change = evidence.leak, evidence.snapshot, evidence.leak.growth.by_site
    if change is None:
        return [], [], []
    inside = change.where(np.isin(change.nodes, leak.nodes))
    totals = inside.totals_by(inside.keys)
    ranked = sorted(
        ((-int(delta), leak.growth.sites[key]) for key, delta in zip(totals.keys, totals.bytes_delta, strict=True)),
        key=lambda entry: (entry[0], site_text(entry[1])),
    )
    sites = [site for delta, site in ranked[:3] if delta < 0 and delta <= _MINOR_SITE_SHARE * ranked[0][0]]
    is_sampled = leak.growth.has_sampled_sites
    if not sites:
        return [], [], [_NOT_SAMPLED if is_sampled else "No allocation stack was recorded for these objects."]
    if snapshot.stack_of is None:
        return sites, [], []
    is_first_site = np.array([*(site_key(frame) == sites[0] for frame in snapshot.stacks.frames), False])
    stacks = snapshot.stack_of[leak.objects]
    stacks = stacks[is_first_site[snapshot.stacks.sites[stacks]]]
    if not len(stacks):
        return sites, [], [] if is_sampled else [_SITE_OF_HOLDER]
    return sites, snapshot.stacks[commonest(stacks)], []


def _details(evidence: Evidence) -> list[str]:
    details = []
    if (evidence.identical_share or 0) >= 0.1:
        details.append(f"{evidence.identical_share:.0%} of the {evidence.lead.name} objects are identical copies.")
    elif (evidence.identical_buffer_share or 0) >= 0.1:
        details.append(f"{evidence.identical_buffer_share:.0%} of the data in their buffers is identical copies.")
    gpu_bytes = sum(found.bytes_delta for found in evidence.types if found.info.space == "gpu")
    if gpu_bytes and any(found.info.space != "gpu" for found in evidence.types):
        details.append(f"{size(gpu_bytes / (len(evidence.leak.bytes) - 1))} per interval of this is GPU memory.")
    if bound := evidence.bound:
        details.append(
            f"Its limit of {bound[0]:,} entries would take {size(bound[1])}, more than the machine has. Lower it."
        )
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
