"""Checks in a test suite that running something again keeps nothing more."""
