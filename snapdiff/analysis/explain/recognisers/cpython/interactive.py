"""Recognises what IPython and Jupyter keep on the user's behalf, whether or not it keeps growing."""

from __future__ import annotations

from snapdiff.analysis.explain.diagnosis import Diagnosis
from snapdiff.model.paths import HolderPath, StepKind

_OUTPUT_HISTORY = Diagnosis(
    "output-history",
    "IPython's output history keeps the result of every cell",
    "Clear it with %reset -f out, and the last three results with "
    "get_ipython().push(dict(_='', __='', ___=''), interactive=False). "
    "To keep results out of it, end a cell with a semicolon, or use print() or display().",
)
_LAST_TRACEBACK = Diagnosis(
    "last-traceback",
    "The last traceback keeps the variables of every frame that the error passed",
    # traceback.clear_frames() leaves the copy of the variables that IPython made to show the error.
    "Replace it with a small one: run 1/0 in a cell, and then import gc; gc.collect().",
)


def known_holder(path: HolderPath) -> Diagnosis | None:
    """Return the remedy for objects that IPython's history or the last traceback holds."""
    start, is_entry = [step.name for step in path.steps[:2]], len(path.steps) > 2
    if start == ["__main__", "Out"] and is_entry and path.steps[2].kind in (StepKind.ITEM, StepKind.FIELD):
        return _OUTPUT_HISTORY
    return _LAST_TRACEBACK if start in (["sys", "last_traceback"], ["sys", "last_value"], ["sys", "last_exc"]) else None
