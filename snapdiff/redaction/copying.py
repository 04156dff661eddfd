"""Writes the redacted copy of one snapshot, or of each of a series."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from snapdiff import readers
from snapdiff.errors import SnapdiffError
from snapdiff.model.snapshot import Loader
from snapdiff.readers.series import find_inputs
from snapdiff.redaction.key import Key
from snapdiff.redaction.policies import policy_of
from snapdiff.redaction.renaming import Renaming
from snapdiff.redaction.storing import store
from snapdiff.storage.schema import SUFFIX


class Outcome(NamedTuple):
    """What `write_copies` did: how many files it wrote, and which packages kept their names."""

    files: int
    kept_packages: list[str]
    warnings: list[str]


def _plan(source: str, out: Path) -> tuple[dict[Path, Loader], list[str]]:
    """Return the snapshot to write at each path, and any warnings.

    Copies of a series are numbered, since the names of the files may be secrets too.
    """
    if os.path.isfile(source) and not out.is_dir() and (out.suffix or len(readers.read_series(source)) < 2):
        has_history = len(readers.read_series(source)) > 1
        warning = f"{source} holds a series, and {out} is only its last state. Give a folder as --out to copy it all."
        return {out: partial(readers.read, source)}, [warning] * has_history
    inputs = find_inputs([source], accepts_one=True)
    plan = {
        (out if len(inputs.series) == 1 else out / f"process-{process}") / f"{number}{SUFFIX}": entry.load
        for process, series in enumerate(inputs.series, 1)
        for number, entry in enumerate(series)
    }
    warning = (
        f"{inputs.timeline_path} is not copied, since it has the names of the processes. "
        "Findings that rest on it alone are left out."
    )
    return plan, [warning] * bool(inputs.timeline_path)


def _is_earlier_copy(path: Path) -> bool:
    try:
        return readers.describe(str(path)).is_redacted
    except SnapdiffError:
        return False


def write_copies(source: str, out: Path, key: Key, private: Sequence[str], step: Callable[[str], object]) -> Outcome:
    """Write a redacted copy of each snapshot in `source`. The packages in `private` count as the user's own."""
    plan, warnings = _plan(source, out)
    for path in plan:
        if path.exists() and not _is_earlier_copy(path):
            raise SnapdiffError(f"{path} exists, and would be overwritten. Choose another name with --out.")
    kept: set[str] = set()
    for path, load in plan.items():
        step(f"Writing {path}")
        snapshot = load()
        if snapshot.about.is_redacted:
            raise SnapdiffError(f"{snapshot.about.source} is a redacted copy already. Share it as it is.")
        policy = policy_of(snapshot.about.runtime)(snapshot, key.token, private)
        copy = Renaming(policy).redacted()
        about = copy.about._replace(process=copy.about.process and key.digest(copy.about.process), is_redacted=True)
        key.save()  # first, so that no copy ever has a name that cannot be turned back
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            store(dataclasses.replace(copy, about=about), str(path))
        except OSError as error:
            raise SnapdiffError(
                f"{path} cannot be written: {error.strerror}. Choose another name with --out."
            ) from None
        kept |= policy.kept_packages
    return Outcome(len(plan), sorted(kept - {"snapdiff"}), warnings)
