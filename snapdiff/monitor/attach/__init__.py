"""Gets the snapshot scheduler into a Python program that is already running."""
