"""Builds the probe: one Python file with all the code that runs inside the measured program."""

from __future__ import annotations

from base64 import b64encode
from pathlib import Path

from snapdiff.inprocess.native import binary
from snapdiff.package_layout import IN_PROCESS_PARTS, PACKAGE_FOLDER

_PACKAGE = Path(PACKAGE_FOLDER)
_PLACE = '_SOURCES: "dict[str, str]" = {}'
_QUOTES = "'''"


def _packed_library() -> str:
    """Return the C library in base64, or nothing if it was not built."""
    try:
        return b64encode(Path(binary.built_path()).read_bytes()).decode()
    except OSError:
        return ""


def probe_source() -> str:
    """Return the source of the probe.

    The modules stay readable in it, for whoever has to approve what goes into a container. The C library comes
    along for this platform; on another, the probe does without it.
    """
    files = [path for path in sorted(_PACKAGE.rglob("*.py")) if path.relative_to(_PACKAGE).parts[0] in IN_PROCESS_PARTS]
    entries = ['"__init__.py": "",']
    for path in files:
        source = path.read_text(encoding="utf-8").replace("from snapdiff.", "from _snapdiff_probe.")
        if path == Path(binary.__file__):
            source = source.replace('PACKED = ""', f'PACKED = "{_packed_library()}"')
        literal = repr(source) if _QUOTES in source else f"r{_QUOTES}{source}{_QUOTES}"
        entries.append(f'"{path.relative_to(_PACKAGE).as_posix()}": {literal},')
    template = Path(__file__).with_name("probe_template.py").read_text(encoding="utf-8")
    return template.replace(_PLACE, "\n".join([_PLACE[:-1], *entries, "}"]))
