"""The results of `show` and `why`. Field names are the keys of the JSON output."""

from __future__ import annotations

from dataclasses import dataclass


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


@dataclass(frozen=True)
class Retainer:
    id: int
    type: str
    bytes: int
    retained_bytes: int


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
