"""Lives inside a program that does not call snapdiff, and takes its snapshots. Standard library only."""
