"""What became of a test's check. A report carries it, also from a worker of xdist."""

CHECKED, UNREPEATABLE = "checked", "unrepeatable"
