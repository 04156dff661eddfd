"""The answers of `show` and `why`, for a terminal or a pipe."""

from __future__ import annotations

from rich.text import Text

from snapdiff.model.query_results import Contents, Explanation
from snapdiff.model.units import plural, size
from snapdiff.render import phrases
from snapdiff.render.text.layout import TextLayout


def contents_text(contents: Contents, width: int) -> Text:
    """Render the answer of `show`."""
    layout = TextLayout(width)
    layout.line(f"{contents.file} ({contents.runtime})", "bold")
    process = "" if contents.process_bytes is None else f", in a process of {size(contents.process_bytes)}"
    counts = f"{plural(contents.objects, 'object')}, {plural(contents.references, 'reference')}"
    layout.line(f"{counts}, {size(contents.bytes)}{process}")
    for note in contents.notes:
        layout.line(note)
    tables = {
        "type": [
            (row.bytes, row.count, row.key + ("" if row.space == "heap" else f" ({row.space})"))
            for row in contents.types
        ],
        "site": [(row.bytes, row.count, row.key) for row in contents.sites],
        "holder": [(row.bytes, row.count, row.key) for row in contents.holders],
    }
    for by, rows in tables.items():
        if rows:
            cells = [(size(size_bytes), f"{count:,}", key) for size_bytes, count, key in rows]
            layout.table(f"Largest by {phrases.TABLE_TITLES[by]}", ("bytes", "count"), cells)
    return layout.text


def explanation_text(answer: Explanation, width: int) -> Text:
    """Render the answer of `why`."""
    layout = TextLayout(width)
    metrics = f"{plural(answer.count, 'object')} of {size(answer.bytes)}, retaining {size(answer.retained_bytes)}"
    layout.line(f"{answer.subject}: {metrics}", "bold")
    layout.table(
        "Held by", ("count",), [(f"{n:,}", path) for n, path in zip(answer.path_counts, answer.paths, strict=True)]
    )
    if answer.other_paths:
        layout.gap()
        layout.line("Also held by", "bold")
        for path in answer.other_paths:
            layout.line(path, lead="  ")
    for note in answer.notes:
        layout.gap()
        layout.line(note)
    rows = [(size(obj.retained_bytes), size(obj.bytes), str(obj.id), obj.type) for obj in answer.objects]
    layout.table("Objects that retain most", ("retained", "own", "id"), rows)
    return layout.text
