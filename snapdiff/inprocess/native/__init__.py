"""snapdiff's C library, which has the two hot paths: the allocation sampler and the loop of the heap walk.

`library` loads it and binds its functions, `binary` finds its file, and `exports` reads the stacks that it hands over.

In C, `python_hooks` and `malloc_hooks` pass allocations to `sampler`, which keeps some in `samples` with their
`stacks`. `free_lists` covers the objects that no allocator sees. `walk` takes objects from `frontier` and lists their
`references`, and `walk_samples` joins the two halves. `fork` makes the child that walks. `hatch_build.py`, in the
project's root, compiles them.
"""
