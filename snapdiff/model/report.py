"""The result of a diff. Field names are the keys of the JSON output."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from snapdiff.model.serialize import PRIVATE, SCHEMA, as_data
from snapdiff.model.verdicts import Severity, Trend, Verdict
from snapdiff.storage.schema import Library

if TYPE_CHECKING:
    from snapdiff.model.config import Rule
    from snapdiff.model.notes import ReportNote
    from snapdiff.model.paths import HolderPath
    from snapdiff.model.retention_graph import ReferrerGraph
    from snapdiff.model.timeline import Slowdown, TrendFit
    from snapdiff.storage.schema import Frame, SiteTotal


@dataclass(frozen=True)
class Sample:
    """Some of a finding's objects, by which `inspect` finds them again."""

    process: str | None = None
    objects: tuple[tuple[int, str], ...] = ()  # id and type
    holders: tuple[int, ...] = ()  # the ids on the way to them from a root


@dataclass(frozen=True)
class ForAuthors:
    """What a library's authors need to know of its leak, without the user's files and variables."""

    runtime: str
    holder: str | None
    reasons: tuple[str, ...]
    stack: tuple[Frame, ...]  # up to the user's call


@dataclass(frozen=True)
class Finding:
    """One leak, or one growth that is bounded."""

    id: str
    kind: str
    title: str
    advice: str
    trend: Trend
    bytes_per_interval: int
    count_per_interval: float | None = None
    types: list[str] = field(default_factory=list)
    names: list[str] = field(default_factory=list)
    sites: list[str] = field(default_factory=list)
    holder: str | None = None
    other_holders: list[str] = field(default_factory=list)
    stack: list[str] = field(default_factory=list)
    details: list[str] = field(default_factory=list)
    bytes_by_snapshot: list[int] = field(default_factory=list)
    estimated_bytes_per_interval: int = 0
    identical_share: float | None = None
    bound_bytes: int | None = None
    graph: ReferrerGraph | None = field(default=None, repr=False, compare=False, metadata=PRIVATE)
    _sample: Sample = field(default=Sample(), repr=False, compare=False, metadata=PRIVATE)
    bytes_per_second: float | None = None
    processes: list[int] = field(default_factory=list)  # the pids that have it, in a report of several
    accepted: str | None = None  # the reason, if the configuration accepts it
    severity: Severity | None = None  # what it will cost; None for growth that is no leak
    # How much of `bound_bytes` is in use, where that is not the last of `bytes_by_snapshot`.
    _used_bytes: int | None = field(default=None, repr=False, compare=False, metadata=PRIVATE)
    library: Library | None = None  # the one that keeps or loses the objects; None where the program's own code does
    library_sites: list[str] = field(default_factory=list)  # that library's lines that store or make them
    stored_at: list[str] = field(default_factory=list)  # the lines that put them into the holder, the user's first
    sample_keys: list[str] = field(default_factory=list)  # of the newest entries, where the file has values
    sample_values: list[str] = field(default_factory=list)
    # What `holder`, `sites` and `stack` display. Logic reads these, and never the text.
    _holder: HolderPath | None = field(default=None, repr=False, compare=False, metadata=PRIVATE)
    _sites: tuple[Frame, ...] = field(default=(), repr=False, compare=False, metadata=PRIVATE)
    _stack: tuple[Frame, ...] = field(default=(), repr=False, compare=False, metadata=PRIVATE)
    _stored_at: tuple[Frame, ...] = field(default=(), repr=False, compare=False, metadata=PRIVATE)
    _library_sites: tuple[Frame, ...] = field(default=(), repr=False, compare=False, metadata=PRIVATE)
    # When each of `bytes_by_snapshot` was taken, if by a timer. Its intervals differ, so a chart needs them.
    _times_s: tuple[float, ...] = field(default=(), repr=False, compare=False, metadata=PRIVATE)
    _for_authors: ForAuthors | None = field(default=None, repr=False, compare=False, metadata=PRIVATE)
    _is_wasteful: bool = field(default=False, repr=False, compare=False, metadata=PRIVATE)  # though it is no leak
    _gpu_share: float = field(default=0, repr=False, compare=False, metadata=PRIVATE)  # of its growth in bytes
    _heap_share: float = field(default=0, repr=False, compare=False, metadata=PRIVATE)  # likewise
    # The holder tree's own paths, which a stored rule may have in place of `holder` and `other_holders`.
    _first_found: tuple[str, ...] = field(default=(), repr=False, compare=False, metadata=PRIVATE)
    _is_rebuilt: bool = field(default=False, repr=False, compare=False, metadata=PRIVATE)  # no earlier entry is left

    @property
    def _is_sure(self) -> bool:
        """Whether it surely keeps growing, or is only a suspect."""
        return self.trend != "unknown"

    @property
    def _gained_bytes(self) -> int:
        return self.bytes_by_snapshot[-1] - self.bytes_by_snapshot[0]


@dataclass(frozen=True)
class Row:
    key: str
    count_before: int
    count_after: int
    bytes_before: int
    bytes_after: int

    @property
    def count_delta(self) -> int:
        return self.count_after - self.count_before

    @property
    def bytes_delta(self) -> int:
        return self.bytes_after - self.bytes_before


@dataclass(frozen=True)
class Noise:
    reason: str
    types: list[str]
    bytes_delta: int


@dataclass(frozen=True)
class Balance:
    """The process's growth and its parts, from the first snapshot to the last."""

    process_delta: int | None
    findings: int
    other_objects: int
    noise: int
    allocator_slack: int | None
    unexplained: int | None


@dataclass(frozen=True)
class Churn:
    """Much is allocated and dropped, and nothing is kept."""

    dropped_bytes_per_second: int | None  # an estimate
    collected_objects_per_second: int
    collector_share: float | None  # of the time
    sites: list[str]


@dataclass(frozen=True)
class Peak:
    """The highest memory of a run, and the lines whose memory was alive then."""

    bytes: int
    sites: list[str]
    site_bytes: list[int]  # an estimate for each of the sites
    elapsed_s: float | None  # when it came
    usual_bytes: int
    pid: int | None  # the process whose lines these are, in a report of several
    _stacks: tuple[SiteTotal, ...] = field(default=(), repr=False, compare=False, metadata=PRIVATE)
    _leads: bool = field(default=False, repr=False, compare=False, metadata=PRIVATE)  # it dwarfs the growth


@dataclass(frozen=True)
class ProcessVerdict:
    """One process of a run or a fleet."""

    pid: int | None
    parent: int | None
    name: str
    snapshots: int
    verdict: Verdict | None  # None if it was seen too briefly to tell
    memory_bytes: int | None
    bytes_per_second: float | None
    findings: list[str]  # their ids


class GpuState(NamedTuple):
    """What one snapshot knows of its process's GPU memory."""

    time_s: float
    object_bytes: int
    pools: dict[str, tuple[int, int]]  # by library: the bytes that it has reserved, and how many of them are in use


class Handles(NamedTuple):
    """Objects that get more, and may each own memory that a snapshot cannot measure."""

    holder: str
    is_limited: bool


@dataclass(frozen=True)
class Ending:
    """How a run ended, if not well."""

    status: int | None  # as a shell gives it; None if the record just stops
    cause: Literal["leak", "spike", "container-limit", "memory-limit", "gpu-memory", "unknown"]
    explanation: str


@dataclass(frozen=True)
class Gate:
    """Whether a report passes the accepted findings and the budgets of a configuration."""

    passed: bool
    failures: list[str]
    unused: list[str]  # entries that match nothing


@dataclass(frozen=True)
class Branch:
    """A node of the holder tree. Figures include all that is beneath it."""

    depth: int
    step: str
    type: str  # empty for a row that only gathers the smaller of many siblings
    count: int
    bytes: int
    count_delta: int
    bytes_delta: int
    verdict: Verdict | None  # of the worst finding at or beneath it


@dataclass(frozen=True)
class Tile:
    """Like objects in the treemap. Their bytes are their retained size, which includes the tiles within."""

    path: str
    type: str
    count: int
    bytes: int
    verdict: Verdict | None  # of the finding that they belong to
    tiles: list[Tile]  # largest first


@dataclass(frozen=True)
class Report:
    """What grew between snapshots, and whether it leaks."""

    verdict: Verdict
    findings: list[Finding]
    bounded: list[Finding]
    noise: list[Noise]
    growth: dict[str, list[Row]] = field(repr=False)
    balance: Balance
    snapshots: list[str]
    elapsed_s: float | None
    notes: list[str]
    warnings: list[str]
    churn: Churn | None = None
    processes: list[ProcessVerdict] = field(default_factory=list)
    ending: Ending | None = None
    is_conclusive: bool = True  # False for one state alone, a run too short to judge, or a file not understood
    gate: Gate | None = None
    sites_are_estimated: bool = False  # the figures by site are scaled from a sample of the allocations
    peak: Peak | None = None
    slowdown: Slowdown | None = None  # of a run whose progress is known
    _tree: list[Branch] = field(default_factory=list, repr=False, compare=False, metadata=PRIVATE)  # depth first
    _treemap: Tile | None = field(default=None, repr=False, compare=False, metadata=PRIVATE)
    _used_rules: frozenset[Rule] = field(default=frozenset(), repr=False, compare=False, metadata=PRIVATE)
    _timeline: TrendFit | None = field(default=None, repr=False, compare=False, metadata=PRIVATE)
    _notes: tuple[ReportNote, ...] = field(default=(), repr=False, compare=False, metadata=PRIVATE)  # see `with_notes`
    _has_skipped: bool = field(default=False, repr=False, compare=False, metadata=PRIVATE)  # snapshots of a run
    _bounded_bytes: int = field(default=0, repr=False, compare=False, metadata=PRIVATE)  # of `balance.other_objects`
    _after_the_work: int = field(default=0, repr=False, compare=False, metadata=PRIVATE)  # snapshots that hide growth
    _cpu_share: float | None = field(default=None, repr=False, compare=False, metadata=PRIVATE)  # the usual one
    _mappable_bytes: int = field(default=0, repr=False, compare=False, metadata=PRIVATE)  # gained in tensors and maps
    _gpu_states: tuple[GpuState, ...] = field(default=(), repr=False, compare=False, metadata=PRIVATE)
    _handles: tuple[Handles, ...] = field(default=(), repr=False, compare=False, metadata=PRIVATE)
    _starts_processes: tuple[Frame, ...] = field(default=(), repr=False, compare=False, metadata=PRIVATE)  # a stack

    def to_dict(self) -> dict[str, Any]:
        """What `snapdiff diff --format json --top 0` prints."""
        return {"schema": SCHEMA, **as_data(self)}


def verdict_of(findings: list[Finding]) -> Verdict:
    """Return "leak" if any finding surely keeps growing, "suspect" if all are undecided, and else "no-leak"."""
    return "leak" if any(finding._is_sure for finding in findings) else "suspect" if findings else "no-leak"


def with_notes(report: Report, notes: Iterable[ReportNote]) -> Report:
    """Return the report with these notes: as text in `notes`, and with their kinds in `_notes`."""
    typed = tuple(notes)
    return dataclasses.replace(report, notes=list(map(str, typed)), _notes=typed)


def with_top(report: Report, top: int, tables: Collection[str] = ()) -> Report:
    """Return the report with only the first `top` rows (all for 0), and only these tables, if any are named."""
    growth = {by: rows[: top or None] if by in (tables or report.growth) else [] for by, rows in report.growth.items()}
    return dataclasses.replace(report, growth=growth)
