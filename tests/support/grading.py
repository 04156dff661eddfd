"""Grades JSON reports against known answers. Each grader returns the faults, so a right report gives an empty list."""

import itertools
import re
from collections import Counter


def _names(text, word):
    return re.search(rf"(?<!\w){re.escape(word)}(?!\w)", text) is not None


def _short(type_name):
    return type_name.rpartition(".")[2]


def _is_near(value, truth, factor):
    return value is not None and truth / factor <= value <= truth * factor


def _is_held_by(finding, words):
    paths = [finding["holder"] or "", *finding["other_holders"][:3]]
    return any(_names(path, word) for path in paths for word in words)


def _is_made_at(finding, words):
    return any(_names(site, word) for site in finding["sites"][:1] for word in words)


def _failed(subject, checks):
    return [f"{subject}: wrong {name}" for name, is_right in checks.items() if not is_right]


def _verdict_faults(report, leaks):
    expected = ("leak" if len(report["snapshots"]) > 2 else "suspect") if leaks else "no-leak"
    return _failed(report["verdict"], {"verdict": report["verdict"] == expected})


def program_faults(report, truth, intervals=1):
    """Grade a Python program against its `truth.json`. The snapshots are `intervals` apart."""
    faults, findings, leaks = _verdict_faults(report, truth["leaks"]), report["findings"], truth["expected"]
    if len(findings) != len(leaks):
        return [*faults, f"{len(leaks)} findings expected: {[finding['title'] for finding in findings]}"]
    pairings = (zip(order, leaks, strict=True) for order in itertools.permutations(findings))
    graded = ([fault for pair in pairing for fault in _python_leak_faults(*pair, intervals)] for pairing in pairings)
    return faults + min(graded, key=len)


def _python_leak_faults(finding, leak, intervals):
    """Only the first type and the first site count. A native leak has no type, and no site without memray."""
    checks = {"size": _is_near(finding["bytes_per_interval"], intervals * leak["bytes_per_interval"], 2)}
    if leak["types"]:
        checks["type"] = any(_short(name) in leak["types"] for name in finding["types"][:1])
        checks["site"] = _is_made_at(finding, leak["site"])
    if leak["holder"]:
        checks["holder"] = _is_held_by(finding, leak["holder"])
    return _failed(finding["title"], checks)


def unity_series_faults(report, truth):
    """Grade a Unity series against the `truth` of its `expected.json`. Leaks of one type may share a finding."""
    faults, matched = _verdict_faults(report, truth["leaks"]), []
    for leak in truth["leaks"]:
        if finding := next((finding for finding in report["findings"] if _is_about(finding, leak)), None):
            matched.append(finding)
            faults += _unity_leak_faults(finding, leak, truth["leaks"])
        elif "via" not in leak:  # the finding of the leak that holds this one may cover it
            faults.append(f"{leak['name'] or leak['type']}: not found")
    if untracked := truth.get("untracked_bytes_per_interval"):
        without_type = [finding for finding in report["findings"] if not finding["types"]][:1]
        matched += without_type
        unexplained = (report["balance"]["unexplained"] or 0) / (len(report["snapshots"]) - 1)
        sizes = [unexplained, *(finding["bytes_per_interval"] for finding in without_type)]
        faults += _failed("untracked growth", {"size": any(_is_near(size, untracked, 1.25) for size in sizes)})
    if truth["noise"]:
        set_aside = {name for row in report["noise"] if row["bytes_delta"] > 0 for name in row["types"]}
        faults += _failed("noise", {"types": set_aside & set(truth["noise"])})
    return faults + [f"{finding['title']}: extra" for finding in report["findings"] if finding not in matched]


def _is_about(finding, leak):
    has_name = not leak["name"] or leak["name"] in finding["names"][:3]
    return has_name and _short(leak["type"]) in map(_short, finding["types"][:1])


def _unity_leak_faults(finding, leak, leaks):
    joint_count = sum(other["count_per_interval"] for other in leaks if _is_about(finding, other))
    counts = (leak["count_per_interval"], joint_count)
    checks = {"count": any(_is_near(finding["count_per_interval"], count, 1.25) for count in counts)}
    if leak["holder"]:
        checks["holder"] = _is_held_by(finding, [_short(leak["holder"])])
    if "allocated_under" in leak:
        checks["site"] = _is_made_at(finding, leak["allocated_under"])
    if "native_bytes_per_interval" in leak:
        checks["size"] = _is_near(finding["bytes_per_interval"], leak["native_bytes_per_interval"], 2)
    return _failed(finding["title"], checks)


def unity_totals_faults(shown, expected):
    """Grade the output of `snapdiff show` against the totals that independent readers found in the same file."""
    counts, sizes = Counter(), Counter()
    for row in shown["types"]:
        counts[row["space"], row["key"]] += row["count"]
        sizes[row["space"], row["key"]] += row["bytes"]
    faults = _failed("dead objects", {"count": counts["heap", "AbandonedPlan"] == 0})
    for name, row in expected["native_by_type"].items():
        has_size = sizes["native", name] + sizes["gpu", name] == row["bytes"]
        faults += _failed(f"native {name}", {"count": counts["native", name] == row["count"], "size": has_size})
    for name, row in expected["managed_by_type"].items():
        has_size = sizes["heap", name] in (row["bytes"], row.get("meta_bytes"))
        faults += _failed(name, {"count": counts["heap", name] == row["count"], "size": has_size})
    return faults
