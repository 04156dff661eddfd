"""Reads `[tool.snapdiff]` from a `pyproject.toml`."""

from __future__ import annotations

import difflib
import sys
from collections.abc import Collection
from pathlib import Path
from typing import Any

from snapdiff.errors import SnapdiffError
from snapdiff.model.config import Budget, Config, Rule
from snapdiff.model.units import parse_size

_TABLE = "tool.snapdiff"
_BUDGETS = [name.replace("_", "-") for name in Budget._fields]
_SELECTORS = {"accept": ("id", "holder", "type"), "noise": ("holder", "type", "site")}


class _InvalidConfig(Exception):
    """The configuration is invalid. The message continues a sentence that begins with the file's name."""


def find_config(given: Path | None = None, start: Path | None = None) -> Config:
    """Read the configuration from `given`, or else from the nearest `pyproject.toml` that has the table.

    The search goes up from `start`, and stops at the top of a repository.
    """
    if given is not None:
        return _read(given) or _refuse(given, f"has no [{_TABLE}] table. Add one, or leave --config out.")
    start = start or Path.cwd()
    for folder in (start, *start.parents):
        if (path := folder / "pyproject.toml").is_file() and (config := _read(path)):
            return config
        if (folder / ".git").exists():
            break
    return Config()


def _refuse(path: Path, cause: str) -> Config:
    raise SnapdiffError(f"{path} {cause}") from None


def _read(path: Path) -> Config | None:
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib
    try:
        data = path.read_bytes()
        if b"snapdiff" not in data:  # whatever else is wrong with it is not snapdiff's to report
            return None
        tools = tomllib.loads(data.decode("utf-8-sig")).get("tool")
        return _config(str(path), tools["snapdiff"]) if isinstance(tools, dict) and "snapdiff" in tools else None
    except OSError as error:
        return _refuse(path, f"cannot be read: {error.strerror}. Check the name.")
    except (ValueError, RecursionError) as error:
        return _refuse(path, f"is not valid TOML: {error}. Correct it.")
    except _InvalidConfig as fault:
        return _refuse(path, str(fault))


def _table(value: Any, place: str, keys: Collection[str]) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise _InvalidConfig(f"has {value!r} as {place}, which must be a table. Its keys are {', '.join(keys)}.")
    for key in value:
        if key not in keys:
            spelled = key.lower().replace("_", "-")
            if "budget" in keys and spelled in _BUDGETS:
                raise _InvalidConfig(f"has the key {key!r} in {place}. Move it under [{_TABLE}.budget].")
            similar = difflib.get_close_matches(spelled, keys, n=1, cutoff=0.5)
            hint = f"Did you mean {similar[0]!r}?" if similar else f"The keys are {', '.join(keys)}."
            raise _InvalidConfig(f"has the unknown key {key!r} in {place}. {hint}")
    return value


def _amount(table: dict[str, Any], key: str, least: int = 0) -> int | None:
    if key not in table:
        return None
    value, is_count = table[key], key.endswith("count")
    parsed = value if type(value) is int else parse_size(value) if type(value) is str and not is_count else None
    if parsed is None or parsed < least:
        raise _InvalidConfig(f"has {key} = {value!r}. Write it like {20 if is_count else repr('16kB')}.")
    return parsed


def _rules(table: dict[str, Any], name: str) -> tuple[Rule, ...]:
    entries, selectors = table.get(name, []), _SELECTORS[name]
    if not isinstance(entries, list):
        raise _InvalidConfig(
            f"has {name} as one value. Write each entry under [[{_TABLE}.{name}]], with double brackets."
        )
    rules = []
    for number, entry in enumerate(entries, 1):
        place = f"entry {number} of {_TABLE}.{name}"
        _table(entry, place, (*selectors, "reason", *(["max-bytes-per-interval"] if name == "accept" else [])))
        texts = {key: entry[key] for key in (*selectors, "reason") if key in entry}
        if not all(type(text) is str and text.strip() for text in texts.values()):
            raise _InvalidConfig(f"has a value in {place} that is empty or not text. Put each in quotes.")
        if "reason" not in texts:
            raise _InvalidConfig(f'has no reason in {place}. Add reason = "...", for whoever reads it next.')
        if len(texts) == 1:
            raise _InvalidConfig(f"does not say what {place} applies to. Add one of {', '.join(selectors)}.")
        rules.append(Rule(**texts, most_bytes_per_interval=_amount(entry, "max-bytes-per-interval")))
    return tuple(rules)


def _config(source: str, value: Any) -> Config:
    table = _table(value, f"[{_TABLE}]", ("min-count", "min-bytes", "budget", *_SELECTORS))
    budget = _table(table.get("budget", {}), f"[{_TABLE}.budget]", _BUDGETS)
    return Config(
        source,
        _amount(table, "min-count", 1),
        _amount(table, "min-bytes", 1),
        Budget(*(_amount(budget, key) for key in _BUDGETS)),
        _rules(table, "accept"),
        _rules(table, "noise"),
    )
