"""Readings of GPUs, from a stand-in for the driver."""

import pytest

from snapdiff.monitor.sampling.gpu_stats import GpuReader
from tests.support.gpus import install_nvml


@pytest.fixture
def nvml(monkeypatch):
    return install_nvml(monkeypatch)


def test_forbidden_device_and_a_driver_too_old_to_list_processes_hide_nothing_else(nvml):
    nvml.nvmlDeviceGetCount = lambda: 2
    nvml.nvmlDeviceGetHandleByIndex = lambda number: number or nvml.unsupported(number)
    nvml.nvmlDeviceGetComputeRunningProcesses = lambda number: {}[number]
    assert GpuReader().read([1]) == ({"gpu_used_bytes": 6e9, "gpu_total_bytes": 8e9, "gpu_load_percent": 15}, {})


def test_gpu_figure_that_the_driver_lacks_is_unknown_and_not_zero(nvml):
    nvml.nvmlDeviceGetUtilizationRates = nvml.unsupported
    assert GpuReader().read([1]) == ({"gpu_used_bytes": 6e9, "gpu_total_bytes": 8e9}, {})
