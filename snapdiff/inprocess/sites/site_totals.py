"""Totals memory that belongs to no object by the line of the user's code that allocated it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from snapdiff.inprocess.interpreter.origins import Origins
from snapdiff.storage.schema import Frame, Origin, SiteTotal

RawStack = Iterable[tuple[str, int, str]]  # file, line and function, innermost first

_MOST_SITES, _MOST_FRAMES = 20, 25


def largest_sites(allocations: Iterable[tuple[int, RawStack]]) -> list[SiteTotal]:
    """Return the sites that allocated most, each with its total and its heaviest stack.

    What a profiler or an import allocated is left out.
    """
    origins = Origins()
    totals: Counter[Frame] = Counter()
    heaviest: dict[Frame, SiteTotal] = {}
    for size_bytes, raw in allocations:
        stack = tuple(_frame(origins, *entry) for entry in raw)
        site = next((frame for frame in stack if frame.origin == Origin.USER or _is_profiler_or_import(frame)), None)
        site = site or min(stack, key=lambda frame: frame.origin, default=None)
        if site is not None and not _is_profiler_or_import(site):
            totals[site] += size_bytes
            if site not in heaviest or size_bytes > heaviest[site].size_bytes:
                heaviest[site] = SiteTotal(size_bytes, stack[: max(_MOST_FRAMES, stack.index(site) + 1)])
    # most_common(n) would import heapq, and the program may have no file descriptor left.
    return [SiteTotal(total, heaviest[site].stack) for site, total in totals.most_common()[:_MOST_SITES]]


def _frame(origins: Origins, filename: str, line: int, function: str) -> Frame:
    source = origins.of_file(filename)
    return Frame(source.path, line, "" if function.startswith("<") else function, int(source.origin), source.tool)


def _is_profiler_or_import(frame: Frame) -> bool:
    return frame.origin == Origin.PROFILER or frame.file.startswith("<frozen importlib")
