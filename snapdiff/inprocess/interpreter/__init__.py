"""Reads CPython's own structures: its C API, the layout of objects, classes, and whose code a file is."""
