"""Graph algorithms over the columns of a snapshot. They know nothing of any runtime.

`holders` and `paths` find who holds each object, `dominators` and `retained` what it retains, and `reach` what is
reachable. `trees`, `buckets`, `hashing` and `grouping` are their building blocks, which `jit` compiles with numba.
"""
