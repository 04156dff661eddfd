"""Paths from a root to an object, as a programmer would write them."""

from __future__ import annotations

import re

from snapdiff.graph.holders import HolderTree
from snapdiff.graph.trees import Forest
from snapdiff.model.arrays import Ints
from snapdiff.storage.schema import Label, Ref

_LONGEST_CYCLE = 12
_MOST_STEPS = 24


def _without_repeats(steps: list[str]) -> list[str]:
    """Write a run of steps that repeats three times or more as `(run)*`."""
    result, at = [], 0
    while at < len(steps):
        for period in range(1, _LONGEST_CYCLE + 1):
            run, end = steps[at : at + period], at + period
            while steps[end : end + period] == run:
                end += period
            if end - at >= 3 * period and end <= len(steps):
                result.append(f"({''.join(run)})*")
                at = end
                break
        else:
            result.append(steps[at])
            at += 1
    return result


def join_steps(labels: list[Label]) -> str:
    steps = _without_repeats([label.text for label in labels if not label.flags & Ref.HIDDEN])
    if len(steps) > _MOST_STEPS:
        steps[_MOST_STEPS // 2 : -_MOST_STEPS // 2] = [" ... "]
    return "".join(steps).removeprefix(".") or "".join(label.text for label in labels[:1])


def object_path(tree: HolderTree, obj: int, *further: Label) -> str:
    return join_steps([*(tree.labels[label] for label in tree.claimed_as[tree.objects.lineage(obj)]), *further])


def node_path(nodes: Forest, node_labels: Ints, labels: list[Label], node: int) -> str:
    return join_steps([labels[label] for label in node_labels[nodes.lineage(node)]])


def last_name(path: str) -> str:
    """The variable or attribute that a path ends in: `actors` for `game.arena.actors[*]`."""
    names = re.findall(r"\.<closure ([\w$]+)>|(?:^|\.)(?!keys\(\)|Keys\[)(#?[\w$]+)", path)
    return "".join(names[-1]) if names else path
