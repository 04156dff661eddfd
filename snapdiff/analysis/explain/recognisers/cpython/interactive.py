"""What IPython and Jupyter keep on the user's behalf. It is known by its path, whether or not it keeps growing."""

from __future__ import annotations

import re

from snapdiff.analysis.explain.diagnosis import Diagnosis

_HOLDERS = {
    r"__main__\.Out\[": Diagnosis(
        "output-history",
        "IPython's output history keeps the result of every cell",
        "Clear it with %reset -f out, and the last three results with "
        "get_ipython().push(dict(_='', __='', ___=''), interactive=False). "
        "To keep results out of it, end a cell with a semicolon, or use print() or display().",
    ),
    r"sys\.last_(traceback|value|exc)\b": Diagnosis(
        "last-traceback",
        "The last traceback keeps the variables of every frame that the error passed",
        # traceback.clear_frames() leaves the copy of the variables that IPython made to show the error.
        "Replace it with a small one: run 1/0 in a cell, and then import gc; gc.collect().",
    ),
}


def known_holder(path: str) -> Diagnosis | None:
    return next((diagnosis for pattern, diagnosis in _HOLDERS.items() if re.match(pattern, path)), None)
