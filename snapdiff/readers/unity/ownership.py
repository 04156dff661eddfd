"""Tells the game's code from packages, the engine, the Editor and the profiler."""

from __future__ import annotations

from snapdiff.storage.schema import Origin

MEMORY_PROFILER, PROFILER, EDITOR = "the Memory Profiler", "the Profiler", "the Editor"

_TOOLS = (
    (("Unity.MemoryProfiler.", "UnityEditor.MemoryProfiler."), MEMORY_PROFILER),
    (("UnityEditor.Profiling.Memory.", "UnityEditorInternal.Profiling.Memory."), MEMORY_PROFILER),
    (("UnityEditor.Profiling.", "UnityEditorInternal.Profiling."), PROFILER),
    (("UnityEditor.", "UnityEditorInternal."), EDITOR),
)
_RUNTIME = ("System.", "Mono.", "Microsoft.", "mscorlib.", "netstandard.", "UnityEngine.", "UnityEngineInternal.")
_PACKAGES = ("Unity.", "TMPro.", "Cinemachine.", "Google.", "Grpc.", "Newtonsoft.", "MLAgents.", "Barracuda.")
# Any assembly that is not known here, nor to be the engine's or .NET's, counts as the game's own.
_PACKAGE_ASSEMBLIES = (
    *_PACKAGES,
    *("UniRx.", "UniTask.", "R3.", "DOTween.", "Zenject.", "VContainer.", "Sirenix.", "MessagePack.", "protobuf-net."),
    *("Mirror.", "FishNet.", "Photon", "FMODUnity.", "Firebase.", "Facebook.", "spine-csharp.", "spine-unity."),
)


def owner_of(name: str, assembly: str = "") -> tuple[Origin, str]:
    """Return the origin of a type or a method, and the tool that it belongs to, if any.

    A known assembly decides, since packages use the engine's namespaces, and their samples use the package's.
    """
    assembly = assembly.removesuffix(".dll") + "."
    for prefixes, tool in _TOOLS:
        if name.startswith(prefixes):
            return Origin.PROFILER, tool
    if name.startswith(_RUNTIME) and not assembly.startswith("Unity."):
        return Origin.RUNTIME, ""
    if assembly.startswith("Unity.MemoryProfiler."):
        return Origin.PROFILER, MEMORY_PROFILER
    if assembly.startswith("UnityEditor") or (assembly.startswith("Unity.") and ".Editor." in assembly):
        return Origin.PROFILER, EDITOR
    if assembly.startswith(_RUNTIME):
        return Origin.RUNTIME, ""
    is_packages = name.startswith(_PACKAGES) if assembly == "." else assembly.startswith(_PACKAGE_ASSEMBLIES)
    return (Origin.LIBRARY if is_packages else Origin.USER), ""
