"""Builds the probe: one Python file with all the code that runs inside the measured program."""

from __future__ import annotations

from pathlib import Path

from snapdiff.package_layout import IN_PROCESS_PARTS, PACKAGE_FOLDER

_PACKAGE = Path(PACKAGE_FOLDER)
_PLACE = '_SOURCES: "dict[str, str]" = {}'
_QUOTES = "'''"


def probe_source() -> str:
    """Return the source of the probe.

    The modules stay readable in it, for whoever has to approve what goes into a container.
    """
    files = [path for path in sorted(_PACKAGE.rglob("*.py")) if path.relative_to(_PACKAGE).parts[0] in IN_PROCESS_PARTS]
    entries = ['"__init__.py": "",']
    for path in files:
        source = path.read_text(encoding="utf-8").replace("from snapdiff.", "from _snapdiff_probe.")
        literal = repr(source) if _QUOTES in source else f"r{_QUOTES}{source}{_QUOTES}"
        entries.append(f'"{path.relative_to(_PACKAGE).as_posix()}": {literal},')
    template = Path(__file__).with_name("probe_template.py").read_text(encoding="utf-8")
    return template.replace(_PLACE, "\n".join([_PLACE[:-1], *entries, "}"]))
