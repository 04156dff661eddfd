"""The sentences that the text and the Markdown reports share."""

from __future__ import annotations

from snapdiff.model.report import Balance, Finding, Report
from snapdiff.model.units import change, duration, plural, short_name, size

VERDICTS = {"leak": "LEAK", "suspect": "SUSPECT", "no-leak": "NO LEAK"}
TABLE_TITLES = {"type": "type", "site": "allocation site", "holder": "holder"}


def headline(report: Report) -> str:
    span = plural(len(report.snapshots), "snapshot")
    if report.elapsed_s is not None and report.elapsed_s > 0:
        span += f" ({duration(report.elapsed_s)})"
    if (
        len(set(report.snapshots)) == 1
        and len(report.snapshots) == 2
        and not (report.findings or any(report.growth.values()))
    ):
        return "This is one state alone, which cannot show growth"
    if not report.findings:
        return f"Nothing grows without bound over {span}"
    count, parts = len(report.findings), report.balance
    subject = f"{plural(count, 'finding')} {'explains' if count == 1 else 'explain'}"
    # Shares are of the program's own growth: a profiler's data and the allocator's slack would distort them.
    # The size of that data is only known roughly, and the error lands in what is unexplained.
    total = parts.findings + max(parts.other_objects, 0) + max((parts.unexplained or 0) - abs(parts.noise) // 2, 0)
    if parts.findings <= 0:
        return f"{plural(count, 'finding')} over {span}"
    return f"{subject} {parts.findings / total:.0%} of the growth over {span}"


def rate(finding: Finding, report: Report) -> str:
    parts = [size(finding.bytes_per_interval, signed=True)] if any(finding.bytes_by_snapshot) else []
    if finding.count_per_interval:
        parts.insert(0, f"{change(finding.count_per_interval)} {short_name(finding.types[0])}")
    intervals = len(report.snapshots) - 1
    text = " and ".join(parts) + (" per interval" if intervals > 1 else "")
    # Over a few seconds, the captures themselves are most of the time.
    if report.elapsed_s and report.elapsed_s / intervals >= 20:
        text += f" ({size(finding.bytes_per_interval * intervals / report.elapsed_s * 3600)} an hour)"
    return text if finding.trend == "unknown" else f"{text}, {finding.trend}"


def facts(finding: Finding) -> list[tuple[str, str]]:
    """The paths and the lines of a finding, each after its caption."""
    rows = [("held by", finding.holder)] if finding.holder else []
    rows += [("and by", holder) for holder in finding.other_holders]
    rows += [("named", ", ".join(finding.names))] if finding.names else []
    return rows + [("and at" if position else "made at", site) for position, site in enumerate(finding.sites)]


def bounded(finding: Finding) -> str:
    return ": ".join(filter(None, (finding.holder or "".join(finding.sites[:1]), finding.title)))


def set_aside(report: Report) -> list[str]:
    return [f"{size(entry.bytes_delta, signed=True)} {entry.reason}" for entry in report.noise]


def balance_sum(parts: Balance) -> str:
    terms = {
        "findings": parts.findings,
        "other objects": parts.other_objects,
        "noise": parts.noise,
        "allocator slack": parts.allocator_slack,
        "unexplained": parts.unexplained,
    }
    known = {name: value for name, value in terms.items() if value is not None}
    subject = "Objects" if parts.process_delta is None else "Process"
    return f"{subject} {size(sum(known.values()), signed=True)} = " + " + ".join(
        f"{name} {size(value)}" for name, value in known.items()
    )
