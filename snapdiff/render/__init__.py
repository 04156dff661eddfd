"""Turns results into text and pictures. No analysis happens here.

The formats are `text/`, `html/`, `markdown` and `data` (JSON and CSV), with pictures from `charts` and `graphviz`. They
share the wording in `phrases`, and pass names through `escaping`.
"""
