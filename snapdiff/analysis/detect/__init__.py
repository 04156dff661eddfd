"""Finds the holder paths that keep growing, exempts the harmless ones and merges the rest into leaks."""
