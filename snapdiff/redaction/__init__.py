"""Writes copies of snapshots without the user's own names, and puts those back into reports."""
