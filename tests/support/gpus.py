"""A stand-in for NVIDIA's management library."""

import sys
from types import SimpleNamespace


def install_nvml(monkeypatch):
    """Put in place of `pynvml` one card, three quarters full, whose driver does not know everything."""

    class NVMLError(Exception):
        pass

    def unsupported(_):
        raise NVMLError

    module = SimpleNamespace(
        NVMLError=NVMLError,
        unsupported=unsupported,
        nvmlInit=lambda: None,
        nvmlDeviceGetCount=lambda: 1,
        nvmlDeviceGetHandleByIndex=lambda number: number,
        nvmlDeviceGetMemoryInfo=lambda _: SimpleNamespace(used=6e9, total=8e9),
        nvmlDeviceGetUtilizationRates=lambda _: SimpleNamespace(gpu=15),
        nvmlDeviceGetComputeRunningProcesses=lambda _: [SimpleNamespace(pid=1, usedGpuMemory=None)],
        nvmlDeviceGetGraphicsRunningProcesses=unsupported,
    )
    monkeypatch.setitem(sys.modules, "pynvml", module)
    return module
