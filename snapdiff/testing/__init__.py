"""Leak checks for a user's test suite: they run a test repeatedly, and fail it if memory keeps growing.

`plugin` and `protocol` serve pytest, and `assertion` serves any runner. Both use `repetition` to take snapshots, which
`verdict` analyses in another process.
"""

CHECKED, UNREPEATABLE = "checked", "unrepeatable"  # what a test's report says of its check
