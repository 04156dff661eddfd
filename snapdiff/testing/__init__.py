"""Checks in a test suite that running something again keeps nothing more."""

CHECKED, UNREPEATABLE = "checked", "unrepeatable"  # what a test's report says of its check
