"""Chooses the lines to name for a leak: those that make its objects, and those that store them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from snapdiff.analysis.detect.authors import calls_by_author
from snapdiff.analysis.detect.storing import making_stack, users_frame
from snapdiff.analysis.explain.evidence import Evidence
from snapdiff.model.arrays import commonest
from snapdiff.model.stacks import is_import, site_key, site_text
from snapdiff.storage.schema import Frame, Origin

_MINOR_SHARE = 0.02
_MOST_CONSIDERED = 12
_EVENT_LOOPS = ("asyncio/base_events.py", "asyncio/runners.py", "trio/_core/_run.py", "twisted/internet/base.py")
_NO_SAMPLE = "None of them is among the sampled allocations{}. snapdiff run --sites always records every one."
_NOT_SAMPLED = _NO_SAMPLE.format("")
_ONLY_HOLDER_SAMPLED = _NO_SAMPLE.format(", so the line is the one that made their holder grow")
_SITE_OF_HOLDER = "These objects have no allocation stack, so the site is that of their nearest holder."


class Sites(NamedTuple):
    frames: list[Frame]
    stack: list[Frame]  # the commonest of the first
    caveat: str = ""


def is_launcher(stack: list[Frame], frame: Frame) -> bool:
    """Whether a frame only runs the event loop beneath which the stack's work is done."""
    called = stack[: list(map(site_key, stack)).index(site_key(frame))]
    return any(
        one.file in _EVENT_LOOPS and one.function.rpartition(".")[2].startswith(("run", "_run")) for one in called
    )


def starting_lines(stack: list[Frame]) -> list[Frame]:
    """Return the user's innermost line in a stack, or nothing if that only runs an event loop."""
    frame = users_frame(stack)
    return [frame] if frame and not is_launcher(stack, frame) else []


def making_sites(evidence: Evidence) -> Sites:
    """Return the lines that made most of the growth. The user's own come first, however little they made."""
    leak, snapshot, change = evidence.leak, evidence.snapshot, evidence.leak.growth.by_site
    if change is None:
        return Sites([], [])
    inside = change.where(np.isin(change.nodes, leak.nodes))
    totals = inside.totals_by(inside.keys)
    gains = {
        leak.growth.sites[key]: int(gain) for key, gain in zip(totals.keys, totals.bytes_delta, strict=True) if gain > 0
    }
    is_sampled = leak.growth.has_sampled_sites
    if not gains:
        return Sites([], [], _NOT_SAMPLED if is_sampled else "No allocation stack was recorded for these objects.")
    ranked = sorted(gains, key=lambda site: (-gains[site], site_text(site)))
    own = {site_key(frame) for frame in snapshot.stacks.frames if frame.origin == Origin.USER}
    stacks = {
        site: _stack_at(evidence, site) for site in [*ranked[:3], *filter(own.__contains__, ranked)][:_MOST_CONSIDERED]
    }
    # A block that Python uses again keeps its first stack, and an import cannot make what keeps growing.
    ranked = [site for site in ranked if not any(map(is_import, stacks.get(site, ())))] or ranked
    users = [site for site in ranked if site in own and site in stacks]
    users = [site for site in users if not (stacks[site] and is_launcher(stacks[site], site))] or users
    sites = [site for some in (users, [s for s in ranked[:3] if s not in own and s in stacks]) for site in some]
    least = _MINOR_SHARE * gains[sites[0]] if sites else 0
    sites = [site for site in sites if gains[site] >= least][:3] or ranked[:1]
    # A thread or a task is small beside what it keeps, but the line that starts it is the one to change.
    maker = users_frame(making_stack(leak.growth, evidence.lead.objects))
    if maker and site_key(maker) in users and site_key(maker) not in sites:
        sites = [*sites[:2], site_key(maker)]
    stack = stacks.get(sites[0]) or _stack_at(evidence, sites[0])
    if _is_only_holder_sampled(evidence):
        return Sites(sites, stack, _ONLY_HOLDER_SAMPLED)
    has_stack = stack or is_sampled or snapshot.stack_of is None
    return Sites(sites, stack, "" if has_stack else _SITE_OF_HOLDER)


def _is_only_holder_sampled(evidence: Evidence) -> bool:
    snapshot, objects = evidence.snapshot, evidence.leak.objects
    if evidence.grows_in_size or not snapshot.about.is_sampled or snapshot.stack_of is None:
        return False
    return bool(np.isin(objects[snapshot.stack_of[objects] > 0], evidence.leak.main.containers).all())


def _stack_at(evidence: Evidence, site: Frame) -> list[Frame]:
    """Return the commonest stack of the leaked objects that have this site."""
    snapshot, numbers = evidence.snapshot, evidence.stack_numbers
    is_site = np.array(
        [*(frame.line == site.line and site_key(frame) == site for frame in snapshot.stacks.frames), False]
    )
    numbers = numbers[is_site[snapshot.stacks.sites[numbers]]]
    return snapshot.stacks[commonest(numbers)] if len(numbers) else []


def storing_sites(evidence: Evidence) -> list[Frame]:
    """Return the user's line that stores the objects or leads there, and then the line of each library beneath it."""
    stack = [frame for frame in evidence.storing_stack if frame.line]
    lines: list[Frame] = []
    for author, frames in calls_by_author(evidence.snapshot, stack):
        if author == Origin.USER:
            return [*frames[: not is_launcher(stack, frames[0])], *lines][:3] or stack[:1]
        lines.append(frames[0])
    return lines[:1] or stack[:1]
