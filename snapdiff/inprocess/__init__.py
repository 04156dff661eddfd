"""The code that runs inside the measured program. It uses the standard library only.

`capture` takes one snapshot, and `scheduler` decides when to, in a program that does not call snapdiff itself. Beneath
them, `heap` walks the objects, `libraries` sizes the native memory of numpy, torch and others, `sites` records
allocation stacks, `interpreter` reads CPython's structures and `system` deals with the operating system.

A capture may not run the measured program's code. So objects are told apart by `type(obj)` and `id(obj)`, and are read
through built-in descriptors; `isinstance`, `getattr`, `len`, `==` and hashing are never applied to them.
"""
