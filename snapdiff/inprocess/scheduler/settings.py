"""The scheduler's settings, and the environment variables and files through which snapdiff controls it."""

from __future__ import annotations

import json
from typing import NamedTuple

from snapdiff.storage.timeline import COLUMNS

RUN_VARIABLE = "SNAPDIFF_RUN"  # the settings, for every Python that `run` starts
PROBE_VARIABLE = "SNAPDIFF_PROBE"  # the folder in which an exported probe looks for triggers
TRIGGER = "trigger"
# Schedulers stop when this file in the folder is gone. Under `attach` it must be fresh too, as snapdiff may be killed.
LEASE = ".recording"
DISK_BYTES = 2_000_000_000


class Settings(NamedTuple):
    """The scheduler's settings. They travel as JSON, and probes exported by earlier releases read these field names."""

    folder: str
    every_s: float
    may_slow_down: bool = False  # follow events instead of `every_s`, which only earlier probes then use
    sites: str = "windows"  # which means sampled; or "always", or "never"
    native: bool = False
    disk_bytes: int = DISK_BYTES
    snapshots: int = 0  # how many; 0 for no end
    is_attached: bool = False
    began_at: float = 0  # the Unix time at which the run began
    values: bool = False  # keep samples of keys and plain values
    empty_columns: int = len(COLUMNS) - COLUMNS.index("event") - 1  # in an event's row of the timeline; for Node

    def as_text(self) -> str:
        return json.dumps(self._asdict())

    @classmethod
    def from_text(cls, text: str) -> Settings:
        """Parse the JSON of `as_text`, and ignore fields that this version does not know."""
        return cls(**{name: value for name, value in json.loads(text).items() if name in cls._fields})
