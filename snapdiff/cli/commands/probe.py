"""The `probe` command."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from snapdiff.cli import output
from snapdiff.errors import SnapdiffError
from snapdiff.inprocess.scheduler.settings import PROBE_VARIABLE, TRIGGER


def probe(
    out: Annotated[Path, typer.Option(metavar="FILE", help="The file to write.")] = Path("snapdiff_probe.py"),
) -> None:
    """Write the probe as one standard-library file, for a program that cannot be attached to.

    Example: snapdiff probe --out probe/sitecustomize.py
    """
    from snapdiff.monitor.attach.single_file_probe import probe_source

    source = probe_source()
    if out.is_file() and out.read_bytes()[:40] != source.encode()[:40]:
        raise SnapdiffError(f"{out} exists and is not a probe, so it is left alone. Choose another name with --out.")
    output.save(out, source)
    way = f"PYTHONPATH={out.parent}" if out.name == "sitecustomize.py" else f"import {out.stem}"
    output.tell(
        f"Start the program with {way} and {PROBE_VARIABLE}=FOLDER. "
        f"Each time you create FOLDER/{TRIGGER}, it takes a snapshot."
    )
