"""Turns a series of snapshots into a report. `analyze.py` runs the stages in order.

The stages are `series/` (summarise), `detect/`, `explain/` and `process_memory/`. `timeline/` judges readings of memory
over time, and `trend/` decides whether one series keeps growing.
"""
