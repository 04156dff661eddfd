"""What snapdiff tells an agent, and by which ways."""

from __future__ import annotations

import json
from typing import NamedTuple

RUN_VARIABLE = "SNAPDIFF_RUN"  # the settings, for every Python that `run` starts
PROBE_VARIABLE = "SNAPDIFF_PROBE"  # the folder in which an exported probe looks for triggers
TRIGGER = "trigger"
# A file in the folder, without which agents stop. Under `attach` it must also be fresh, as snapdiff may be killed.
LEASE = ".recording"
DISK_BYTES = 2_000_000_000


class Settings(NamedTuple):
    folder: str
    every_s: float
    may_slow_down: bool = False  # lengthen the interval, where captures would take much of it
    sites: str = "windows"  # or "always", or "never"
    native: bool = False
    disk_bytes: int = DISK_BYTES
    snapshots: int = 0  # how many; 0 for no end
    is_attached: bool = False

    def as_text(self) -> str:
        return json.dumps(self._asdict())

    @classmethod
    def from_text(cls, text: str) -> Settings:
        return cls(**{name: value for name, value in json.loads(text).items() if name in cls._fields})
