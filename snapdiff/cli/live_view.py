"""Shows the readings of `watch` on stderr as they come: a table in a terminal, and now and then a line elsewhere."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.live import Live
from rich.text import Text

from snapdiff.cli import output
from snapdiff.model.units import duration, size
from snapdiff.monitor.sampling.process_stats import Metrics
from snapdiff.monitor.sampling.sampler import Sample
from snapdiff.render.phrases import known
from snapdiff.render.text.forecast import percent
from snapdiff.render.text.layout import TextLayout

_MOST_ROWS = 10
_LINE_EVERY_S = 30


def _status(first: Sample, sample: Sample) -> str:
    total = sample.total
    gain = total.get("memory_bytes", 0) - first.total.get("memory_bytes", 0)
    gpu = "GPU unknown"
    if "gpu_used_bytes" in total or "gpu_load_percent" in total:
        gpu = f"GPU {known(total.get('gpu_used_bytes'))} at {percent(total.get('gpu_load_percent'))}"
    return (
        f"{duration(sample.time_s - first.time_s)}: {known(total.get('memory_bytes'))} ({size(gain, signed=True)}), "
        f"{size(total['available_bytes'])} left, CPU {percent(total.get('cpu_percent'))}, {gpu}"
    )


def _cells(metrics: Metrics) -> list[str]:
    sizes = [known(metrics.get(f"{name}_bytes")) for name in ("memory", "resident", "private")]
    return [*sizes, percent(metrics.get("cpu_percent")), *(known(metrics.get(n), str) for n in ("threads", "handles"))]


def _table(first: Sample, sample: Sample, width: int) -> Text:
    layout = TextLayout(width)
    largest = sorted(sample.processes, key=lambda process: -process.metrics.get("memory_bytes", 0))[:_MOST_ROWS]
    rows = [(*_cells(process.metrics), f"{process.name} ({process.pid})") for process in largest]
    layout.table(_status(first, sample), ("memory", "resident", "private", "CPU", "threads", "handles"), rows)
    return layout.text


@contextlib.contextmanager
def live_view() -> Iterator[Callable[[Sample], None]]:
    """Yield a function that displays each new sample."""
    shown: list[Sample] = []  # the first, and the last that got a line

    def as_line(sample: Sample) -> None:
        if not shown or sample.time_s - shown[-1].time_s >= _LINE_EVERY_S:
            shown[1:] = [sample]
            output.tell(_status(shown[0], sample))

    def as_table(sample: Sample) -> None:
        shown[1:] = [sample]
        live.update(_table(shown[0], sample, live.console.width), refresh=True)

    if not sys.stderr.isatty():
        yield as_line
        return
    with Live(console=Console(stderr=True), auto_refresh=False, transient=True) as live:
        yield as_table
