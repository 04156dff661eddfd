"""The verdict on a timeline, for a terminal or a pipe."""

from __future__ import annotations

from rich.text import Text

from snapdiff.model.timeline import GpuUse, Outlook, Watched
from snapdiff.model.units import duration, plural, size
from snapdiff.render import phrases
from snapdiff.render.page import Page
from snapdiff.render.phrases import known
from snapdiff.render.text import MOST_PROCESSES, VERDICT_STYLES

_NEXT_STEP = "Snapshots show what grows: snapdiff attach or snapdiff run for Python, or the program's own profiler."


def percent(value: float | None) -> str:
    return known(value, "{:.0f}%".format)


def _gpu(gpu: GpuUse | None) -> str:
    if gpu is None:
        return "unknown"
    return f"{known(gpu.used_bytes)} of {known(gpu.total_bytes)} used, load {percent(gpu.load_percent)}"


def _process(row: Watched) -> tuple[str, ...]:
    sizes = map(known, (row.memory_bytes, row.resident_bytes, row.private_bytes))
    counts = (known(count, str) for count in (row.threads, row.handles))
    gpu = f", GPU {size(row.gpu_bytes)}" if row.gpu_bytes is not None else ""
    return *sizes, percent(row.cpu_percent), *counts, f"{row.name} ({row.pid}), {row.trend}{gpu}"


def outlook_text(outlook: Outlook, width: int) -> Text:
    page, verdict = Page(width), f"{phrases.VERDICTS[outlook.verdict]}  "
    span = f"{plural(outlook.samples, 'reading')} over {duration(outlook.elapsed_s)}"
    page.line(f"{phrases.shape(outlook)} ({span})", "bold", verdict, VERDICT_STYLES[outlook.verdict])
    is_of_processes = any(row.pid is not None for row in outlook.processes)
    unknown_limit = "unknown: --limit 16GB gives the time until memory runs out" if outlook.verdict != "no-leak" else ""
    peak = f", with a peak of {size(outlook.peak_bytes)}" if outlook.peak_bytes > 1.02 * outlook.last_bytes else ""
    fields = [
        ("rate", phrases.outlook_rate(outlook)),
        ("went", f"from {size(outlook.first_bytes)} to {size(outlook.last_bytes)}{peak}"),
        ("outlook", phrases.time_left(outlook) or ("" if outlook.limit_bytes else unknown_limit)),
        ("GPU", _gpu(outlook.gpu) if outlook.gpu or is_of_processes else ""),
        *(("note", note) for note in outlook.notes),
    ]
    if outlook.verdict == "leak" and not outlook.cause:
        fields.append(("next", _NEXT_STEP))
    page.gap()
    for caption, text in fields:
        if text:
            page.line(text, lead=f"   {caption:<9}")
    rows = outlook.processes[:MOST_PROCESSES]
    if is_of_processes:
        page.table(
            "Processes", ("memory", "resident", "private", "CPU", "threads", "handles"), list(map(_process, rows))
        )
    elif rows:
        cells = [(size(r.memory_bytes), f"{size(r.bytes_per_second * 3600, True)}/h", r.trend, r.name) for r in rows]
        page.table("All that the log has; --column chooses one", ("now", "rate", "trend"), cells)
    return page.text
