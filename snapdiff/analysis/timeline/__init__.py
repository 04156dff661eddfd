"""Judges readings of a process over time, where there are no objects to look at."""
