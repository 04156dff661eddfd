"""The one rule for "keeps growing": a leak is a floor that is still rising by more than its uncertainty.

`rule.py` decides, on the floor that `floor.py` finds. `snapshots.py` and
`timelines.py` only choose what the rule is given. docs/reading-a-report.md states the rule and its error rates.
"""
