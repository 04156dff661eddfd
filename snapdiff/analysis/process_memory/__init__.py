"""Accounts for the growth of the process that its objects do not explain."""
