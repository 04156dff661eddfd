"""Writes copies of snapshots without the user's own names, and puts those back into reports.

`copying` drives `redact`: `policies/` say which names are public, `renaming` replaces the rest with tokens from the
`key`, and `storing` writes the copy. `revealing` turns tokens back into names.
"""
