"""The leaks of Python programs."""

from __future__ import annotations

from snapdiff.analysis.explain.diagnosis import Runtime
from snapdiff.analysis.explain.recognisers.cpython import (
    arrays,
    collectors,
    compilers,
    concurrency,
    containers,
    handles,
    hidden_state,
    interactive,
    libraries,
    native,
    pools,
    schedulers,
)

_REASONS = (
    concurrency.finished_threads,
    concurrency.finished_tasks,
    libraries.exceptions,
    libraries.dead_references,
    arrays.autograd_graphs,
    arrays.pinning_views,
    libraries.parts_of_documents,
)

RUNTIME = Runtime(
    (
        libraries.uncollected_garbage,
        libraries.saved_garbage,
        native.fork_hooks,
        native.exit_hooks,
        hidden_state.context_variable,
        compilers.recompilation,
        handles.kept_handles,
        concurrency.waiting_greenlets,
        arrays.open_tape,
        native.untraversed_cycle,
        native.native_cycle,
        native.natively_held,
        pools.results,
        collectors.known_collector,
        hidden_state.stream,
        containers.swelling_buffer,
        concurrency.running_threads,
        concurrency.pending_tasks,
        schedulers.repeating_callbacks,
        concurrency.timers,
        concurrency.done_callbacks,
        pools.executor_backlog,
        pools.pool_backlog,
        collectors.qt_children,
        containers.trimmed_elsewhere,
        libraries.sprites,
        libraries.figures,
        libraries.artists,
        libraries.reraised_exception,
        arrays.running_total,
        arrays.hooks,
        *_REASONS,
        schedulers.unfinished_calls,
        containers.chain_under_limit,
        containers.expiring,
        hidden_state.default_argument,
        hidden_state.cycle,
        hidden_state.tee,
        hidden_state.mock_calls,
        hidden_state.recursion,
        hidden_state.managed_object,
        libraries.cached_function,
        libraries.weak_table,
        libraries.listeners,
        libraries.loggers,
        libraries.finalizers,
        libraries.warnings,
        containers.unfinished_expression,
        containers.asset_clones,
        arrays.tensors,
        containers.cache,
        containers.chain,
        containers.identical_clones,
        containers.filling_field,
    ),
    containers.container,
    _REASONS,
    wastes=(arrays.mostly_graphs, arrays.pinning_views),
    common_causes=(
        compilers.recompilation,
        handles.kept_handles,
        pools.pool_backlog,
        pools.results,
        arrays.graph_of_one_line,
        arrays.open_tape,
    ),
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
