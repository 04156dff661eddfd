"""Says for each runtime which names are public, and so may stay in a redacted copy."""

from __future__ import annotations

import importlib

from snapdiff.formats import format_of
from snapdiff.redaction.policies.base import Policy


def policy_of(runtime: str) -> type[Policy]:
    """Return the policy that `formats.py` registers for a runtime."""
    policy: type[Policy] = importlib.import_module(f"{__name__}.{format_of(runtime).redaction}").POLICY
    return policy
