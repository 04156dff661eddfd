"""Says what is in one snapshot: what keeps the most alive, what is wasted, and the totals."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from snapdiff.analysis.queries.retainers import largest_retainers
from snapdiff.analysis.queries.totals import Sites, largest_totals
from snapdiff.analysis.queries.waste import waste_in
from snapdiff.graph.holders import holder_tree
from snapdiff.graph.paths import node_path
from snapdiff.graph.retained import retained_tree
from snapdiff.model.query_results import Contents, Gpu, Total, TypeTotal
from snapdiff.model.snapshot import NO_NOTES, Snapshot
from snapdiff.model.stacks import site_of, site_text
from snapdiff.model.units import size
from snapdiff.storage.schema import Note, Root

_NOTABLE_SHARE, _NOTABLE_NATIVE_SHARE = 0.05, 0.1  # of the heap


def contents(snapshot: Snapshot, top: int) -> Contents:
    """Return the `top` rows of each table about one snapshot, or all rows for 0."""
    about, types = snapshot.about, _types(snapshot)
    gpu_bytes = sum(row.bytes for row in types if row.space == "gpu")
    tree = holder_tree(snapshot)
    sites = Sites(tree)
    holders = [
        Total(str(node_path(tree.nodes, tree.node_labels, tree.labels, node)), *metrics)
        for node, *metrics in largest_totals(tree.node_of, snapshot.sizes, top)
        if about.has_graph
    ]
    waste = waste_in(tree, top)
    groups = retained_tree(tree) if about.has_graph else None
    return Contents(
        file=about.source,
        runtime=f"{about.runtime} {about.runtime_version}".strip(),
        objects=sum(row.count for row in types),
        references=len(snapshot.ref_targets),
        bytes=int(snapshot.sizes.sum()),
        process_bytes=about.metrics.resident_bytes,
        types=types[: top or None],
        sites=sites.largest(top),
        holders=holders,
        gpu=about.gpu or (Gpu(reserved=None, allocated=None, requested=gpu_bytes) if gpu_bytes else None),
        notes=list(_notes(snapshot)),
        warnings=[f"{about.source} {warning}" for warning in about.warnings],
        retained=largest_retainers(groups, sites, top, set(Root) - {Root.PROFILER}) if groups else [],
        retained_by_program=largest_retainers(groups, sites, top, (Root.USER, Root.STACK)) if groups else [],
        waste=waste,
        has_values=about.has_values,
    )


def _types(snapshot: Snapshot) -> list[TypeTotal]:
    counts: Counter[tuple[str, str]] = Counter()
    sizes: Counter[tuple[str, str]] = Counter()
    for number, count, size_bytes in largest_totals(snapshot.type_of, snapshot.sizes, 0, snapshot.counts):
        key = snapshot.types[number].name, snapshot.types[number].space
        counts[key] += count
        sizes[key] += size_bytes
    rows = (TypeTotal(*key, counts[key], sizes[key]) for key in counts)
    return sorted(rows, key=lambda row: (-row.bytes, -row.count, row.key))


def _notes(snapshot: Snapshot) -> Iterator[str]:
    about = snapshot.about
    yield from map(str, about.report_notes)
    if about.trigger == "exit":
        yield "This snapshot was taken as the program exited. What its functions held is only in the earlier ones."
    if about.is_sampled:
        yield "The figures by allocation site are estimated from a sample of the allocations."
    untouched_bytes = int(snapshot.notes.get(Note.UNTOUCHED_BYTES, NO_NOTES).values.sum())
    if untouched_bytes > _NOTABLE_SHARE * snapshot.sizes.sum():
        yield f"{size(untouched_bytes)} of this is in buffers that were never written to, and takes no memory yet."
    native_bytes: Counter[str] = Counter()
    for total in about.native_sites:
        native_bytes[site_text(site_of(total.stack))] += total.size_bytes
    for site, site_bytes in native_bytes.most_common(1):
        if site_bytes > _NOTABLE_NATIVE_SHARE * snapshot.sizes.sum():
            yield (
                f"The tables leave out about {size(native_bytes.total())} of native memory that belongs to no object. "
                f"The largest part, {size(site_bytes)}, was allocated at {site}."
            )
    if about.has_values:
        yield "This file has samples of the program's keys and values. snapdiff redact writes a copy without them."
