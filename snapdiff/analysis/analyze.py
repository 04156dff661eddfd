"""Runs the stages of the analysis on one series of snapshots, holding one snapshot in memory at a time."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from snapdiff.analysis.detect.blame import Blame, Suspect
from snapdiff.analysis.detect.exemptions import exemption_of
from snapdiff.analysis.detect.exemptions.exemption import LEVELLED, SLOWING, UNSTEADY, Exemption
from snapdiff.analysis.detect.leaks import Leak
from snapdiff.analysis.detect.merge import merge_suspects
from snapdiff.analysis.detect.noise_rules import set_aside_by
from snapdiff.analysis.explain.caveats import caveats, warnings
from snapdiff.analysis.explain.findings import bounded_finding, leak_finding
from snapdiff.analysis.explain.recognisers import runtime_of
from snapdiff.analysis.explain.tables import growth_tables, noise_totals
from snapdiff.analysis.explain.tree_view import tree_view
from snapdiff.analysis.process_memory.balance import balance, explain_process_growth
from snapdiff.analysis.process_memory.churn import churn_note, find_churn
from snapdiff.analysis.process_memory.mappings import find_mapped_growth
from snapdiff.analysis.process_memory.unattributed import (
    UnattributedGrowth,
    find_unattributed,
    native_finding,
    opaque_gain,
)
from snapdiff.analysis.series.growth import Growth
from snapdiff.analysis.series.history import History
from snapdiff.analysis.series.summary import Summary
from snapdiff.analysis.trend import Thresholds, sustained_rise
from snapdiff.graph.holders import HolderTree
from snapdiff.model.arrays import Ints, Mask, mask_of
from snapdiff.model.config import Rule
from snapdiff.model.report import Finding, Report, with_notes
from snapdiff.model.verdicts import Verdict
from snapdiff.storage.schema import Root

Last = Callable[[], tuple[HolderTree, Summary]]

_MOST_SUSPECTS = 200
_MOST_BOUNDED = 10


def analyze(
    earlier: Iterable[Summary],
    load_last: Last,
    thresholds: Thresholds,
    keep_noise: bool = False,
    top: int = 0,
    noise_rules: Sequence[Rule] = (),
) -> Report:
    """Return the report on one process.

    Earlier snapshots are needed only as summaries. The last one's graph explains what they show to grow.
    """
    growth = _follow(earlier, load_last)
    set_aside_by(noise_rules, growth)
    if growth.snapshot.about.is_exact and len(growth.heaps) > 3:
        thresholds = thresholds._replace(objects=1)
    imported = growth.is_newly_imported
    set_aside = imported | (growth.kinds == Root.PROFILER)
    rising = Blame(growth, sustained_rise(growth.counts), sustained_rise(growth.bytes), thresholds)
    suspects = rising.suspects(set_aside, _MOST_SUSPECTS)
    judged = [(suspect, exemption_of(suspect, thresholds)) for suspect in suspects if suspect.is_significant]

    imported_bytes = growth.series(growth.bytes, np.flatnonzero(imported))
    runtime = runtime_of(growth.snapshot.about)
    is_comparable = growth.is_one_process and len({heap.about.parts for heap in growth.heaps}) == 1
    native = find_unattributed(growth.heaps, imported_bytes, thresholds, runtime) if is_comparable else None
    leaks = merge_suspects([suspect for suspect, exemption in judged if exemption is None])
    if native and native.stands_alone and not any(map(opaque_gain, leaks)):
        # A few small wrappers may each own a great deal.
        slight = (suspect for suspect in suspects if not suspect.is_significant)
        opaque = (suspect for suspect in slight if opaque_gain(Leak([suspect], [])) > 1)
        owners = [suspect for suspect in opaque if not exemption_of(suspect, thresholds)]
        leaks += merge_suspects(owners)
    exempted = [(suspect, exemption) for suspect, exemption in judged if exemption]
    findings, native_bytes = _findings(growth, leaks, exempted, native)

    leaking_nodes = _nodes(leak.nodes for leak in leaks)
    taken = set_aside | mask_of(_nodes([leaking_nodes, *(suspect.nodes for suspect, _ in exempted)]), len(set_aside))
    bounded = _bounded([*exempted, *_settled(growth, thresholds, taken)])
    outside = find_mapped_growth(growth, leaking_nodes) if is_comparable else []
    outside_leaks = [finding for finding, is_leak in outside if is_leak]
    findings = _ranked([*findings, *outside_leaks], growth)
    bounded = _ranked([*bounded, *(finding for finding, is_leak in outside if not is_leak)], growth)
    native_bytes += sum(finding.bytes_by_snapshot[-1] for finding in outside_leaks)
    noise = noise_totals(growth)
    parts = balance(growth, leaking_nodes, native_bytes, noise)
    verdict: Verdict = "no-leak" if not findings else "leak" if len(growth.heaps) > 2 else "suspect"
    churn = None if findings else find_churn(growth)
    notes = [
        None if findings else explain_process_growth(growth, parts, bounded),
        churn_note(churn) if churn else None,
        *caveats(growth, verdict),
    ]
    report = Report(
        verdict,
        findings,
        bounded,
        noise,
        growth_tables(growth, keep_noise, top),
        parts,
        snapshots=[heap.about.source for heap in growth.heaps],
        elapsed_s=growth.elapsed_s,
        notes=[],
        warnings=warnings(growth),
        churn=churn,
        is_conclusive=not growth.is_one_state,
        _tree=tree_view(growth, leaking_nodes, keep_noise),
        _used_rules=frozenset(growth.noise_by_rule),
    )
    return with_notes(report, filter(None, notes))


def _follow(earlier: Iterable[Summary], load_last: Last) -> Growth:
    history = History()
    for summary in earlier:
        history.add(summary)
        del summary  # before the next one is made
    tree, summary = load_last()
    history.add(summary)
    return Growth(history, tree)


def _nodes(groups: Iterable[Ints]) -> Ints:
    return np.concatenate([np.zeros(0, np.int64), *groups])


def _findings(
    growth: Growth,
    leaks: list[Leak],
    exempted: list[tuple[Suspect, Exemption]],
    native: UnattributedGrowth | None,
) -> tuple[list[Finding], int]:
    """Return the findings, and the native bytes that they account for.

    Native memory that no object explains goes first to the leaked objects of unknown size, by their number.
    """
    gains = [opaque_gain(leak) for leak in leaks]
    all_gains = sum(gains) + sum(opaque_gain(Leak([suspect], [])) for suspect, _ in exempted)
    shares = [native.series * gain // all_gains if native and gain else None for gain in gains]
    findings = [leak_finding(leak, share) for leak, share in zip(leaks, shares, strict=True)]
    native_bytes = sum(int(share[-1]) for share in shares if share is not None)
    if native and native.stands_alone and not all_gains:
        findings.append(native_finding(native, growth, runtime_of(growth.snapshot.about)))
        native_bytes = int(native.series[-1])
    return findings, native_bytes


def _ranked(findings: list[Finding], growth: Growth) -> list[Finding]:
    """Return the findings largest first, with their rates per second where the times are known."""
    if (elapsed_s := growth.elapsed_s or 0) > 0:
        interval_s = elapsed_s / (len(growth.heaps) - 1)
        findings = [
            dataclasses.replace(finding, bytes_per_second=round(finding.bytes_per_interval / interval_s, 2))
            for finding in findings
        ]
    return sorted(findings, key=lambda finding: (-finding.bytes_per_interval, finding.id))


def _settled(growth: Growth, thresholds: Thresholds, taken: Mask) -> list[tuple[Suspect, Exemption]]:
    """Return the suspects that grew at some time but do not keep growing, each with the reason."""
    counts, sizes = (table.max(axis=1, initial=0) - table[:, 0] for table in (growth.counts, growth.bytes))
    settled = []
    for suspect in Blame(growth, counts, sizes, thresholds).suspects(taken, _MOST_BOUNDED):
        if suspect.is_significant and suspect.bytes.max() - suspect.bytes[0] >= thresholds.bytes:
            series = suspect.top_series
            is_still_rising = series[-1] - series[:-1].max() > (series[-1] - series[0]) / 4
            is_slowing = series[-1] - series[:-1].max() > (series[-1] - series[0]) / 20
            otherwise = UNSTEADY if is_still_rising else SLOWING if is_slowing else LEVELLED
            settled.append((suspect, exemption_of(suspect, thresholds) or otherwise))
    return settled


def _bounded(exempted: list[tuple[Suspect, Exemption]]) -> list[Finding]:
    largest = sorted(exempted, key=lambda entry: entry[0].bytes[0] - entry[0].bytes[-1])[:_MOST_BOUNDED]
    return [bounded_finding(Leak([suspect], []), exemption) for suspect, exemption in largest]
