"""Walks the objects of a live CPython heap, and describes each of them to the snapshot writer.

Start at `walk`. It begins with `roots`, takes batches of objects from `frontier`, sizes them and lists their references
through `type_handlers`, and writes through `recorder`. Each other module handles one kind of object or fact.
"""
