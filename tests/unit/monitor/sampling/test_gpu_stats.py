"""Readings of GPUs, from a stand-in for the driver."""

import ctypes
import struct

import pynvml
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


def test_installed_bindings_read_the_drivers_list_of_processes(monkeypatch):
    """Version 12.535.77 expects a longer record than the driver writes, and so scrambles all but the first."""

    def list_processes(_, count, records):
        count._obj.value = 3
        if records is None:
            return pynvml.NVML_ERROR_INSUFFICIENT_SIZE
        written = b"".join(struct.pack("@IQII", pid, pid * 1000, 0, 0) for pid in (11, 22, 33))  # nvmlProcessInfo_t
        ctypes.memmove(records, written, len(written))
        return pynvml.NVML_SUCCESS

    def function(name):
        return list_processes if "ComputeRunningProcesses" in name else lambda *_: pynvml.NVML_ERROR_NOT_SUPPORTED

    monkeypatch.setattr(pynvml, "_nvmlGetFunctionPointer", function)
    monkeypatch.setattr(pynvml, "nvmlInit", lambda: None)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetCount", lambda: 1)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetHandleByIndex", lambda number: number)
    assert GpuReader().read([22, 33])[1] == {22: 22_000, 33: 33_000}
