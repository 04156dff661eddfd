"""The results of `show`, `why` and `sql`. Field names are the keys of the JSON output."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

WasteKind = Literal["copies", "empty", "sparse", "views"]


@dataclass(frozen=True)
class TypeTotal:
    key: str
    space: str
    count: int
    bytes: int


@dataclass(frozen=True)
class Total:
    key: str
    count: int
    bytes: int


@dataclass(frozen=True)
class Gpu:
    reserved: int | None
    allocated: int | None
    requested: int | None
    cached: int | None = None  # free, and can be given back
    fragmented: int | None = None  # free, between blocks that are in use
    largest_free: int | None = None


@dataclass(frozen=True)
class Part:
    """Objects of one type at one path, and what would be freed with them."""

    path: str
    type: str
    count: int
    retained_bytes: int


@dataclass(frozen=True)
class Retained(Part):
    """A place at which memory piles up."""

    largest_part: Part | None  # the deepest that has at least half of it
    site: str | None  # the line that made most of the objects, or else of what they hold
    sample_keys: list[str]
    sample_values: list[str]


@dataclass(frozen=True)
class Waste:
    """Memory that is alive and of no use."""

    kind: WasteKind
    path: str
    type: str
    count: int
    wasted_bytes: int
    explanation: str


@dataclass(frozen=True)
class Contents:
    """What is in one snapshot, noise included."""

    file: str
    runtime: str
    objects: int
    references: int
    bytes: int
    process_bytes: int | None
    types: list[TypeTotal]
    sites: list[Total]
    holders: list[Total]
    gpu: Gpu | None
    notes: list[str]
    warnings: list[str]
    retained: list[Retained]
    retained_by_program: list[Retained]  # those that the user's own modules and running functions hold
    waste: list[Waste]
    has_values: bool


@dataclass(frozen=True)
class Retainer:
    id: int
    type: str
    bytes: int
    retained_bytes: int
    path: str
    value: str | None  # its name, or a sample of its value


@dataclass(frozen=True)
class Explanation:
    """Who keeps some objects alive."""

    subject: str
    count: int
    bytes: int
    retained_bytes: int
    objects: list[Retainer]
    paths: list[str]
    path_counts: list[int]
    other_paths: list[str]
    notes: list[str]
    types: list[Total]
    holds: list[Part]
    sites: list[Total]  # of these objects and all that they hold
    sites_are_estimated: bool
    sample_keys: list[str]
    sample_values: list[str]


@dataclass(frozen=True)
class QueryResult:
    """The rows that a query returned."""

    columns: list[str]
    rows: list[list[Any]]
