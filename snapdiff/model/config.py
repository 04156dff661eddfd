"""The settings that a project gives under `[tool.snapdiff]`."""

from __future__ import annotations

import functools
import re
from typing import NamedTuple


@functools.cache
def _compiled(pattern: str) -> re.Pattern[str]:
    """Compile a pattern in which `*` is any text, except in `[*]` and `)*`, where it stands for itself."""
    parts = re.split(r"(\[\*\]|\)\*|\*+)", pattern)
    body = "".join(".*" if part and not part.strip("*") else re.escape(part) for part in parts)
    return re.compile(
        ("(?<!\\w)" if re.match(r"\w", pattern) else "") + body + ("(?!\\w)" if re.search(r"\w\Z", pattern) else "")
    )


class Rule(NamedTuple):
    """An entry that accepts findings or sets noise aside. It applies where all the fields that it has match."""

    reason: str
    id: str | None = None
    holder: str | None = None  # any whole steps of the path
    type: str | None = None  # with or without its module
    site: str | None = None
    most_bytes_per_interval: int | None = None  # an accepted finding that grows faster is accepted no longer

    def fits_holder(self, path: str) -> bool:
        return self.holder is None or bool(_compiled(self.holder).search(path))

    def fits_type(self, name: str) -> bool:
        tails = [name, *(name[dot.end() :] for dot in re.finditer(r"\.", name.partition("<")[0]))]
        return self.type is None or any(map(_compiled(self.type).fullmatch, tails))

    def fits_site(self, site: str) -> bool:
        return self.site is None or bool(_compiled(self.site).search(site))

    def __str__(self) -> str:
        return ", ".join(f'{key} = "{value}"' for key, value in zip(self._fields[1:5], self[1:5], strict=True) if value)


class Budget(NamedTuple):
    bytes_per_interval: int | None = None  # of all findings that are not accepted
    bytes_per_hour: int | None = None
    process_growth: int | None = None  # from the first snapshot to the last, whatever its cause


class Config(NamedTuple):
    source: str = ""
    min_count: int | None = None
    min_bytes: int | None = None
    budget: Budget = Budget()
    accept: tuple[Rule, ...] = ()
    noise: tuple[Rule, ...] = ()
