"""Starts a program for `snapdiff run`, and follows it to its end."""
