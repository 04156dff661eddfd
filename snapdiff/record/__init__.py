"""Takes snapshots of a program that does not call snapdiff itself."""
