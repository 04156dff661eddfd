"""Failures that are the input's or the machine's fault. Each message is one line that ends with the next step."""

INTERRUPTED, INTERRUPTED_STATUS = "Interrupted.", 130  # after Ctrl+C


class SnapdiffError(Exception):
    """An expected failure. The command line prints it and exits with status 2."""


class CaptureError(SnapdiffError, OSError):
    """No snapshot was written. The measured program is unharmed and can carry on."""
