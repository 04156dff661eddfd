"""Checks a report against a project's accepted findings and budgets."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator

from snapdiff.analysis.explain.findings import finding_id
from snapdiff.model.config import Budget, Config, Rule
from snapdiff.model.report import Finding, Gate, Report
from snapdiff.model.units import plural, size


def _fits(rule: Rule, finding: Finding) -> bool:
    holders, types = [finding.holder or "", *finding._first_found, *finding.other_holders], finding.types or [""]
    ids = None, finding.id, *(finding_id(path, types[0]) for path in finding._first_found[:1])
    return rule.id in ids and any(map(rule.fits_holder, holders)) and rule.fits_type(types[0])


def _judged(finding: Finding, rules: tuple[Rule, ...]) -> Finding:
    for rule in rules:
        if _fits(rule, finding):
            most = rule.most_bytes_per_interval
            if most is None or finding.bytes_per_interval <= most:
                return dataclasses.replace(finding, accepted=rule.reason)
            detail = f"It is accepted only up to {size(most)} per interval."
            finding = dataclasses.replace(finding, details=[*finding.details, detail])
    return finding


def _failures(findings: list[Finding], report: Report, budget: Budget) -> Iterator[str]:
    per_interval = sum(finding.bytes_per_interval for finding in findings)
    if findings and (budget.bytes_per_interval, budget.bytes_per_hour) == (None, None):
        yield f"{plural(len(findings), 'finding')} not accepted."
    elif findings and not per_interval:
        yield "These snapshots have no sizes, so the budget cannot be applied to their findings."
    if budget.bytes_per_interval is not None and per_interval > budget.bytes_per_interval:
        yield f"{size(per_interval)} leaks per interval, over the budget of {size(budget.bytes_per_interval)}."
    if budget.bytes_per_hour is not None:
        per_hour = 3600 * sum(finding.bytes_per_second or 0 for finding in findings)
        if any(finding.bytes_per_second is None for finding in findings):
            yield "These snapshots have no times, so bytes-per-hour cannot be applied. Use bytes-per-interval."
        elif per_hour > budget.bytes_per_hour:
            yield f"{size(per_hour)} leaks an hour, over the budget of {size(budget.bytes_per_hour)}."
    parts = report.balance
    growth = parts.findings + parts.other_objects if parts.process_delta is None else parts.process_delta - parts.noise
    if budget.process_growth is not None and growth > budget.process_growth:
        yield f"The process grew by {size(growth)}, over the budget of {size(budget.process_growth)}."


def gated(report: Report, config: Config) -> Report:
    """Return the report with its accepted findings marked and its gate decided.

    The verdict does not change: a leak that is accepted is still a leak.
    """
    if not (config.accept or config.noise or config.budget != Budget()):
        return report
    findings = [_judged(finding, config.accept) for finding in report.findings]
    failures = list(_failures([finding for finding in findings if finding.accepted is None], report, config.budget))
    unused = [f"accept: {rule}" for rule in config.accept if not any(_fits(rule, finding) for finding in findings)]
    unused += [f"noise: {rule}" for rule in config.noise if rule not in report._used_rules]
    warnings = [f"{config.source} has an entry that matches nothing now ({entry}). Remove it." for entry in unused]
    gate = Gate(not failures, failures, unused)
    return dataclasses.replace(report, findings=findings, gate=gate, warnings=[*report.warnings, *warnings])


def fails(report: Report) -> bool:
    """Whether the report should fail a build."""
    return not report.gate.passed if report.gate else bool(report.findings)
