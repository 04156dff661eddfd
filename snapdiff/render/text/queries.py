"""The answers of `show` and `why`, for a terminal or a pipe."""

from __future__ import annotations

from rich.text import Text

from snapdiff.model.query_results import Contents, Explanation, Retained
from snapdiff.model.units import plural, short_name, size
from snapdiff.render import phrases
from snapdiff.render.text.layout import TextLayout

_MOST_DETAILED = 5
_CLEAR_LEAD, _LEAST_OWN = 0.1, 0.001  # of the heap


def contents_text(contents: Contents, width: int) -> Text:
    """Render the answer of `show`."""
    layout = TextLayout(width)
    layout.line(f"{contents.file} ({contents.runtime})", "bold")
    process = "" if contents.process_bytes is None else f", in a process of {size(contents.process_bytes)}"
    counts = f"{plural(contents.objects, 'object')}, {plural(contents.references, 'reference')}"
    layout.line(f"{counts}, {size(contents.bytes)}{process}")
    for note in contents.notes:
        layout.line(note)
    if contents.retained:
        _retained(layout, "Keeps the most memory alive", contents.retained, contents.bytes)
    # In a heap that is mostly libraries, a young leak is far down the first table.
    own = [row for row in contents.retained_by_program if row.retained_bytes > _LEAST_OWN * contents.bytes]
    own = own[:_MOST_DETAILED]
    if own and own[0] != contents.retained[0] and contents.retained[0].retained_bytes < _CLEAR_LEAD * contents.bytes:
        _retained(layout, "The same, from your own modules and running functions", own, contents.bytes)
    if contents.waste:
        wasted = [(size(row.wasted_bytes), _typed(row.path, row.type)) for row in contents.waste]
        layout.table("Waste", ("wasted",), wasted, [[("", row.explanation)] for row in contents.waste])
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


def _typed(path: str, type_name: str) -> str:
    return f"{path} {phrases.in_brackets(type_name)}"


def _retained(layout: TextLayout, title: str, rows: list[Retained], all_bytes: int) -> None:
    cells = [
        (
            size(row.retained_bytes),
            f"{row.retained_bytes / max(all_bytes, 1):.0%}",
            f"{row.count:,}",
            _typed(row.path, row.type),
        )
        for row in rows
    ]
    details = list(map(_details, rows[:_MOST_DETAILED]))
    layout.table(title, ("retained", "share", "count"), cells, details)


def _details(row: Retained) -> list[tuple[str, str]]:
    details = []
    if part := row.largest_part:
        details.append(
            ("mostly", f"{size(part.retained_bytes)} in {part.count:,} {short_name(part.type)} at {part.path}")
        )
    details += [("made at", row.site)] if row.site else []
    return details + phrases.samples(row.sample_keys, row.sample_values)


def explanation_text(answer: Explanation, width: int) -> Text:
    """Render the answer of `why`."""
    layout = TextLayout(width)
    metrics = f"{plural(answer.count, 'object')} of {size(answer.bytes)}, retaining {size(answer.retained_bytes)}"
    layout.line(f"{answer.subject}: {metrics}", "bold")
    types = [("types", ", ".join(f"{row.count:,} {short_name(row.key)}" for row in answer.types))]
    for caption, text in types * (len(answer.types) > 1) + phrases.samples(answer.sample_keys, answer.sample_values):
        layout.line(text, lead=f"  {caption:<8}")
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
    if answer.holds:
        rows = [(size(part.retained_bytes), f"{part.count:,}", _typed(part.path, part.type)) for part in answer.holds]
        layout.table("Holds", ("retained", "count"), rows)
    if answer.sites:
        rows = [(size(site.bytes), f"{site.count:,}", site.key) for site in answer.sites]
        layout.table(
            "Made at, with all that they hold" + " (estimated)" * answer.sites_are_estimated, ("bytes", "count"), rows
        )
    objects = [
        (size(obj.retained_bytes), size(obj.bytes), str(obj.id), _typed(obj.path, obj.type)) for obj in answer.objects
    ]
    values = [[("", obj.value)] if obj.value else [] for obj in answer.objects]
    layout.table("Objects that retain most", ("retained", "own", "id"), objects, values)
    return layout.text
