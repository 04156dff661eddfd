"""The command line. Analysis is imported inside each command, so that `--help` and usage errors are quick."""
