"""Records where memory is allocated, through tracemalloc and memray.

`tracing` turns recording on and off, and `malloc_sites` covers native allocations. A window is a short period of
tracing that the scheduler opens before a snapshot.
"""
