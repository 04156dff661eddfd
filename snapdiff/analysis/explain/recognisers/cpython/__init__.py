"""The leaks of Python programs."""

from __future__ import annotations

from snapdiff.analysis.explain.diagnosis import Runtime
from snapdiff.analysis.explain.recognisers.cpython import arrays, containers, interactive, libraries

RUNTIME = Runtime(
    (
        libraries.uncollected_garbage,
        libraries.natively_held,
        containers.swelling_buffer,
        libraries.threads,
        libraries.tasks,
        libraries.timers,
        libraries.sprites,
        libraries.figures,
        libraries.exceptions,
        arrays.autograd_graphs,
        arrays.pinning_views,
        libraries.cached_function,
        libraries.weak_table,
        libraries.listeners,
        libraries.loggers,
        containers.asset_clones,
        arrays.tensors,
        containers.cache,
        containers.chain,
        containers.identical_clones,
    ),
    containers.container,
    known_holder=interactive.known_holder,
    without_sites="has no allocation sites, so no line is named. Call snapdiff.start() before capturing.",
    native_title="Native memory grows, and no Python object explains it",
    native_advice=(
        "Look at what the loop calls in C extensions, ctypes or cffi: a result that needs a matching free or "
        "close, or a library's own cache or table. "
        "snapdiff run --native records every malloc, with its line."
    ),
    can_fragment=True,
    slack_advice=(
        "A few surviving blocks pin whole pages. Reuse buffers of one size, call malloc_trim(0) now and then, "
        "or try MALLOC_ARENA_MAX=2 or jemalloc."
    ),
)
