"""Measures programs from outside.

`launch` starts one for `snapdiff run`, `attach` gets into one that is running, and `watch` only samples. All three
write a timeline through `sampling`. `recording` prepares the folder of a run and cleans it up.
"""
