"""Totals memory that belongs to no object by the line of the user's code that allocated it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence

from snapdiff.inprocess.interpreter.origins import Origins
from snapdiff.inprocess.native.exports import RawFrame
from snapdiff.storage.schema import Frame, Origin, SiteTotal

_MOST_FRAMES = 25
_MOST_STACKS, _FRAMES_BELOW_SITE = 100, 3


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
    allocations: Iterable[tuple[int, Sequence[RawFrame]]],
    most: int = 20,
    origins: Origins | None = None,
    by_library: bool = False,
) -> list[SiteTotal]:
    """Return the program's sites that allocated most, each with its total and its heaviest stack.

    With `by_library`, a site has a total for each shared library that allocated there.
    """
    origins = origins or Origins()
    totals: Counter[tuple[str, int, str]] = Counter()
    heaviest: dict[tuple[str, int, str], tuple[int, Sequence[RawFrame]]] = {}
    for size_bytes, stack in allocations:
        if (depth := program_site(origins, stack)) is not None:
            site = *stack[depth][:2], stack[0][0] if by_library and not stack[0][1] else ""
            totals[site] += size_bytes
            if site not in heaviest or size_bytes > heaviest[site][0]:
                heaviest[site] = size_bytes, stack[: max(_MOST_FRAMES, depth + 1)]
    # most_common(n) would import heapq, and the program may have no file descriptor left.
    return [
        SiteTotal(total, tuple(frame_of(origins, *frame) for frame in heaviest[site][1]))
        for site, total in totals.most_common()[:most]
    ]


def site_ranges(ranges: Iterable[tuple[int, Sequence[RawFrame]]]) -> tuple[list[SiteTotal], list[SiteTotal]]:
    """Return the least and the most of the program's largest sites, from what `sampler_take_ranges` has packed."""
    origins, least, most = Origins(), Counter[RawFrame](), Counter[RawFrame]()
    for packed, stack in ranges:
        if (depth := program_site(origins, stack)) is not None:
            most[stack[depth]] += packed >> 32 << 10
            least[stack[depth]] += (packed & 0xFFFFFFFF) << 10
    sites = {site: (frame_of(origins, *site),) for site, _ in most.most_common()[:_MOST_STACKS]}
    floors, ceilings = ([SiteTotal(totals[site], stack) for site, stack in sites.items()] for totals in (least, most))
    return floors, ceilings


def largest_stacks(allocations: Iterable[tuple[int, Sequence[RawFrame]]]) -> list[SiteTotal]:
    """Return the program's stacks that allocated most. Each of the others is cut down to its site, and added up."""
    origins = Origins()
    totals: Counter[tuple[tuple[RawFrame, ...], RawFrame]] = Counter()
    for size_bytes, stack in allocations:
        if (depth := program_site(origins, stack)) is not None:
            kept = tuple(stack[max(depth - _FRAMES_BELOW_SITE, 0) : depth + _MOST_FRAMES])
            totals[kept, stack[depth]] += size_bytes
    merged: Counter[tuple[RawFrame, ...]] = Counter()
    for rank, ((kept, site), size_bytes) in enumerate(totals.most_common()):
        merged[kept if rank < _MOST_STACKS else (site,)] += size_bytes
    return [
        SiteTotal(total, tuple(frame_of(origins, *frame) for frame in kept))
        for kept, total in merged.most_common()[: 2 * _MOST_STACKS]
    ]


def frame_of(origins: Origins, filename: str, line: int, function: str) -> Frame:
    if not line and not filename.startswith("<"):  # a shared library
        return Frame(origins.of_shared_library(filename), 0, function, int(Origin.RUNTIME))
    source = origins.of_file(filename)
    return Frame(source.path, line, "" if function.startswith("<") else function, int(source.origin), source.tool)
