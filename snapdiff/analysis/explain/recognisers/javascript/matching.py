"""Finds a kind of object in a JavaScript leak by a pattern, since engines and their versions name it differently."""

from __future__ import annotations

import re

import numpy as np

from snapdiff.analysis.explain.evidence import Evidence, Growing


def growing(evidence: Evidence, pattern: str) -> Growing | None:
    """The topmost type of such a name that grows about as fast as the entries do."""
    names = [found.info.name for found in evidence.types if re.fullmatch(pattern, found.info.name)]
    return evidence.find(*names)


def keeping(evidence: Evidence, pattern: str) -> Growing | None:
    """A growing type of such a name that keeps most of the leak, or is a second holder of it, and no mere part."""
    growth = evidence.leak.growth
    for found in (found for found in evidence.types if re.fullmatch(pattern, found.info.name)):
        is_part = np.isin(growth.nodes.lineage(int(growth.node_of[found.objects[-1]])), evidence.leak.main.tops).any()
        if found.share >= 0.5 or (evidence.find(found.info.name) and not is_part):
            return found
    return None
