"""Growth that comes with loading modules, of which a program has only so many."""

from __future__ import annotations

import sys

import numpy as np

from snapdiff.analysis.detect.authors import is_behind_anothers_function
from snapdiff.analysis.detect.blame import Suspect
from snapdiff.analysis.detect.exemptions.exemption import Exemption
from snapdiff.analysis.series.growth import Growth
from snapdiff.analysis.series.history import metric
from snapdiff.analysis.trend.snapshots import Thresholds
from snapdiff.model.arrays import Ints, Mask
from snapdiff.storage.schema import Root

_MODULE_BYTES = 5_000_000
_STEADY = 0.5  # the slowest interval of an endless series of imports, beside the mean


def imported(suspect: Suspect, thresholds: Thresholds) -> Exemption | None:
    """Exempt what a new import has added to the tables of libraries, unless the user's own code made it."""
    growth = suspect.growth
    if suspect.kind in (Root.USER, Root.STACK) or not growth.is_newly_imported.any():
        return None
    if suspect.is_sure and not _rises_only_with_imports(suspect, thresholds):
        return None
    snapshot, gain = growth.snapshot, suspect.top_series[-1] - suspect.top_series[0]
    if (by_program := snapshot.made_outside_imports) is not None:
        made = by_program[suspect.entries].sum()
        if made >= gain / 2 or (suspect.grows_in_size and made):
            return None
    imported = growth.series(growth.bytes, np.flatnonzero(growth.is_newly_imported))
    if suspect.bytes[-1] - suspect.bytes[0] > imported[-1] - imported[0]:
        return None
    return Exemption("import", "grew along with an import", "A later snapshot would confirm that it has stopped.")


def are_installed(growth: Growth, modules: Ints) -> Mask:
    """Return which of these modules' nodes are of a library or of the standard library."""
    names = (growth.labels[label].text for label in growth.node_labels[modules])
    found = [bool(growth.snapshot.library_of(n)) or n.partition(".")[0] in sys.stdlib_module_names for n in names]
    return np.array(found, np.bool_)


def _rises_only_with_imports(suspect: Suspect, thresholds: Thresholds) -> bool:
    """Whether each rise came with imports, which will end. A program that generates modules can go on for ever."""
    growth, snapshot = suspect.growth, suspect.growth.snapshot
    modules = growth.modules[growth.first_seen[growth.modules] > 0]
    imported, others = (
        np.bincount(growth.first_seen[some], minlength=len(growth.heaps))[1:] / np.diff(growth.trends.times)
        for some in (modules, modules[~are_installed(growth, modules)])
    )
    made = 0 if snapshot.made_outside_imports is None else snapshot.made_outside_imports[suspect.objects].sum()
    if made >= thresholds.objects * len(imported) or others.min() >= _STEADY * others.mean() > 0:
        return False
    return bool((imported[np.diff(suspect.top_series) > 0] > 0).all())


def loaded_late(suspect: Suspect, thresholds: Thresholds) -> Exemption | None:
    """Exempt a library's or the runtime's modest growth, if it came only in intervals in which modules were loaded."""
    modules = metric(suspect.growth.heaps, "loaded_modules")
    if modules is None or np.ptp(suspect.bytes) > _MODULE_BYTES:
        return None
    is_anothers = suspect.kind in (Root.LIBRARY, Root.RUNTIME)
    if not is_anothers and not is_behind_anothers_function(suspect.growth.tree, suspect.example):
        return None
    if ((np.diff(suspect.bytes) > 0) & (np.diff(modules) <= 0)).any():
        return None
    return Exemption("import", "came with modules that were loaded late", "Nothing to fix.")
