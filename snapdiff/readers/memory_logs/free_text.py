"""Reads logs without columns, such as `3/14/2024 9:05 PM used -> 2GB`, with a time and an amount on each line."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from typing import NamedTuple

from snapdiff.readers.memory_logs.amounts import NUMBER, UNIT
from snapdiff.readers.memory_logs.headings import kind_of
from snapdiff.readers.memory_logs.hints import Unclear
from snapdiff.readers.memory_logs.log import Log, Reading, is_interleaved
from snapdiff.readers.memory_logs.times import split_off_time

_NUMBER = NUMBER.replace("_ ", "_")  # here a space separates two numbers
_AMOUNT = re.compile(rf"(?<![\w.,])({_NUMBER})(?: ?/ ?({_NUMBER}))?\s?({UNIT})(?![\w/]\w|\w)", re.IGNORECASE)
_NAMED = re.compile(rf"([A-Za-z_]{{2,40}})\W{{0,4}}?[=:>] ?({_NUMBER})(?![\w%])")
_ONLY_NUMBER = re.compile(rf"\D*?(?<![\w.,])({_NUMBER})\W*").fullmatch
_SOURCE = re.compile(
    r"\b(?:worker|pid|rank|process|gpu|node|pod)[ _=:#-]{0,2}\d+\b(?![.,]?\d* ?[kmgt]i?b)", re.IGNORECASE
)
_HEADINGS = {"private": "private memory", "gpu": "GPU memory", "free": "free memory", "minor": "peak or virtual memory"}
_PLAIN = ("memory", "unnamed", "other")
_MOST = 0.6


class _Amount(NamedTuple):
    kind: str
    value: str
    word: str = ""  # the one before it


def _amounts(text: str) -> list[_Amount]:
    """Return the amounts in a line, each classified by the words nearest to it."""
    found: list[_Amount] = []
    start, matches = 0, list(_AMOUNT.finditer(text))
    words_follow = len(matches) > 1 and not re.search("[A-Za-z]", text[: matches[0].start()])
    for match in matches:
        before = re.split(r"[,;|]|[=:] ?[-\d.]+\S* ", text[start : match.start()].rstrip(",;| "))[-1]
        after = "".join(re.findall(r"\A ?([A-Za-z]+)", text[match.end() :]))
        kind = kind_of(after if words_follow else " ".join(before.split()[-3:]))
        if found and re.fullmatch(r"\s*(/|of|out of)\s*|\(", before):
            kind = "limit"
        elif found and before.strip() in ("->", "=>"):  # before and after a collection
            kind = found.pop().kind
        elif match[1][0] in "+-" and len(matches) > 1:
            kind = "change"
        elif kind in ("unnamed", "other") and len(matches) == 1:
            kind = kind_of(after)
        word = after if words_follow else "".join(re.findall(r"[A-Za-z_]+", before)[-1:])
        found.append(_Amount(kind, f"{match[1].lstrip('-')} {match[3]}", word))
        found += [_Amount("limit", f"{match[2]} {match[3]}")] if match[2] else []
        start = match.end()
    return found


def _unitless(text: str) -> list[_Amount]:
    named = [_Amount(name, value) for name, value in _NAMED.findall(text) if kind_of(name) not in ("unnamed", "other")]
    return named or [_Amount("memory", match[1]) for match in [_ONLY_NUMBER(text)] if match]


def _sources(rests: list[str]) -> list[str]:
    """Return the process that each line is about, where the lines of several are interleaved."""
    named = [" ".join(_SOURCE.findall(rest)) for rest in rests]
    worded = [" ".join(re.findall(r"[\w-]+", _AMOUNT.sub("", rest))) for rest in rests]
    is_repeated = min(Counter(worded).values(), default=0) >= 3
    return named if is_interleaved(named) else worded if is_repeated and is_interleaved(worded) else [""] * len(rests)


def read(lines: list[str]) -> Log:
    """Return the readings in the lines. Raise `Unclear` if no amount has a time."""
    parts = [(number, *split_off_time(line)) for number, line in enumerate(lines, 1) if line.strip()]
    has_units = any(_AMOUNT.search(rest) for _, _, rest in parts)
    timed, untimed, waiting = [], [], ""
    for number, time, rest in parts:
        if not (amounts := _amounts(rest) if has_units else _unitless(rest)):
            waiting = time or waiting  # as from `date; nvidia-smi`
        elif time or waiting:
            timed.append((number, time or waiting, rest, amounts))
            waiting = ""
        elif has_units:
            untimed.append(number)
    if not timed:
        cause = f"has no time on line {untimed[0]}" if untimed else "has no readings of memory over time"
        raise Unclear(f"{cause}. Give each line a time and an amount, such as: 2024-03-14 21:05 2.5 GB")

    # Where lines have several amounts that could each be the memory, each is a column, and all are judged.
    has_several = sum(sum(amount.kind in _PLAIN for amount in row[3]) > 1 for row in timed) >= len(timed) / 2
    by_kind: defaultdict[str, list[Reading]] = defaultdict(list)
    for (number, time, _, amounts), source in zip(timed, _sources([row[2] for row in timed]), strict=True):
        kinds = [
            f"memory {place} ({amount.word})".removesuffix(" ()")
            if has_several and amount.kind in _PLAIN
            else amount.kind
            for place, amount in enumerate(amounts, 1)
        ]
        for kind in dict.fromkeys(kinds):
            by_kind[kind].append(Reading(number, time, amounts[kinds.index(kind)].value, source))
    log = Log(_by_heading(by_kind) if has_units else by_kind)
    used = {reading.line for readings in log.columns.values() for reading in readings}
    if left_out := sorted({*untimed, *(row[0] for row in timed)} - used):
        log.warnings.append(
            f"has amounts without a time or not of memory, which were left out: first on line {left_out[0]}."
        )
    return log


def _by_heading(by_kind: dict[str, list[Reading]]) -> dict[str, list[Reading]]:
    """Turn readings by kind into columns.

    Where most lines say that they are about memory, one that does not is about something else, such as a saved file.
    """
    named = by_kind.get("memory", [])
    unnamed = sorted([*by_kind.get("unnamed", []), *by_kind.get("other", [])])
    named_lines = {reading.line for reading in named}
    if len(named) < max(_MOST * (len(named) + len(unnamed)), 10) and not _look_machine_written(named, unnamed):
        named = sorted([*named, *(reading for reading in unnamed if reading.line not in named_lines)])
    columns = {"memory": named} | {kind: readings for kind, readings in by_kind.items() if kind.startswith("memory ")}
    columns |= {heading: by_kind.get(kind, []) for kind, heading in (_HEADINGS | {"limit": "limit"}).items()}
    return {heading: readings for heading, readings in columns.items() if readings}


def _look_machine_written(named: list[Reading], unnamed: list[Reading]) -> bool:
    """Return whether the lines that name memory look machine-written, so that the others can be left out.

    A program writes the same words each time, and a person does not.
    """
    return len(named) >= 3 and len(named) >= len(unnamed) and all(reading.time.count(":") >= 2 for reading in named)
