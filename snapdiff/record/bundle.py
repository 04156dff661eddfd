"""Packs the agent and the probe into one file of Python."""

from __future__ import annotations

from pathlib import Path

_PACKAGE = Path(__file__).parent.parent
_PLACE = '_SOURCES: "dict[str, str]" = {}'
_QUOTES = "'''"


def probe_source() -> str:
    """The modules stay readable in it, for whoever has to approve what goes into a container."""
    files = [
        _PACKAGE / "errors.py",
        *(p for part in ("format", "probe", "agent") for p in sorted((_PACKAGE / part).rglob("*.py"))),
    ]
    entries = ['"__init__.py": "",']
    for path in files:
        source = path.read_text(encoding="utf-8").replace("from snapdiff.", "from _snapdiff_probe.")
        literal = repr(source) if _QUOTES in source else f"r{_QUOTES}{source}{_QUOTES}"
        entries.append(f'"{path.relative_to(_PACKAGE).as_posix()}": {literal},')
    template = Path(__file__).with_name("probe_template.py").read_text(encoding="utf-8")
    return template.replace(_PLACE, "\n".join([_PLACE[:-1], *entries, "}"]))
