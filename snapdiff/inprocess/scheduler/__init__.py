"""The scheduler: a helper thread that takes snapshots inside a program that does not call snapdiff itself.

`entry` starts it. `timer` takes snapshots at an interval, and `triggers` on request; both go through `safe_point`.
`run_folder` and `retention` look after the files. It uses the standard library only.
"""
