"""Recognises a framework that compiles or builds the same thing again and again, and keeps each in many places."""

from __future__ import annotations

from typing import NamedTuple

from snapdiff.analysis.explain.diagnosis import Diagnosis
from snapdiff.analysis.explain.evidence import Evidence

_FAIR_SHARE = 0.2


class _Compiler(NamedTuple):
    version_type: str  # the end of the name of a type of which each compilation makes one
    parts: tuple[str, ...]  # the starts of the names of the other types that it makes
    modules: tuple[str, ...]  # the starts of the paths of its caches, or of the names of the types that hold them
    title: str
    advice: str
    reason: str = "It keeps each version that it has made."
    whole_type: str = ""  # if these get more too, they are what is kept, and none of them grows


_COMPILERS = (
    _Compiler(
        ".LoadedExecutable",
        ("jax._src.core.Jaxpr", "jaxlib.mlir", "jax._src.interpreters.mlir"),
        ("jax._src.",),
        "JAX keeps compiling",
        "Keep the shapes and the static arguments of jitted functions the same, and call jax.jit() only once for each. "
        "JAX_EXPLAIN_CACHE_MISSES=1 prints why it compiles.",
    ),
    _Compiler(
        "concrete_function.ConcreteFunction",
        ("tensorflow.python.framework.func_graph", "tensorflow.python.framework.ops.SymbolicTensor"),
        (),
        "TensorFlow keeps tracing functions",
        "Pass numbers that change as tensors, keep the shapes the same or give an input_signature, and make each "
        "tf.function and each model only once. Tracing that ends after the first steps needs no fix.",
    ),
    _Compiler(
        "framework.ops.Operation",
        ("tensorflow.python.framework.ops.SymbolicTensor", "tensorflow.python.framework.ops.Operation"),
        ("tensorflow.python.framework.ops.Graph",),
        "Operations are added to a TensorFlow graph at every step",
        "Build them once, before the loop, and only run them inside it. After graph.finalize(), a line that still "
        "adds one raises an error.",
        "In graph mode, each call such as tf.argmax() adds an operation, and the graph never drops one.",
        "tensorflow.python.framework.ops.Graph",
    ),
    _Compiler(
        "llvmlite.binding.module.ModuleRef",
        (),
        ("numba.",),
        "Numba keeps compiling",
        "Define each jitted function only once, not within another function or a loop, and keep the types of its "
        "arguments the same: pass an array, not a tuple. Numba does not free the machine code.",
    ),
)


def recompilation(evidence: Evidence) -> Diagnosis | None:
    growth = evidence.leak.growth
    for version_type, parts, modules, title, advice, reason, whole_type in _COMPILERS:
        if not growth.gains_each_interval(version_type) or (whole_type and growth.gains_each_interval(whole_type)):
            continue
        are_its = (found.info.name.startswith(parts) and found.share >= _FAIR_SHARE for found in evidence.types)
        holders = [str(evidence.holder), *(info.name for info in evidence.route_types)]
        if any(name.startswith(modules) for name in holders) or any(are_its):
            return Diagnosis("cache", title, advice, reason=reason, is_users=True)
    return None
