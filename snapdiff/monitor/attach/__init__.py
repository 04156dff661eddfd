"""Gets the snapshot scheduler into a Python program that is already running.

`session` is the whole of one `attach`, and `injection` and `gdb` deliver the code. That code is the probe: the single
file that `single_file_probe` builds from `probe_template`, and that `snapdiff probe` exports.
"""
