"""Walks a live CPython heap and writes it to a file. Standard library only.

Nothing here may run the measured program's code. So objects are told apart by `type(obj)` and `id(obj)`, and are read
through built-in descriptors; `isinstance`, `getattr`, `len`, `==` and hashing are never applied to them.
"""
