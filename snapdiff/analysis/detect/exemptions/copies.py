"""Growth of what a call is making, just as a timer stops it, from something else that grows."""

from __future__ import annotations

from snapdiff.analysis.detect.authors import author_of_root
from snapdiff.analysis.detect.blame import Suspect
from snapdiff.analysis.detect.exemptions.exemption import Exemption
from snapdiff.analysis.detect.routes import is_temporary
from snapdiff.analysis.series.working_set import MOST_COPIES, has_floors
from snapdiff.storage.schema import Origin, Root

COPY = Exemption(
    "working", "seems to be a call's passing copy of something else that grows", "Look again once that has stopped."
)


def passing_copies(suspects: list[Suspect]) -> list[Suspect]:
    """Return the suspects that are new each time, and that the floors show to be copies of other growth."""
    passing = [suspect for suspect in suspects if _is_passing(suspect)]
    original_bytes = sum(suspect.gained_bytes for suspect in suspects if suspect not in passing)
    return [suspect for suspect in passing if _is_copy(suspect, original_bytes)]


def _is_copy(suspect: Suspect, original_bytes: int) -> bool:
    lines, series = suspect.line_memory, suspect.bytes
    if not has_floors(suspect.growth) or len(series) < 3:
        return False
    # A value that a long call keeps rebuilding is new each time too, but the program is never without it.
    is_beside_a_leak = 0 < suspect.gained_bytes <= MOST_COPIES * original_bytes and not lines.raises_the_programs_floor(
        series
    )
    return is_beside_a_leak or lines.is_copy(series)


def _is_passing(suspect: Suspect) -> bool:
    """Whether none of it has stayed, and only an expression, native code or the call of another's function has it."""
    tree, stayed = suspect.growth.tree, suspect.stayed
    if not suspect.growth.trends.is_by_timer or not len(stayed) or stayed.any():
        return False
    if suspect.kind == Root.NATIVE or is_temporary(tree, suspect.example):
        return True
    return suspect.kind == Root.STACK and author_of_root(tree, tree.objects.lineage(suspect.example)[0]) != Origin.USER
