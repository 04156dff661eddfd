"""Walks the objects of a live CPython heap, and describes each of them to the snapshot writer.

Start at `walk`. It begins with `roots`, and leaves the loop over all objects to `native_walk`, or to `python_walk`
where the C library is missing. For both, `type_handlers` decides how to size each type and list its references, and
`recorder` writes. Each other module handles one kind of object or fact.
"""
