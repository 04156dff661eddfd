"""The command line: `app` registers the functions in `commands/`, and the other modules hold what they share.

Analysis is imported inside each command, so that `--help` and usage errors are quick.
"""
