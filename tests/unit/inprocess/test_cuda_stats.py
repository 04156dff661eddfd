"""The totals of the GPU pools of PyTorch and CuPy, with stand-ins that have the same functions."""

import sys
from types import ModuleType

import pytest

from snapdiff.inprocess.libraries.gpu_arrays import cupy_stats
from snapdiff.inprocess.libraries.pytorch import cuda_stats


@pytest.mark.parametrize(
    ("is_initialised", "is_forked", "backend", "is_asked"),
    [
        (True, False, "native", True),
        (False, False, "native", False),
        (True, True, "native", False),
        (True, False, "cudaMallocAsync", False),
    ],
    ids=["in use", "not in use", "a forked worker", "another allocator"],
)
def test_allocator_is_asked_only_where_that_is_harmless(monkeypatch, is_initialised, is_forked, backend, is_asked):
    core, cuda, asked = ModuleType("torch._C"), ModuleType("torch.cuda"), []

    def stats(device):
        asked.append(device)
        return {"reserved_bytes": {"all": {"current": 100 << device}}, "requested_bytes": {"all": {"current": 7}}}

    cuda._initialized, core._cuda_memoryStats, core._cuda_getDeviceCount = is_initialised, stats, lambda: 2
    core._cuda_isInBadFork, core._cuda_getAllocatorBackend = lambda: is_forked, lambda: backend
    for module in (core, cuda):
        monkeypatch.setitem(sys.modules, module.__name__, module)
    totals = {"gpu_reserved_bytes": 300, "gpu_requested_bytes": 14}
    assert (cuda_stats(), asked) == ((totals, [0, 1]) if is_asked else ({}, []))


@pytest.mark.parametrize(
    ("version", "devices", "is_asked"),
    [("14.2.0", 2, True), ("14.2.0", 0, False), ("14.0.1", 2, False)],
    ids=["in use", "not in use", "a release that takes a lock"],
)
def test_cupys_pool_is_asked_only_where_that_is_harmless(monkeypatch, version, devices, is_asked):
    class DevicePool:
        def total_bytes(self):
            return 100

        def used_bytes(self):
            return 7

    cupy, memory = ModuleType("cupy"), ModuleType("cupy.cuda.memory")
    cupy.__version__, memory.SingleDeviceMemoryPool = version, DevicePool
    cupy._default_memory_pool = [tuple(DevicePool() for _ in range(devices)) or None, print]
    for module in (cupy, memory):
        monkeypatch.setitem(sys.modules, module.__name__, module)
    assert cupy_stats() == ({"cupy_reserved_bytes": 200, "cupy_used_bytes": 14} if is_asked else {})
