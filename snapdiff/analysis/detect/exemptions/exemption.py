"""A reason for which some growth is not a leak."""

from __future__ import annotations

from typing import NamedTuple


class Exemption(NamedTuple):
    kind: str
    title: str  # follows the name of the type
    advice: str
    bound_bytes: int | None = None
    native_share: float = 0  # of the bytes of its objects, the native memory that they seem to own besides


LEVELLED = Exemption("plateau", "stopped growing", "Nothing to fix, unless it rises again in later snapshots.")
BELOW_THRESHOLDS = Exemption("plateau", "now grows by less than the thresholds", "Lower --min-bytes to follow it.")
WITHIN_SAMPLING_ERROR = Exemption("sampling", "differs by no more than the error of sampling", "Nothing to fix.")
