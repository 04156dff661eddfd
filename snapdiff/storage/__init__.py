"""Defines and writes snapdiff's own files. It uses the standard library only.

`schema` and `writer` are for `.snapdiff` snapshots, and `timeline` is for timeline CSV files. `original_os` has the
unpatched system calls beneath them.
"""
