"""Changes how long a thread waits for the GIL before it asks for it, unless the program has chosen that itself."""

from __future__ import annotations

import sys

USUAL_S = 0.005
SHORT_S = 0.001 if sys.platform == "win32" else 0.0001  # Windows waits whole milliseconds


def change_interval(expected_s: float, wanted_s: float) -> bool:
    """Set the switch interval if it is the expected one, and return whether it was."""
    if is_expected := round(sys.getswitchinterval(), 5) == expected_s:
        sys.setswitchinterval(wanted_s)
    return is_expected
