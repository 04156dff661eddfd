"""Totals memory that belongs to no object by the line of the user's code that allocated it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence

from snapdiff.inprocess.interpreter.origins import Origins
from snapdiff.inprocess.native.exports import RawFrame
from snapdiff.storage.schema import Frame, Origin, SiteTotal

_MOST_FRAMES = 25


def program_site(origins: Origins, stack: Sequence[RawFrame]) -> int | None:
    """Return the depth of the frame that stands for a stack, or None if a profiler or an import made the allocation.

    That is the innermost frame of the user's code, or else of a library, or else of any code.
    """
    ranks = []
    for filename, line, _ in stack:
        origin = origins.of_file(filename).origin if line else Origin.RUNTIME
        if origin == Origin.PROFILER or filename.startswith("<frozen importlib"):
            return None
        ranks.append(origin)
        if origin == Origin.USER:
            break
    return ranks.index(min(ranks)) if ranks else None


def largest_sites(
    allocations: Iterable[tuple[int, Sequence[RawFrame]]], most: int = 20, origins: Origins | None = None
) -> list[SiteTotal]:
    """Return the program's sites that allocated most, each with its total and its heaviest stack."""
    origins = origins or Origins()
    totals: Counter[tuple[str, int]] = Counter()
    heaviest: dict[tuple[str, int], tuple[int, Sequence[RawFrame]]] = {}
    for size_bytes, stack in allocations:
        if (depth := program_site(origins, stack)) is not None:
            site = stack[depth][:2]
            totals[site] += size_bytes
            if site not in heaviest or size_bytes > heaviest[site][0]:
                heaviest[site] = size_bytes, stack[: max(_MOST_FRAMES, depth + 1)]
    # most_common(n) would import heapq, and the program may have no file descriptor left.
    return [
        SiteTotal(total, tuple(_frame(origins, *frame) for frame in heaviest[site][1]))
        for site, total in totals.most_common()[:most]
    ]


def _frame(origins: Origins, filename: str, line: int, function: str) -> Frame:
    if not line:  # a shared library
        return Frame(filename, 0, function, int(Origin.RUNTIME))
    source = origins.of_file(filename)
    return Frame(source.path, line, "" if function.startswith("<") else function, int(source.origin), source.tool)
