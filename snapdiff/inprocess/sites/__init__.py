"""Records where memory is allocated.

`tracing` turns recording on and off. It uses `sampler`, or tracemalloc where the C library is missing. `malloc_sites`
records native allocations exactly, through memray.
"""
