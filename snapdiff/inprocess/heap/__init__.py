"""Walks the objects of a live CPython heap, and describes each of them to the snapshot writer."""
