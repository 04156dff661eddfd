"""Runs the stages of the analysis on one series of snapshots, holding one snapshot in memory at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from snapdiff.analysis.detect.apparent_limits import seems_limited
from snapdiff.analysis.detect.blame import Suspect
from snapdiff.analysis.detect.bounds import outgrown_memory
from snapdiff.analysis.detect.exemptions import exemption_of
from snapdiff.analysis.detect.exemptions.copies import COPY
from snapdiff.analysis.detect.exemptions.exemption import WITHIN_SAMPLING_ERROR, Exemption
from snapdiff.analysis.detect.leaks import Leak, part_holder
from snapdiff.analysis.detect.merge import merge_suspects
from snapdiff.analysis.detect.noise_rules import set_aside_by
from snapdiff.analysis.detect.suspects import MOST_BOUNDED, Suspects, find_levelled, find_survivors, find_suspects
from snapdiff.analysis.explain.caveats import caveats, freed_at_the_end, not_understood, seen_only_at_exit, warnings
from snapdiff.analysis.explain.doubts import as_perhaps_bounded
from snapdiff.analysis.explain.findings import apart_from, bounded_finding, leak_finding, with_likely_sites
from snapdiff.analysis.explain.joint_limits import joint_limits_note
from snapdiff.analysis.explain.new_modules import find_new_modules
from snapdiff.analysis.explain.recognisers import joined_by_cause, runtime_of
from snapdiff.analysis.explain.severity import SLIGHT_KINDS, severity_of, slight_note, too_slight
from snapdiff.analysis.explain.tables import growth_tables, noise_totals
from snapdiff.analysis.explain.tree_view import leak_nodes, tree_view
from snapdiff.analysis.explain.treemap import treemap
from snapdiff.analysis.process_memory.balance import balance, explain_process_growth
from snapdiff.analysis.process_memory.children import stack_that_starts_processes
from snapdiff.analysis.process_memory.churn import churn_note, find_churn
from snapdiff.analysis.process_memory.gpu_driver import start_up_note
from snapdiff.analysis.process_memory.mappings import find_mapped_growth, gain_in_mappable_objects
from snapdiff.analysis.process_memory.native_finding import native_finding, with_native_owner
from snapdiff.analysis.process_memory.native_sites import live_sites
from snapdiff.analysis.process_memory.owned import was_freed
from snapdiff.analysis.process_memory.shares import (
    Shares,
    handle_gain,
    pinning_gain,
    share_out,
    total_bytes,
    with_shares,
)
from snapdiff.analysis.process_memory.tensor_counts import find_dropped_tensors
from snapdiff.analysis.process_memory.unattributed import UnattributedGrowth, find_unattributed, without_untouched
from snapdiff.analysis.series.growth import Growth
from snapdiff.analysis.series.history import HeapTotals, History, filled_bytes
from snapdiff.analysis.series.summary import Summary
from snapdiff.analysis.trend.rule import FEWEST_BURSTS
from snapdiff.analysis.trend.snapshots import Thresholds
from snapdiff.graph.holders import HolderTree
from snapdiff.model.arrays import Ints, mask_of
from snapdiff.model.config import Rule
from snapdiff.model.report import Finding, GpuState, Handles, Report, verdict_of, with_notes
from snapdiff.model.timeline import Event
from snapdiff.storage.schema import Root

Last = Callable[[], tuple[HolderTree, Summary]]


def analyze(
    earlier: Iterable[Summary],
    load_last: Last,
    thresholds: Thresholds,
    keep_noise: bool = False,
    top: int = 0,
    noise_rules: Sequence[Rule] = (),
    with_treemap: bool = False,
    with_graphs: bool = True,
    exit_record: Event | None = None,
    gpu_limit_bytes: float | None = None,
) -> Report:
    """Return the report on one process.

    Earlier snapshots are needed only as summaries. The last one's graph explains what they show to grow.
    """
    growth = _follow(earlier, load_last, gpu_limit_bytes)
    set_aside_by(noise_rules, growth)
    if growth.snapshot.about.is_exact and len(growth.heaps) > 3:
        thresholds = thresholds._replace(objects=1)
    set_aside = growth.is_newly_imported | (growth.kinds == Root.PROFILER)
    is_comparable = growth.is_one_process and len({heap.about.parts for heap in growth.heaps}) == 1
    suspects = find_suspects(growth, thresholds, set_aside)
    copies = [suspect for suspect, exemption in suspects.exempt if exemption is COPY]
    has_lost = any(len(suspect.lost_counts) for suspect in (*suspects.leaking, *copies))
    runtime = runtime_of(growth.snapshot.about)
    native = find_unattributed(growth, thresholds, runtime, has_lost) if is_comparable else None
    native, in_flight_bytes = (None, max(int(native.series[-1]), 0)) if native and native.is_in_flight else (native, 0)
    if native:
        seen_bytes = sum(total.size_bytes for total in native.sites) * (len(growth.heaps) - 1)
        native = native._replace(was_freed=was_freed(growth, exit_record, int(native.series[-1]), seen_bytes))
        native = without_untouched(growth, native)
    taken = set_aside | mask_of(_nodes(suspect.nodes for suspect in suspects.leaking), len(set_aside))
    leaks, exempt = _detect(suspects, find_survivors(growth, thresholds, taken), thresholds, native)
    leaks, exempt, shares = _with_native(joined_by_cause(leaks), exempt, native)
    findings, native_bytes = _findings(growth, leaks, shares, native, with_graphs, exit_record)

    leaking_nodes, exempt_nodes = _nodes(leak.nodes for leak in leaks), _nodes(leak.nodes for leak, _ in exempt)
    taken = set_aside | mask_of(_nodes([leaking_nodes, exempt_nodes]), len(set_aside))
    exempt += [(Leak([suspect], []), reason) for suspect, reason in find_levelled(growth, thresholds, taken)]
    mapped = find_mapped_growth(growth, leaking_nodes) if is_comparable else []
    native_bytes += sum(one.leaked_in_process for one in mapped)
    is_filling = any(one.finding.kind == "paging-in" and not one.is_leak for one in mapped)
    harmless_bytes = in_flight_bytes + is_filling * max(int(filled_bytes(growth.heaps)[-1]), 0)
    findings += [one.finding for one in mapped if one.is_leak]
    modules, module_nodes = find_new_modules(growth, thresholds, leaking_nodes)
    findings += [*modules, *find_dropped_tensors(growth, thresholds)]
    findings = [replace(finding, severity=severity_of(finding.bytes_per_interval, growth)) for finding in findings]
    bounded = [*_largest_bounded(exempt), *(one.finding for one in mapped if not one.is_leak)]
    bounded = apart_from(findings, bounded)

    noise, marks = noise_totals(growth), leak_nodes(growth, leaks)
    report = Report(
        verdict_of(findings),
        _ranked(findings, growth),
        _ranked(bounded, growth),
        noise,
        growth_tables(growth, keep_noise, top),
        balance(
            growth,
            _nodes([module_nodes, *(leak.nodes for leak in leaks if leak.growth is growth)]),
            native_bytes,
            total_bytes(shares.of_exempt) + harmless_bytes,
            noise,
        ),
        snapshots=[heap.about.source for heap in growth.heaps],
        elapsed_s=growth.elapsed_s,
        notes=[],
        warnings=warnings(growth),
        churn=None if findings else find_churn(growth),
        is_conclusive=not growth.is_one_state,
        sites_are_estimated=growth.has_sampled_sites,
        _tree=tree_view(growth, marks, keep_noise),
        _treemap=treemap(growth, marks, keep_noise) if with_treemap else None,
        _used_rules=frozenset(growth.noise_by_rule),
        _bounded_bytes=harmless_bytes + sum(max(int(leak.bytes[-1] - leak.bytes[0]), 0) for leak, _ in exempt),
        _after_the_work=0 if findings else (freed_at_the_end(growth) or (0, 0))[1],
        _cpu_share=None if growth.trends.cpu_use is None else float(np.median(growth.trends.cpu_use)),
        _mappable_bytes=gain_in_mappable_objects(growth),
        _gpu_states=tuple(map(_gpu_state, growth.heaps)),
        _handles=tuple(_handles(leaks, exempt)) if gpu_limit_bytes else (),
        _starts_processes=stack_that_starts_processes(growth),
    )
    if fault := not_understood(growth) or (None if findings else seen_only_at_exit(growth)):
        return with_notes(replace(report, verdict="suspect", is_conclusive=False, bounded=[], churn=None), [fault])
    notes = [
        None if findings else explain_process_growth(growth, report.balance, report.bounded),
        None if findings else start_up_note(growth),
        churn_note(report.churn) if report.churn else None,
        slight_note(report.bounded),
        joint_limits_note(
            report.bounded, growth.snapshot.about.metrics.limit_bytes, "the process may have", gpu_limit_bytes
        ),
        *caveats(growth, report.verdict, bool(modules)),
    ]
    return with_notes(report, filter(None, notes))


def _detect(
    suspects: Suspects, survivors: list[Suspect], thresholds: Thresholds, native: UnattributedGrowth | None
) -> tuple[list[Leak], list[tuple[Leak, Exemption]]]:
    """Return the leaks, and the growth that has not levelled but is exempt."""
    # Lost objects that may be an error of sampling have no limit, so they must not excuse any native memory.
    exempt = [(Leak([suspect], []), why) for suspect, why in suspects.exempt if why is not WITHIN_SAMPLING_ERROR]
    leaks = []
    for leak in (*merge_suspects(suspects.leaking), *merge_suspects(survivors)):
        if not thresholds.is_strict and (exemption := too_slight(leak, native_grows=native is not None)):
            exempt.append((leak, exemption))
        elif seems_limited(leak):
            leaks.append(replace(leak, parts=[replace(part, is_sure=False) for part in leak.parts]))
        else:
            leaks.append(leak)
    if native and native.stands_alone and not any(pinning_gain(leak, native) for leak in leaks):
        # A few small wrappers may each own a great deal. Two may belong to start-up, unless that memory surely grows.
        fewest = 2 if native.fit.state == "growing" else FEWEST_BURSTS
        wrappers = (suspect for suspect in suspects.small if pinning_gain(Leak([suspect], []), native) >= fewest)
        leaks += merge_suspects([suspect for suspect in wrappers if not exemption_of(suspect, thresholds)])
    return leaks, exempt


def _with_native(
    leaks: list[Leak], exempt: list[tuple[Leak, Exemption]], native: UnattributedGrowth | None
) -> tuple[list[Leak], list[tuple[Leak, Exemption]], Shares]:
    """Share out the native growth. With its share, a limit may turn out to be beyond the machine."""
    shares = share_out(native, leaks, [leak for leak, _ in exempt])
    exempt = with_shares(exempt, shares)
    if too_large := [
        leak for leak, why in exempt if outgrown_memory(leak.main, why.bound_bytes or 0, why.native_share)
    ]:
        return _with_native([*leaks, *too_large], [entry for entry in exempt if entry[0] not in too_large], native)
    return leaks, exempt, shares


def _follow(earlier: Iterable[Summary], load_last: Last, gpu_limit_bytes: float | None) -> Growth:
    history = History()
    for summary in earlier:
        history.add(summary)
        del summary  # before the next one is made
    tree, summary = load_last()
    history.add(summary)
    return Growth(history, tree, gpu_limit_bytes)


def _gpu_state(heap: HeapTotals) -> GpuState:
    return GpuState(heap.about.taken_at or 0, heap.gpu_bytes, heap.about.metrics.gpu_pools)


def _handles(leaks: list[Leak], exempt: list[tuple[Leak, Exemption]]) -> Iterator[Handles]:
    limited = [leak for leak, why in exempt if why.bound_bytes]
    for leak in (*leaks, *limited):
        if not leak.main.share_on_gpu and handle_gain(leak) >= len(leak.bytes) - 1:
            yield Handles(str(part_holder(leak, 0)), leak in limited)


def _nodes(groups: Iterable[Ints]) -> Ints:
    return np.concatenate([np.zeros(0, np.int64), *groups])


def _findings(
    growth: Growth,
    leaks: list[Leak],
    shares: Shares,
    native: UnattributedGrowth | None,
    with_graphs: bool,
    exit_record: Event | None,
) -> tuple[list[Finding], int]:
    """Return the findings, and the native bytes that they account for."""
    findings = [
        leak_finding(leak, share, native.sites if native else [], with_graphs)
        for leak, share in zip(leaks, shares.of_leaks, strict=True)
    ]
    findings = [
        found if not native or share is None else replace(found, details=found.details + native.untouched_detail(share))
        for found, share in zip(findings, shares.of_leaks, strict=True)
    ]
    findings = [
        with_likely_sites(
            with_native_owner(found, leak, exit_record), leak, live_sites(growth, found.bytes_per_interval)
        )
        for found, leak in zip(findings, leaks, strict=True)
    ]
    if native and native.stands_alone and not shares.has_owner:
        alone = native_finding(native, growth, runtime_of(growth.snapshot.about))
        return [*findings, as_perhaps_bounded(alone) if shares.may_be_exempts else alone], int(native.series[-1])
    return findings, total_bytes(shares.of_leaks)


def _ranked(findings: list[Finding], growth: Growth) -> list[Finding]:
    """Return the findings with their rates per second, where times are known. Sure ones come first, and then large."""
    if interval_s := growth.interval_s:
        times_s = tuple(heap.about.taken_at or 0 for heap in growth.heaps) if growth.trends.is_by_timer else ()
        findings = [
            replace(f, bytes_per_second=round(f.bytes_per_interval / interval_s, 2), _times_s=times_s) for f in findings
        ]
    return sorted(findings, key=lambda f: (bool(f.severity) and not f._is_sure, -f.bytes_per_interval, f.id))


def _largest_bounded(exempt: list[tuple[Leak, Exemption]]) -> list[Finding]:
    """Return findings for the largest exempt growths. Those that have no limit are never crowded out."""
    ranked = sorted(exempt, key=lambda entry: entry[0].bytes[0] - entry[0].bytes[-1])
    slight = [entry for entry in ranked if entry[1].kind in SLIGHT_KINDS]
    others = [entry for entry in ranked if entry[1].kind not in SLIGHT_KINDS]
    return [bounded_finding(*entry) for entry in (*slight[:MOST_BOUNDED], *others[:MOST_BOUNDED])]
