"""Turns the files, folders or snapshots that a user names into one report."""

from __future__ import annotations

import contextlib
import dataclasses
import glob
import os
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from snapdiff import readers
from snapdiff.analysis.analyze import analyze
from snapdiff.analysis.explain.doubts import as_freed_later
from snapdiff.analysis.gate import gated
from snapdiff.analysis.process_memory.owned import exit_record
from snapdiff.analysis.process_memory.peak import peak_of
from snapdiff.analysis.series.selection import selections
from snapdiff.analysis.series.summary import Summary
from snapdiff.analysis.timeline.helpers import brief_helpers
from snapdiff.analysis.trend.snapshots import Thresholds, thresholds_from
from snapdiff.errors import SnapdiffError
from snapdiff.graph.holders import HolderTree, holder_tree
from snapdiff.model.config import Budget, Config
from snapdiff.model.notes import ReportNote, note
from snapdiff.model.report import Report, with_notes
from snapdiff.model.snapshot import Snapshot, SnapshotInfo
from snapdiff.model.timeline import Timeline
from snapdiff.pipeline.summaries import Summaries
from snapdiff.readers import timeline_file
from snapdiff.readers.series import Source, find_inputs
from snapdiff.storage.timeline import GPU_DUMPS


class Options(NamedTuple):
    """The settings of one diff: what to report, and where to do the work."""

    thresholds: Thresholds = Thresholds()
    keep_noise: bool = False
    top: int = 0
    is_cached: bool = False
    jobs: int = 1
    budget_bytes: int | None = None
    scheduler: str | None = None
    config: Config = Config()
    accepts_one: bool = False  # a single snapshot gives a report without a verdict, and no error
    with_treemap: bool = False  # only the HTML report shows it, and it costs a dominator tree
    with_graphs: bool = True  # of the referrers of each finding


def thresholds_of(config: Config, min_count: int | None = None, min_bytes: int | None = None) -> Thresholds:
    """Return the growth thresholds. A flag wins over the configuration."""
    return thresholds_from(min_count or config.min_count, min_bytes or config.min_bytes, config.budget != Budget())


def diff_named(
    named: Sequence[str | Snapshot], options: Options, step: Callable[[str], object] = lambda _: None
) -> Report:
    """Analyse the named snapshots and return the gated report. `step` gets a progress message for each file."""
    inputs = find_inputs(named, options.accepts_one)
    timeline = timeline_file.read(inputs.timeline_path) if inputs.timeline_path else None
    is_folder = all(isinstance(entry, str) and os.path.isdir(entry) for entry in named)
    brief = brief_helpers(timeline, list(map(_abouts, inputs.series))) if timeline else set()
    processes = [series for series in inputs.series if series[0].about.pid not in brief]
    choices = [_choices(series) if is_folder else [series] for series in processes]
    longer = [series for series, *_ in choices if len(series) > 1]
    total, done = sum(map(len, longer)), 0

    def announce(source: Source) -> None:
        nonlocal done
        done += 1
        step(f"Analysing {min(done, total)} of {total}: {source.about.source}")

    def earlier(series: list[Source]) -> Iterator[Summary]:
        for source in series[:-1]:
            announce(source)
            try:
                yield summaries.of(source)
            except SnapdiffError:
                if source is series[0] or not source.about.every_s or os.path.exists(source.about.source):
                    raise  # or else a run that is still going has thinned it out
        announce(series[-1])

    def report_of(series: list[Source]) -> Report:
        def last() -> tuple[HolderTree, Summary]:
            tree = holder_tree(series[-1].load())
            return tree, summaries.of_last(series[-1], tree)

        return analyze(
            earlier(series),
            last,
            options.thresholds,
            options.keep_noise,
            options.top,
            options.config.noise,
            options.with_treemap,
            options.with_graphs,
            exit_record(timeline, series[-1].about.pid),
            timeline.totals[0].last("gpu_total_bytes") if timeline else None,
        )

    def first_with_findings(choice: list[list[Source]]) -> Report | None:
        first = report_of(choice[0]) if len(choice[0]) > 1 else None
        if first is None or first.findings:
            return first
        if first._after_the_work and choice[0][-1].about.follows_events and is_folder:
            before = report_of(choice[0][: -first._after_the_work])
            is_kept = not all(finding._is_rebuilt for finding in before.findings)  # or one more batch has ended
            return as_freed_later(before) if is_kept else first
        return next((report for report in map(report_of, choice[1:]) if report.findings), first)

    with _summaries([source for series in longer for source in series[:-1]], options) as summaries:
        reports = list(map(first_with_findings, choices))
    abouts = list(map(_abouts, processes))
    if len(reports) == 1 and reports[0] and not timeline:
        report = dataclasses.replace(reports[0], peak=peak_of(abouts, None, reports[0].findings))
    else:
        report = _combined(abouts, reports, timeline)
    return gated(report, options.config)


def _abouts(series: list[Source]) -> list[SnapshotInfo]:
    return [source.about for source in series]


def _choices(series: list[Source]) -> list[list[Source]]:
    return [[series[at] for at in chosen] for chosen in selections(_abouts(series))]


@contextlib.contextmanager
def _summaries(sources: list[Source], options: Options) -> Iterator[Summaries]:
    """Yield a `Summaries` with the cache and the workers that the options ask for.

    Each is imported only if needed. Two files alone are not worth the cache's disk space.
    """
    with contextlib.ExitStack() as stack:
        cache = workers = None
        if options.is_cached and len(sources) > 1:
            from snapdiff.pipeline.cache import Cache

            stack.callback((cache := Cache()).trim)
        if options.scheduler or options.jobs != 1:
            from snapdiff.pipeline.executors import dask_workers, local_workers

            place = (
                dask_workers(options.scheduler)
                if options.scheduler
                else local_workers(options.jobs, options.budget_bytes)
            )
            workers = stack.enter_context(place)
        yield Summaries(sources, cache, workers)


def _combined(abouts: list[list[SnapshotInfo]], reports: list[Report | None], timeline: Timeline | None) -> Report:
    from snapdiff.analysis.multiprocess import Member, combine

    members = [Member(series[-1], len(series), report) for series, report in zip(abouts, reports, strict=True)]
    report = combine(members, timeline, abouts)
    if timeline:
        return with_notes(report, [*_gpu_dumps(os.path.dirname(timeline.source)), *report._notes])
    return report


def _gpu_dumps(folder: str) -> Iterator[ReportNote]:
    for path in sorted(glob.glob(os.path.join(glob.escape(folder), GPU_DUMPS, "*.pickle")))[:2]:
        yield note(
            "out-of-memory", f"PyTorch's CUDA state when it ran out of memory is in {path}; snapdiff show lists it."
        )
        with contextlib.suppress(SnapdiffError):  # the program died while it was being written
            yield from readers.read(path).about.report_notes
