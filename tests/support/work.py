"""Counts the work that snapdiff does, so that its growth can be tested without a clock.

Python lines alone miss what numpy and numba do within one line, so there are four counts:

- `lines`: the lines of Python that ran in the package.
- `elements`: the elements of the arrays given to numpy's functions, to methods of arrays and to kernels.
- `bytes`: each line's peak of traced memory over its start, summed. It shows the results of operators such as `==`.
- `iterations`: the turns of all loops within kernels, which are compiled again with a counter.
"""

import ast
import functools
import inspect
import sys
import tracemalloc
from collections import Counter

import numba
import numpy as np
import pytest
from llvmlite import ir
from numba.extending import intrinsic, is_jitted

_iterations = np.zeros(1, np.int64)


@intrinsic
def _count_iteration(_):
    """numba freezes global arrays, so the counter is reached by its address."""

    def generate(context, builder, *_):
        word = ir.IntType(64)
        counter = builder.inttoptr(word(_iterations.ctypes.data), word.as_pointer())
        builder.store(builder.add(builder.load(counter), word(1)), counter)
        return context.get_dummy_value()

    return numba.void(), generate


@functools.cache
def _with_counter(kernel):
    """Return a copy of a kernel in which every loop counts its turns, as do those of the kernels that it calls."""
    function = kernel.py_func
    (definition,) = (tree := ast.parse(inspect.getsource(function))).body
    definition.decorator_list = []
    for node in ast.walk(definition):
        if isinstance(node, ast.For | ast.While):
            node.body[:0] = ast.parse("_count_iteration()").body
    scope = function.__globals__ | {"_count_iteration": _count_iteration}
    scope |= {name: _with_counter(scope[name]) for name in function.__code__.co_names if is_jitted(scope.get(name))}
    exec(compile(tree, f"<{function.__name__} with a counter>", "exec"), scope)
    return numba.jit(**kernel.targetoptions)(scope[function.__name__])


class _Counting:
    """Stands in for numpy, for one of its functions or for a kernel, and counts the elements that it is given."""

    def __init__(self, target, counts):
        self._target, self._counts = target, counts

    def __getattr__(self, name):
        value = getattr(self._target, name)
        return _Counting(value, self._counts) if callable(value) and not isinstance(value, type) else value

    def __call__(self, *arguments, **options):
        given = (*arguments, *options.values())
        self._counts["elements"] += sum(value.size for value in given if isinstance(value, np.ndarray))
        return self._target(*arguments, **options)


def _stand_ins(modules, counts):
    """List the globals that are numpy or a kernel, each with its replacement."""
    return [
        (module, name, _Counting(np if value is np else _with_counter(value), counts))
        for module in modules
        for name, value in vars(module).items()
        if value is np or is_jitted(value)
    ]


def work_of(function, package="snapdiff"):
    """Return the four counts for a call of `function`, within the modules of `package`.

    It is called three times: to import what it needs, to compile the kernels with their counters, and to count.
    """
    function()
    counts = Counter()
    modules = [module for name, module in sys.modules.items() if name.startswith(package)]
    with pytest.MonkeyPatch.context() as patch:
        for module, name, stand_in in _stand_ins(modules, counts):
            patch.setattr(module, name, stand_in)
        function()
        counts.clear()
        _iterations[0] = 0
        _trace(function, package, counts)
    return {name: counts[name] for name in ("lines", "elements", "bytes")} | {"iterations": int(_iterations[0])}


def _trace(function, package, counts):
    start_bytes = 0

    def on_line(frame, *_):
        nonlocal start_bytes
        if not frame.f_globals.get("__name__", "").startswith(package):
            return None
        now, peak = tracemalloc.get_traced_memory()
        counts["lines"] += 1
        counts["bytes"] += peak - start_bytes
        start_bytes = now
        tracemalloc.reset_peak()
        return on_line

    def on_call(frame, event, callee):
        is_method = event == "c_call" and isinstance(getattr(callee, "__self__", None), np.ndarray)
        if is_method and frame.f_globals.get("__name__", "").startswith(package):
            counts["elements"] += callee.__self__.size

    tracer, profiler = sys.gettrace(), sys.getprofile()
    tracemalloc.start(1)
    sys.settrace(on_line)
    sys.setprofile(on_call)
    try:
        function()
    finally:
        sys.setprofile(profiler)
        sys.settrace(tracer)
        tracemalloc.stop()
