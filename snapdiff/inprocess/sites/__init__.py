"""Records where memory is allocated, through tracemalloc and memray."""
