"""The verdict on a timeline, for a terminal or a pipe."""

from __future__ import annotations

from rich.text import Text

from snapdiff.model.timeline import Forecast, GpuUse, ProcessTrend
from snapdiff.model.units import duration, plural, size
from snapdiff.render import phrases
from snapdiff.render.phrases import known
from snapdiff.render.slowdown import slowdown_facts
from snapdiff.render.text.layout import TextLayout
from snapdiff.render.text.report import MOST_PROCESSES, VERDICT_STYLES

_NEXT_STEP = "Snapshots show what grows: snapdiff attach or snapdiff run for Python, or the program's own profiler."


def percent(value: float | None) -> str:
    return known(value, "{:.0f}%".format)


def _gpu(gpu: GpuUse | None) -> str:
    if gpu is None:
        return "unknown"
    return f"{known(gpu.used_bytes)} of {known(gpu.total_bytes)} used, load {percent(gpu.load_percent)}"


def _process(row: ProcessTrend) -> tuple[str, ...]:
    sizes = map(known, (row.memory_bytes, row.resident_bytes, row.private_bytes))
    counts = (known(count, str) for count in (row.threads, row.handles))
    gpu = f", GPU {size(row.gpu_bytes)}" if row.gpu_bytes is not None else ""
    return *sizes, percent(row.cpu_percent), *counts, f"{row.name} ({row.pid}), {row.trend}{gpu}"


def _rate(row: ProcessTrend, step: str | None) -> str:
    if row.bytes_per_second is None:
        return f"{size(row.bytes_per_step or 0, signed=True)}/{step}"
    return f"{size(row.bytes_per_second * 3600, signed=True)}/h"


def forecast_text(forecast: Forecast, width: int) -> Text:
    layout, verdict = TextLayout(width), f"{phrases.VERDICTS[forecast.verdict]}  "
    is_by_step, extent = forecast.elapsed_s is None, forecast.fit.series.span_s
    length = plural(round(extent), forecast.step or "step") if is_by_step else duration(extent)
    span = f"{plural(forecast.samples, 'reading')} over {length}"
    layout.line(f"{phrases.shape(forecast)} ({span})", "bold", verdict, VERDICT_STYLES[forecast.verdict])
    is_of_processes = any(row.pid is not None for row in forecast.processes)
    has_rate = forecast.verdict == "leak" or forecast.shape == "two-readings"
    unknown_limit = "unknown: --limit 16GB gives the time until memory runs out" if has_rate else ""
    peak = f", with a peak of {size(forecast.peak_bytes)}" if forecast.peak_bytes > 1.02 * forecast.last_bytes else ""
    fields = [
        ("judged", f"{forecast.subject}: {forecast.reason}." if forecast.reason else ""),
        ("rate", phrases.forecast_rate(forecast)),
        ("went", f"from {size(forecast.first_bytes)} to {size(forecast.last_bytes)}{peak}"),
        ("outlook", phrases.time_left(forecast) or ("" if forecast.limit_bytes else unknown_limit)),
        ("GPU", _gpu(forecast.gpu) if forecast.gpu or is_of_processes else ""),
        *(slowdown_facts(forecast.slowdown, forecast.source) if forecast.slowdown else ()),
        *(("note", note) for note in forecast.notes),
    ]
    if forecast.verdict == "leak" and not forecast.cause:
        fields.append(("next", _NEXT_STEP))
    layout.gap()
    for caption, text in fields:
        if text:
            layout.line(text, lead=f"   {caption:<9}")
    rows = forecast.processes[:MOST_PROCESSES]
    if is_of_processes:
        layout.table(
            "Processes", ("memory", "resident", "private", "CPU", "threads", "handles"), list(map(_process, rows))
        )
    elif rows:
        cells = [(size(row.memory_bytes), _rate(row, forecast.step), row.trend, row.name) for row in rows]
        layout.table("All that the log has; --column chooses one", ("now", "rate", "trend"), cells)
    if more := len(forecast.processes) - len(rows):
        layout.line(f"And {more:,} more: --format json lists all.", lead="  ")
    return layout.text
