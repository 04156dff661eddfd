"""A reason for which some growth is not a leak."""

from __future__ import annotations

from typing import NamedTuple


class Exemption(NamedTuple):
    kind: str
    title: str  # follows the name of the type
    advice: str
    bound_bytes: int | None = None


LEVELLED = Exemption("plateau", "stopped growing", "Nothing to fix, unless it rises again in later snapshots.")
SLOWING = Exemption("plateau", "grows ever more slowly", "Take later snapshots, to be sure that it ends.")
UNSTEADY = Exemption(
    "unsteady", "grew, but not steadily", "Take more snapshots, to tell a single step from a leak in bursts."
)
