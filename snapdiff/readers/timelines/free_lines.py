"""Logs without columns, such as `3/14/2024 9:05 PM used -> 2GB`: each line has a time and an amount somewhere."""

from __future__ import annotations

import re
from collections import Counter, defaultdict

from snapdiff.readers.timelines.amounts import NUMBER, UNIT
from snapdiff.readers.timelines.headings import kind_of
from snapdiff.readers.timelines.hints import Unclear
from snapdiff.readers.timelines.log import Log, Reading
from snapdiff.readers.timelines.times import split_off_time

_LONGEST_LINE = 2000
_FIGURE = NUMBER.replace("_ ", "_")  # here a space separates two numbers
_AMOUNT = re.compile(rf"(?<![\w.,])({_FIGURE})(?: ?/ ?({_FIGURE}))?\s?({UNIT})(?![\w/]\w|\w)", re.IGNORECASE)
_NAMED = re.compile(rf"([A-Za-z_]{{2,40}})\W{{0,4}}?[=:>] ?({_FIGURE})(?![\w%])")
_LAST_NUMBER = re.compile(rf"(?<![\w.,])({_FIGURE})\W{{0,3}}\Z")
_HEADINGS = {"private": "private memory", "gpu": "GPU memory", "free": "free memory", "minor": "peak or virtual memory"}
_MOST = 0.6


def _amounts(text: str) -> list[tuple[str, str]]:
    """Each amount after its kind, which the nearest words tell."""
    found: list[tuple[str, str]] = []
    start = 0
    matches = list(_AMOUNT.finditer(text))
    words_follow = len(matches) > 1 and not re.search("[A-Za-z]", text[: matches[0].start()])
    for match in matches:
        before = re.split(r"[,;|]|[=:] ?[-\d.]+\S* ", text[start : match.start()].rstrip(",;| "))[-1]
        after = "".join(re.findall(r"\A ?([A-Za-z]+)", text[match.end() :]))
        kind = kind_of(after if words_follow else " ".join(before.split()[-3:]))
        if found and re.fullmatch(r"\s*(/|of|out of)\s*", before):
            kind = "limit"
        elif kind in ("unnamed", "other") and len(matches) == 1:
            kind = kind_of(after)
        found.append((kind, f"{match[1]} {match[3]}"))
        found += [("limit", f"{match[2]} {match[3]}")] if match[2] else []
        start = match.end()
    return found


def _unitless(text: str) -> list[tuple[str, str]]:
    named = [(name, value) for name, value in _NAMED.findall(text) if kind_of(name) not in ("unnamed", "other")]
    return named or [("memory", match[1]) for match in [_LAST_NUMBER.search(text)] if match]


def read(lines: list[str]) -> Log:
    parts = [(number, *split_off_time(line[:_LONGEST_LINE])) for number, line in enumerate(lines, 1) if line.strip()]
    has_units = any(_AMOUNT.search(rest) for _, _, rest in parts)
    by_kind: defaultdict[str, list[Reading]] = defaultdict(list)
    untimed, waiting = [], ""
    for number, time, rest in parts:
        amounts = _amounts(rest) if has_units else _unitless(rest)
        if not amounts:
            waiting = time or waiting  # as from `date; nvidia-smi`
            continue
        if not time and not waiting:
            untimed.append(number)
        seen: Counter[str] = Counter()
        for kind, value in amounts if time or waiting else ():
            seen[kind] += 1
            if seen[kind] == 1:
                by_kind[kind].append(Reading(number, time or waiting, value))
        waiting = ""
    if not by_kind:
        cause = f"has no time on line {untimed[0]}" if untimed and has_units else "has no readings of memory over time"
        raise Unclear(f"{cause}. Give each line a time and an amount, such as: 2024-03-14 21:05 2.5 GB")
    log = Log(by_kind if not has_units else _by_heading(by_kind))
    used = {reading.line for readings in log.columns.values() for reading in readings}
    left_out = sorted(
        {*untimed * has_units, *(reading.line for readings in by_kind.values() for reading in readings)} - used
    )
    if left_out:
        log.warnings.append(
            f"has amounts without a time or not of memory, which were left out: first on line {left_out[0]}."
        )
    return log


def _by_heading(by_kind: dict[str, list[Reading]]) -> dict[str, list[Reading]]:
    """Where most lines say that they are of memory, one that does not is of something else, such as a saved file."""
    named = by_kind.pop("memory", [])
    unnamed = sorted([*by_kind.get("unnamed", []), *by_kind.get("other", [])])
    named_lines = {reading.line for reading in named}
    if len(named) < max(_MOST * (len(named) + len(unnamed)), 10) and not _stand_apart(named, unnamed):
        named = sorted([*named, *(reading for reading in unnamed if reading.line not in named_lines)])
    columns = {"memory": named, "limit": by_kind.get("limit", [])}
    columns |= {heading: by_kind.get(kind, []) for kind, heading in _HEADINGS.items()}
    return {heading: readings for heading, readings in columns.items() if readings}


def _stand_apart(named: list[Reading], unnamed: list[Reading]) -> bool:
    """A program writes the same words each time, and a person does not."""
    return len(named) >= 3 and len(named) >= len(unnamed) and all(reading.time.count(":") >= 2 for reading in named)
