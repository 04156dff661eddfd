"""The API for use in a script or a notebook: `track` measures a block, and `inspect` shows a finding's objects.

Both work inside the measured program.
"""
