"""Analyses a series of snapshots, holding one of them in memory at a time."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from snapdiff.analysis.balance import balance, explain_process_growth
from snapdiff.analysis.blame import Blame, Suspect
from snapdiff.analysis.caveats import caveats, warnings
from snapdiff.analysis.churn import churn_note, find_churn
from snapdiff.analysis.excuses import excuse_of
from snapdiff.analysis.excuses.excuse import LEVELLED, SLOWING, UNSTEADY, Excuse
from snapdiff.analysis.findings import bounded_finding, leak_finding
from snapdiff.analysis.growth import Growth
from snapdiff.analysis.history import History
from snapdiff.analysis.joining import join
from snapdiff.analysis.leaks import Leak
from snapdiff.analysis.native import Residue, find_residue, native_finding, opaque_gain
from snapdiff.analysis.outline import outline
from snapdiff.analysis.outside import growth_outside
from snapdiff.analysis.own_noise import set_aside_by
from snapdiff.analysis.recognisers import runtime_of
from snapdiff.analysis.summary import Summary
from snapdiff.analysis.tables import growth_tables, noise_totals
from snapdiff.analysis.trend import Floors, sustained_rise
from snapdiff.format.schema import Root
from snapdiff.graph.holders import HolderTree
from snapdiff.model.arrays import Ints, Mask, mask_of
from snapdiff.model.report import Finding, Report
from snapdiff.model.results import Verdict
from snapdiff.model.rules import Rule

Last = Callable[[], tuple[HolderTree, Summary]]

_MOST_SUSPECTS = 200
_MOST_BOUNDED = 10


def analyze(
    earlier: Iterable[Summary],
    load_last: Last,
    floors: Floors,
    keep_noise: bool = False,
    top: int = 0,
    noise_rules: Sequence[Rule] = (),
) -> Report:
    """Only the last snapshot's graph is needed, to explain what the summaries show to grow."""
    growth = _follow(earlier, load_last)
    set_aside_by(noise_rules, growth)
    if growth.snapshot.about.is_exact and len(growth.heaps) > 3:
        floors = floors._replace(objects=1)
    imported = growth.is_newly_imported
    set_aside = imported | (growth.kinds == Root.PROFILER)
    rising = Blame(growth, sustained_rise(growth.counts), sustained_rise(growth.bytes), floors)
    suspects = rising.suspects(set_aside, _MOST_SUSPECTS)
    judged = [(suspect, excuse_of(suspect, floors)) for suspect in suspects if suspect.is_significant]

    imported_bytes = growth.course(growth.bytes, np.flatnonzero(imported))
    runtime = runtime_of(growth.snapshot.about)
    is_comparable = growth.is_one_process and len({heap.about.parts for heap in growth.heaps}) == 1
    residue = find_residue(growth.heaps, imported_bytes, floors, runtime) if is_comparable else None
    leaks = join([suspect for suspect, excuse in judged if excuse is None])
    if residue and residue.stands_alone and not any(map(opaque_gain, leaks)):
        # A few small wrappers may each own a great deal.
        slight = (suspect for suspect in suspects if not suspect.is_significant)
        opaque = (suspect for suspect in slight if opaque_gain(Leak([suspect], [])) > 1)
        owners = [suspect for suspect in opaque if not excuse_of(suspect, floors)]
        leaks += join(owners)
    excused = [(suspect, excuse) for suspect, excuse in judged if excuse]
    findings, native_bytes = _findings(growth, leaks, excused, residue)

    leaking_nodes = _nodes(leak.nodes for leak in leaks)
    taken = set_aside | mask_of(_nodes([leaking_nodes, *(suspect.nodes for suspect, _ in excused)]), len(set_aside))
    bounded = _bounded([*excused, *_settled(growth, floors, taken)])
    outside = growth_outside(growth, leaking_nodes) if is_comparable else []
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
        churn and churn_note(churn),
        *caveats(growth, verdict),
    ]
    return Report(
        verdict,
        findings,
        bounded,
        noise,
        growth_tables(growth, keep_noise, top),
        parts,
        snapshots=[heap.about.source for heap in growth.heaps],
        elapsed_s=growth.elapsed_s,
        notes=[note for note in notes if note],
        warnings=warnings(growth),
        churn=churn,
        is_conclusive=not growth.is_one_state,
        _tree=outline(growth, leaking_nodes, keep_noise),
        _used_rules=frozenset(growth.own_noise),
    )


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
    growth: Growth, leaks: list[Leak], excused: list[tuple[Suspect, Excuse]], residue: Residue | None
) -> tuple[list[Finding], int]:
    """Native memory that no object explains goes first to the objects of unknown size, by their number."""
    gains = [opaque_gain(leak) for leak in leaks]
    all_gains = sum(gains) + sum(opaque_gain(Leak([suspect], [])) for suspect, _ in excused)
    shares = [residue.course * gain // all_gains if residue and gain else None for gain in gains]
    findings = [leak_finding(leak, share) for leak, share in zip(leaks, shares, strict=True)]
    native_bytes = sum(int(share[-1]) for share in shares if share is not None)
    if residue and residue.stands_alone and not all_gains:
        findings.append(native_finding(residue, growth, runtime_of(growth.snapshot.about)))
        native_bytes = int(residue.course[-1])
    return findings, native_bytes


def _ranked(findings: list[Finding], growth: Growth) -> list[Finding]:
    """Largest first, and with their rates where the times are known."""
    if (elapsed_s := growth.elapsed_s or 0) > 0:
        interval_s = elapsed_s / (len(growth.heaps) - 1)
        findings = [
            dataclasses.replace(finding, bytes_per_second=round(finding.bytes_per_interval / interval_s, 2))
            for finding in findings
        ]
    return sorted(findings, key=lambda finding: (-finding.bytes_per_interval, finding.id))


def _settled(growth: Growth, floors: Floors, taken: Mask) -> list[tuple[Suspect, Excuse]]:
    """What grew at some time, and does not keep growing."""
    counts, sizes = (table.max(axis=1, initial=0) - table[:, 0] for table in (growth.counts, growth.bytes))
    settled = []
    for suspect in Blame(growth, counts, sizes, floors).suspects(taken, _MOST_BOUNDED):
        if suspect.is_significant and suspect.bytes.max() - suspect.bytes[0] >= floors.bytes:
            course = suspect.top_course
            is_still_rising = course[-1] - course[:-1].max() > (course[-1] - course[0]) / 4
            is_slowing = course[-1] - course[:-1].max() > (course[-1] - course[0]) / 20
            otherwise = UNSTEADY if is_still_rising else SLOWING if is_slowing else LEVELLED
            settled.append((suspect, excuse_of(suspect, floors) or otherwise))
    return settled


def _bounded(excused: list[tuple[Suspect, Excuse]]) -> list[Finding]:
    largest = sorted(excused, key=lambda entry: entry[0].bytes[0] - entry[0].bytes[-1])[:_MOST_BOUNDED]
    return [bounded_finding(Leak([suspect], []), excuse) for suspect, excuse in largest]
