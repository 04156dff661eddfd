"""Decides when the next snapshot is due. monitor/launch/bootstrap/node_preload.cjs does the same for Node."""

from __future__ import annotations

from snapdiff.storage.schema import Trigger

SHORTEST_S, _LONGEST_S = 0.6, 600
_AGE_SHARE, _MOST_AGE_SHARE = 1 / 3, 2 / 3  # of the time so far
_FIRST_SNAPSHOTS = 4  # a verdict needs them, whatever they cost
_LEAST_PAUSES = 3  # an interval, in units of the time for which a capture stops the program
_USUAL_COSTS, _MOST_COSTS = 20, 200  # intervals, in units of the whole time that a capture takes
_USUAL_PAUSE_S, _LONGEST_PAUSE_S, _LOOKS_PER_INTERVAL = 0.1, 0.25, 100  # each look takes the GIL from the program
_LATE_SHARE, _LONGEST_LATE_S = 0.1, 30
_GROWTH_SHARE, LEAST_GROWTH_BYTES = 0.25, 32_000_000
_QUIET_S, _QUIET_WITHIN_IMPORT_S, _LONGEST_IMPORT_S = 0.3, 2, 30


class FixedSchedule:
    """A snapshot at every interval."""

    def __init__(self, every_s: float, first_at: float) -> None:
        self.every_s, self._due = every_s, first_at

    def pause_s(self, now: float) -> float:
        """Return how long to wait for the next look at the program."""
        return min(self._due - now, _LONGEST_PAUSE_S)

    def trigger(self, now: float, used_bytes: int, modules: int, is_importing: bool) -> Trigger | None:
        """Return why a snapshot is due now, or None. `modules` is how many are imported."""
        return "interval" if now >= self._due else None

    def taken(self, began_at: float, resumed_at: float, now: float, used_bytes: int, spare_bytes: float) -> None:
        """Plan the next snapshot. The program resumed at `resumed_at`, and the file was whole `now`."""
        self._due = max(resumed_at + self.every_s, now + min(0.25, self.every_s))


class EventSchedule:
    """Snapshots early and often, then ever more rarely, and whenever memory has grown much or nears its limit.

    `run_age_s` is how long the run had lasted when this process began. Workers that come and go all through a long
    run would otherwise spend their lives on early snapshots. `spare_bytes` is by how much the process can grow, and
    still have room for a capture.
    """

    def __init__(self, now: float, run_age_s: float, used_bytes: int, spare_bytes: float) -> None:
        self._began_at = self._loaded_at = self._imported_at = self._free_at = now
        self._was_importing = True
        self.every_s = self._shortest_s = min(max(SHORTEST_S, _LATE_SHARE * run_age_s), _LONGEST_LATE_S)
        self._due, self._modules, self._taken = now + self.every_s, 0, 0
        self._highest_bytes, self._near_limit_bytes = used_bytes, _halfway(used_bytes, spare_bytes)
        self._fallen_bytes = -1.0

    def pause_s(self, now: float) -> float:
        if now < self._loaded_at + _QUIET_S:
            return 0.02  # a library that has just been loaded has no lines for its native memory until the next look
        return min(max(_USUAL_PAUSE_S, self.every_s / _LOOKS_PER_INTERVAL), _LONGEST_PAUSE_S)

    def trigger(self, now: float, used_bytes: int, modules: int, is_importing: bool) -> Trigger | None:
        if modules != self._modules:
            self._modules, self._loaded_at = modules, now
            # Start-up does little but import. A program that loads a plugin now and then is at work.
            self._imported_at = now if is_importing and self._was_importing else self._imported_at
        self._was_importing = is_importing
        if now < self._free_at:
            return None
        if used_bytes >= self._near_limit_bytes:
            return "limit"
        quiet_s = _QUIET_WITHIN_IMPORT_S if is_importing else _QUIET_S  # a program may do all its work in an import
        if now < min(self._imported_at + quiet_s, self._due + _LONGEST_IMPORT_S):
            return None  # a snapshot amid imports would show only start-up
        if now >= self._due:
            return "time"
        if used_bytes <= self._fallen_bytes:  # or the last snapshot of a run could be one from within a spike
            return "fall"
        return "growth" if used_bytes >= self._highest_bytes + _much_of(self._highest_bytes) else None

    def taken(self, began_at: float, resumed_at: float, now: float, used_bytes: int, spare_bytes: float) -> None:
        self._taken += 1
        cost_s, age_s = now - began_at, now - self._began_at
        by_age_s = min(_AGE_SHARE * age_s, max(_LONGEST_S, _MOST_COSTS * cost_s))
        if self._taken >= _FIRST_SNAPSHOTS:
            by_age_s = max(by_age_s, min(_USUAL_COSTS * cost_s, _MOST_AGE_SHARE * age_s))
        self.every_s = max(self._shortest_s, _LEAST_PAUSES * (resumed_at - began_at), cost_s, by_age_s)
        self._due, self._free_at = resumed_at + self.every_s, now + resumed_at - began_at
        is_in_spike = used_bytes <= self._fallen_bytes or used_bytes >= self._highest_bytes + LEAST_GROWTH_BYTES
        self._fallen_bytes = used_bytes - _much_of(used_bytes) if is_in_spike else -1
        self._highest_bytes = max(self._highest_bytes, used_bytes)
        self._near_limit_bytes = _halfway(self._highest_bytes, spare_bytes - (self._highest_bytes - used_bytes))


def _much_of(used_bytes: int) -> float:
    return max(_GROWTH_SHARE * used_bytes, LEAST_GROWTH_BYTES)


def _halfway(used_bytes: int, spare_bytes: float) -> float:
    """Return the size at which half of the spare memory is gone, unless that is too little for another snapshot."""
    return used_bytes + spare_bytes / 2 if spare_bytes > LEAST_GROWTH_BYTES else float("inf")
