"""Algorithms over the columns of a snapshot. They know nothing of any runtime."""
