"""Recognises a framework that compiles a function again and again. Each version is kept in many of its caches."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from snapdiff.analysis.explain.diagnosis import Diagnosis
from snapdiff.analysis.explain.evidence import Evidence


class _Compiler(NamedTuple):
    version_type: str  # the end of the name of a type of which each compilation makes one
    parts: tuple[str, ...]  # the starts of the names of the other types that it makes, and of its modules
    title: str
    advice: str


_COMPILERS = (
    _Compiler(
        ".LoadedExecutable",
        ("jax._src.", "jaxlib.mlir"),
        "JAX keeps compiling",
        "Keep the shapes and the static arguments of jitted functions the same, and call jax.jit() only once for each. "
        "JAX_EXPLAIN_CACHE_MISSES=1 prints why it compiles.",
    ),
    _Compiler(
        "concrete_function.ConcreteFunction",
        ("tensorflow.python.framework.func_graph", "tensorflow.python.framework.ops.SymbolicTensor"),
        "TensorFlow keeps tracing functions",
        "Pass numbers that change as tensors, keep the shapes the same or give an input_signature, and make each "
        "tf.function and each model only once. Tracing that ends after the first steps needs no fix.",
    ),
)


def recompilation(evidence: Evidence) -> Diagnosis | None:
    growth = evidence.leak.growth
    names = [str(evidence.holder), *(found.info.name for found in evidence.types)]
    for version_type, parts, title, advice in _COMPILERS:
        if any(name.startswith(parts) for name in names):
            is_version = np.array([info.name.endswith(version_type) for info in growth.types])
            if growth.by_type.count_delta[is_version[growth.by_type.keys]].sum() >= len(growth.heaps) - 1:
                return Diagnosis(
                    "cache", title, advice, reason="It keeps each version that it has made.", is_users=True
                )
    return None
