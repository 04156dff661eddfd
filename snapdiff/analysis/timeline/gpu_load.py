"""Says why a GPU's memory looks full, and what keeps the GPU idle."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from snapdiff.model.timeline import Track

_IDLE_PERCENT, _BUSY_PERCENT = 50, 80
_FULL_SHARE = 0.4


def usual(track: Track, metric: str) -> float | None:
    """Return a metric's mean over the later half of the track, which leaves start-up out."""
    if metric not in track.metrics:
        return None
    times, values, _ = track.metrics[metric]
    return float(np.mean(values[times >= (times[0] + times[-1]) / 2]))


def gpu_notes(total: Track, processes: list[Track], is_gpu_rising: bool) -> Iterator[str]:
    used, capacity = total.last("gpu_used_bytes"), total.last("gpu_total_bytes")
    if used and capacity and used >= _FULL_SHARE * capacity and not is_gpu_rising:
        yield (
            f"{used / capacity:.0%} of the GPU's memory is taken, and that is no leak: frameworks reserve VRAM up "
            "front. JAX takes 75% and TensorFlow nearly all, and PyTorch keeps what it has freed. To see the real "
            "need, set XLA_PYTHON_CLIENT_PREALLOCATE=false or TF_FORCE_GPU_ALLOW_GROWTH=true, or read "
            "torch.cuda.max_memory_allocated()."
        )
    load = usual(total, "gpu_load_percent")
    if load is not None and load < _IDLE_PERCENT and (load >= 1 or total.last("gpu_bytes")):
        yield f"The GPU's load is only {load:.0f}%, and memory is not what holds it back. {_limit(total, processes)}"


def _limit(total: Track, processes: list[Track]) -> str:
    cpu, cores = usual(total, "cpu_percent"), total.last("cores")
    if cpu is None:
        return "There are no CPU figures here; snapdiff watch tells whether one busy core or waiting is the limit."
    if cores and cores > 1 and cpu >= _BUSY_PERCENT * cores:
        return f"All {cores:.0f} cores are busy, so the CPU is the limit: make each step cheaper, or use more cores."
    busiest = max(processes, key=lambda track: usual(track, "busiest_thread_percent") or 0, default=total)
    thread = usual(busiest, "busiest_thread_percent") or 0
    # Python threads take turns, and so do a trainer and its environment: together they fill one core.
    if max(thread, cpu) >= _BUSY_PERCENT and (thread >= _BUSY_PERCENT or cpu < 150):
        where = (
            f"a thread of {busiest.name} is at {thread:.0f}%"
            if thread >= _BUSY_PERCENT
            else f"the CPU is at {cpu:.0f}%"
        )
        return (
            f"One busy core is the limit: {where}. Run several environments or data loaders in parallel, or give the "
            "GPU larger batches."
        )
    return (
        f"Waiting is the limit: no core is busy ({cpu:.0f}% of one in all). Look at what each step waits for, such as "
        "a simulator's frame rate or time scale, the disk, the network or another process."
    )
