"""Judges readings of a process's memory over time, where there are no objects to look at."""
