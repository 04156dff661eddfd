"""Summarises each snapshot by holder path, and matches those paths across the series."""
