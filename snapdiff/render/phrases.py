"""The sentences that the forms of a report share."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from snapdiff.model.report import Balance, Finding, Peak, ProcessVerdict, Report, Row
from snapdiff.model.stacks import site_text
from snapdiff.model.units import change, duration, plural, short_name, size, speed
from snapdiff.render.slowdown import slowdown_sentences
from snapdiff.storage.schema import Origin

if TYPE_CHECKING:
    from snapdiff.model.timeline import Forecast

VERDICTS = {"leak": "LEAK", "suspect": "SUSPECT", "no-leak": "NO LEAK"}
TABLE_TITLES = {"type": "type", "site": "allocation site", "holder": "holder"}
GROWTH_HEADINGS = ("bytes", "now", "count", "now")
PROCESS_HEADINGS = ("pid", "snapshots", "memory", "growth", "verdict")
OF_TIMELINE = ("process", "child-processes", "gpu")  # the kinds of finding whose figures are not by snapshot
_WITH_REMEDY = ("paging-in", "copy-on-write", "fragmentation", "gpu-cache", "output-history", "last-traceback")
_SHAPES = {
    "rising": "keeps growing",
    "rising-sawtooth": "rises and falls, and its floor keeps rising",
    "sawtooth": "rises and falls, and returns to the same floor",
    "warm-up": "grew, and has levelled off",
    "step": "took a single step, and is level otherwise",
    "level": "does not grow",
    "falling": "fell",
    "restarts": "keeps growing between restarts",
    "two-readings": "grew between two readings",
    "slowing": "grew, and may have stopped",
    "jump": "rose at the very end",
    "noisy": "may be growing",
    "one-fall": "fell once, and is rising again",
    "tall-sawtooth": "climbs, and falls as if it were restarted",
}
_LIMITS = {
    "machine": "the machine's {}",
    "container": "the container's limit of {}",
    "process": "the process's own limit of {}",
    "gpu": "the GPU's {}",
}


def verdict(report: Report) -> str:
    return VERDICTS[report.verdict] if report.is_conclusive else "NO VERDICT"


def headline(report: Report) -> str:
    """Return the one-line summary that follows a report's verdict."""
    height = f"Memory peaked at {size(report.peak.bytes)}. " if report.peak and report.peak._leads else ""
    return f"{height}{_whose(report)}{_growth_headline(report)}"


def _whose(report: Report) -> str:
    """Return the sentence that names the libraries at fault, or ""."""
    libraries = list(dict.fromkeys(str(finding.library) for finding in report.findings if finding.library))
    if not libraries:
        return ""
    is_all = all(finding.library for finding in report.findings) and not _shares(report).is_mostly_unexplained
    part = "The growth" if is_all else "Part of the growth"
    return f"{part} is in {' and '.join(libraries[:3])}{' and others' * (len(libraries) > 3)}. "


def peak(found: Peak) -> str:
    """Return how high the memory was at its peak, and when."""
    when = "" if found.elapsed_s is None else f" after {duration(found.elapsed_s)}"
    usual = f", from a usual {size(found.usual_bytes)}" if found._leads else ""
    return f"{size(found.bytes)}{when}{usual}"


def peak_heading(found: Peak) -> str:
    return f"Alive then{'' if found.pid is None else f' in process {found.pid}'}, by allocation site (estimated)"


def peak_rows(found: Peak) -> list[tuple[str, str]]:
    return [(size(size_bytes), site) for size_bytes, site in zip(found.site_bytes, found.sites, strict=True)]


def shown_peak(report: Report) -> Peak | None:
    """Return the peak if it is worth showing: always for a run, and else only if it dwarfs the growth."""
    return report.peak if report.peak and (report.peak._leads or report.processes) else None


class _Shares(NamedTuple):
    """The bytes of the program's own growth. A profiler's data and the allocator's slack would distort the shares."""

    explained: int
    other_objects: int
    unexplained: int
    unnamed: int  # of those: a finding that names no object and no line only measures growth, and does not explain it

    @property
    def is_mostly_unexplained(self) -> bool:
        return self.unexplained > max(self.explained, self.other_objects)


def _shares(report: Report) -> _Shares:
    parts = report.balance
    unnamed = sum(f.bytes_by_snapshot[-1] for f in report.findings if f.kind == "native" and not f.types + f.sites)
    explained = max(parts.findings - unnamed, 0)
    # The size of a profiler's data is only known roughly, and the error lands in what is unexplained.
    # So does free memory that is used up, if its pages were never touched before.
    rest = (parts.unexplained or 0) - abs(parts.noise) // 2 + min(parts.allocator_slack or 0, 0)
    rest = max(rest - sum(found._gained_bytes for found in report.bounded if found.kind == "file-pages"), 0)
    others = max(parts.other_objects - report._bounded_bytes, 0)
    return _Shares(explained, others, max(parts.findings, 0) - explained + rest, unnamed)


def _growth_headline(report: Report) -> str:
    span = plural(len(report.snapshots), "snapshot") if report.snapshots else "the timeline"
    if report.elapsed_s is not None and report.elapsed_s > 0:
        span += f" ({duration(report.elapsed_s)})"
    kinds = {note.kind for note in report._notes}
    if not report.is_conclusive and "not-understood" in kinds:
        return "The snapshots do not show what holds their objects"
    if not report.is_conclusive:
        return (
            "This is too short a run to show growth"
            if report.processes
            else "This is one state alone, which cannot show growth"
        )
    several = len(report.processes) > 1
    if not report.findings:
        judged = sum(process.verdict is not None for process in report.processes)
        where = f" in {judged} process{'es' * (judged != 1)}" if several else ""
        return f"Nothing grows {'enough to matter' if 'slight' in kinds else 'without bound'}{where} over {span}"
    if several:
        leaking = sum(bool(process.findings) for process in report.processes)
        return (
            f"{plural(len(report.findings), 'finding')} in {leaking} of {len(report.processes)} processes, over {span}"
        )
    count, parts = len(report.findings), report.balance
    subject = f"{plural(count, 'finding')} {'explains' if count == 1 else 'explain'}"
    explained, others, unexplained, unnamed = shares = _shares(report)
    total = explained + others + unexplained
    if sum(f._gained_bytes * f._gpu_share for f in report.findings) > total:
        return f"{plural(count, 'finding')} over {span}, and most of the growth is on the GPU"  # which no balance has
    if shares.is_mostly_unexplained:
        # The balance counts a finding's growth as the finding's, and would seem to contradict the bare word.
        why = ": no object and no line accounts for it" if unnamed > unexplained / 2 else ""
        return (
            f"{plural(count, 'finding')} over {span}, but {unexplained / total:.0%} of the growth is unexplained{why}"
        )
    if explained <= 0:
        return f"{plural(count, 'finding')} over {span}"
    left_out = [
        name for name, is_there in (("bounded growth", report._bounded_bytes), ("noise", parts.noise)) if is_there
    ]
    without = f", leaving out {' and '.join(left_out)}" if left_out else ""
    return f"{subject} {explained / total:.0%} of the growth over {span}{without}"


def rate(finding: Finding, interval: str = "interval") -> str:
    """Return how fast a finding grows, and its trend."""
    if finding.kind in OF_TIMELINE:
        return speed(finding.bytes_per_second or 0) + (f", {finding.trend}" if finding._is_sure else "")
    parts = [size(finding.bytes_per_interval, signed=True)] if any(finding.bytes_by_snapshot) else []
    if finding.count_per_interval:
        parts.insert(0, f"{change(finding.count_per_interval)} {short_name(finding.types[0])}")
    if len(times_s := finding._times_s) > 1:  # a timer chose the intervals, so the user does not know them
        interval += f" of {duration((times_s[-1] - times_s[0]) / (len(times_s) - 1))}"
    text = " and ".join(parts) + (f" per {interval}" if len(finding.bytes_by_snapshot) > 2 else "")
    # Over a few seconds, the captures themselves are most of the time.
    if finding.bytes_per_second and finding.bytes_per_interval / finding.bytes_per_second >= 20:
        text += f" ({size(finding.bytes_per_second * 3600)} an hour)"
    return text if finding.trend == "unknown" else f"{text}, {finding.trend}"


def known(value: float | None, form: Callable[[Any], str] = size) -> str:
    """Format a value, by default as a size, or return "unknown" for None."""
    return "unknown" if value is None else form(value)


def growth_row(row: Row) -> tuple[str, ...]:
    """Return a cell for each of `GROWTH_HEADINGS`, and then the key."""
    sizes = size(row.bytes_delta, signed=True), size(row.bytes_after)
    return *sizes, change(row.count_delta), f"{row.count_after:,}", row.key


def process_row(process: ProcessVerdict) -> tuple[str, ...]:
    """Return a cell for each of `PROCESS_HEADINGS`, and then the name."""
    outcome = "not judged" if process.verdict is None else VERDICTS[process.verdict].lower()
    metrics = known(process.memory_bytes), known(process.bytes_per_second, lambda rate: f"{size(rate, True)}/s")
    return known(process.pid, str), str(process.snapshots), *metrics, outcome, process.name


def growth_title(report: Report, by: str) -> str:
    return f"Top growth by {TABLE_TITLES[by]}{' (estimated)' * (by == 'site' and report.sites_are_estimated)}"


def leading_notes(report: Report) -> list[str]:
    """Return the notes that come before the findings: the gate, how the program ended, and the report's own."""
    speed_note = [slowdown_sentences(report.slowdown)] if report.slowdown else []
    return [
        *filter(None, (gate(report), report.ending.explanation if report.ending else "")),
        *report.notes,
        *speed_note,
    ]


def gate(report: Report) -> str:
    """Return why the gate passes or fails, or "" if there is no gate."""
    if report.gate is None:
        return ""
    if not report.gate.passed:
        return f"The gate fails: {' '.join(report.gate.failures)}"
    accepted = sum(finding.accepted is not None for finding in report.findings)
    counts = {"accepted": accepted, "within the budget": len(report.findings) - accepted}
    reasons = ", ".join(f"{plural(count, 'finding')} {why}" for why, count in counts.items() if count)
    return f"The gate passes: {reasons}." if reasons else "The gate passes."


def facts(finding: Finding) -> list[tuple[str, str]]:
    """Return (caption, text) pairs for a finding's holders and names, and the lines that store and make its objects."""
    rows = [("held by", finding.holder)] if finding.holder else []
    rows += [("and by", holder) for holder in finding.other_holders]
    rows += [("named", ", ".join(finding.names))] if finding.names else []
    rows += samples(finding.sample_keys, finding.sample_values)
    made = finding.sites
    if finding.library:
        own = [site_text(frame) for frame in finding._stored_at if frame.origin == Origin.USER]
        stored = [site for site in finding.stored_at if site in finding.library_sites][:1]
        rows += [*(("stored at", site) for site in stored), *(("called at", site) for site in own)]
        others = [site for site in (*made, *finding.library_sites[: not stored]) if site not in own + stored]
        # Without the first, a line that makes only a small part of them would seem to make them all.
        made = list(dict.fromkeys([*made[:1], *others])) if set(others) & set(made) else list(dict.fromkeys(others))
    else:
        rows += [("through" if position else "stored at", site) for position, site in enumerate(finding.stored_at)]
    return rows + [("and at" if position else "made at", site) for position, site in enumerate(made)]


def in_brackets(type_name: str) -> str:
    """Return a type's short name as it stands after a path. Some have their brackets already."""
    name = short_name(type_name)
    return name if name.startswith("(") else f"({name})"


def samples(keys: list[str], values: list[str]) -> list[tuple[str, str]]:
    """Return (caption, text) pairs for samples of a container's keys and values."""
    return [(caption, ", ".join(texts)) for caption, texts in (("keys", keys), ("values", values)) if texts]


def bounded(finding: Finding) -> str:
    """Return a one-line description of growth that is not a leak."""
    place, type_name, statement = bounded_parts(finding)
    return (
        f"{place} ({type_name} objects) {statement}"
        if place and type_name
        else ": ".join(filter(None, (place, finding.title)))
    )


def bounded_parts(finding: Finding) -> tuple[str, str, str]:
    """Return the holder or else the line, the type if the title starts with it, and the rest of the title."""
    name = short_name(finding.types[0]) if finding.types else ""
    statement = finding.title.removeprefix(f"{name} ")
    return finding.holder or "".join(finding.sites[:1]), name if statement != finding.title else "", statement


def bounded_gain(finding: Finding) -> str:
    """Return the signed size by which bounded growth rose to its peak."""
    return size(max(finding.bytes_by_snapshot) - finding.bytes_by_snapshot[0], signed=True)


def bounded_advice(finding: Finding) -> str:
    """Return the advice for growth that is not a leak but may still need a remedy, or ""."""
    return finding.advice if finding.kind in _WITH_REMEDY or finding._is_wasteful else ""


def set_aside(report: Report) -> list[str]:
    """Return a phrase for each kind of noise, with its size."""
    return [f"{size(entry.bytes_delta, signed=True)} {entry.reason}" for entry in report.noise]


def balance_terms(parts: Balance) -> dict[str, int]:
    """Return the known parts of the total growth, by name."""
    terms = {
        "findings": parts.findings,
        "other objects": parts.other_objects,
        "noise": parts.noise,
        "allocator slack": parts.allocator_slack,
        "unexplained": parts.unexplained,
    }
    return {name: value for name, value in terms.items() if value is not None}


def balance_sum(parts: Balance) -> str:
    """Return the total growth, written as the sum of its parts."""
    known = balance_terms(parts)
    subject = "Objects" if parts.process_delta is None else "Process"
    return f"{subject} {size(sum(known.values()), signed=True)} = " + " + ".join(
        f"{name} {size(value)}" for name, value in known.items()
    )


def shape(forecast: Forecast) -> str:
    """Return a sentence on how memory moved over a timeline."""
    subject = "Memory" if forecast.subject == "memory" else forecast.subject
    text, is_level = f"{subject} {_SHAPES[forecast.shape]}", forecast.fit.state == "levelled"
    if (is_level and forecast.verdict != "no-leak") or (forecast.is_provisional and forecast.verdict == "leak"):
        return f"{text}, but some of its objects grow"
    return f"{subject} rose, but does not leak" if forecast.verdict == "no-leak" and not is_level else text


def forecast_rate(forecast: Forecast) -> str:
    """Return how fast memory grows over a timeline, and its trend."""
    if forecast.bytes_per_second is None:
        doubt = f" +/- {size(forecast.fit.error)}" if forecast.fit.error else ""
        text = f"{size(forecast.fit.rate, signed=True)}{doubt} per {forecast.step}"
    else:
        text = speed(forecast.bytes_per_second, error=forecast.bytes_per_second_error)
    if forecast.is_provisional:
        return f"{text}, provisional"
    if forecast.fit.state == "growing":
        return f"{text}, {forecast.trend}"
    if abs(forecast.fit.rate) < (forecast.fit.error or 0):
        return f"{text}, which is within the noise"
    return text if forecast.shape == "level" else f"{text} lately"


def time_left(forecast: Forecast) -> str:
    """Return when memory will run out, or "" if there is no estimate."""
    if forecast.seconds_until_limit is not None:
        left = duration(forecast.seconds_until_limit)
    elif forecast.steps_until_limit is not None:
        left = plural(round(forecast.steps_until_limit), forecast.step or "step")
    else:
        return ""
    limit = _LIMITS.get(forecast.limit_kind or "", "the limit of {}").format(size(forecast.limit_bytes or 0))
    where = f" ({limit})" if forecast.limit_bytes else ""
    sooner = " or sooner" if forecast.trend == "accelerating" else ""
    return f"memory runs out in about {left}{sooner}{where}"
