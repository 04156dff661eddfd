"""Runs files through the readers and the analysis.

`diff` is the entry point. `summaries` gets each file's summary from the `cache`, from the workers in `executors`, or in
this process.
"""
