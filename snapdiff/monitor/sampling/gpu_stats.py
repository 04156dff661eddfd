"""Reads the memory and load of NVIDIA GPUs through NVML. A metric that the driver lacks is left out, never 0."""

from __future__ import annotations

import contextlib
import importlib
from collections import Counter
from collections.abc import Collection
from typing import Any


class GpuReader:
    """Reads the NVIDIA GPUs that this process may query. Without a driver there are none."""

    def __init__(self) -> None:
        self._devices: list[Any] = []
        self._chosen: list[int] = []
        with contextlib.suppress(Exception):  # no driver, no GPU, or no permission
            self._nvml: Any = importlib.import_module("pynvml")
            self._nvml.nvmlInit()
            for number in range(self._nvml.nvmlDeviceGetCount()):
                with contextlib.suppress(self._nvml.NVMLError):  # the count includes those that are forbidden
                    self._devices.append(self._nvml.nvmlDeviceGetHandleByIndex(number))

    def _ask(self, question: str, number: int) -> Any:
        try:
            return getattr(self._nvml, f"nvmlDeviceGet{question}")(self._devices[number])
        except Exception:  # a driver that is too old for the question raises no NVMLError
            return None

    def read(self, pids: Collection[int]) -> tuple[dict[str, float], dict[int, int]]:
        """Return the metrics of the devices that these processes use, and the GPU bytes of each process.

        Windows gives no bytes for a process, and in a container NVML knows other pids. Then the fullest device counts.
        """
        by_process: Counter[int] = Counter()
        used_by_them = []
        for number in range(len(self._devices)):
            entries = [
                entry
                for kind in ("Compute", "Graphics")
                for entry in self._ask(f"{kind}RunningProcesses", number) or ()
                if entry.pid in pids
            ]
            by_process.update({entry.pid: entry.usedGpuMemory for entry in entries if entry.usedGpuMemory})
            used_by_them += [number] if entries else []
        memories = [self._ask("MemoryInfo", number) for number in range(len(self._devices))]
        self._chosen = used_by_them or self._chosen
        fullest = sorted(range(len(memories)), key=lambda number: memories[number].used if memories[number] else 0)[-1:]
        chosen = self._chosen or fullest
        metrics: dict[str, float] = {}
        if chosen and all(memories[number] for number in chosen):
            metrics["gpu_used_bytes"] = sum(memories[number].used for number in chosen)
            metrics["gpu_total_bytes"] = sum(memories[number].total for number in chosen)
        if (loads := [self._ask("UtilizationRates", number) for number in chosen]) and all(loads):
            metrics["gpu_load_percent"] = round(sum(load.gpu for load in loads) / len(loads), 1)
        return metrics, by_process
