"""Classifies a column by the words of its heading."""

from __future__ import annotations

import re

# The first that matches decides. A kind that is also a timeline metric has that metric's name.
_KINDS = {
    "gpu_load_percent": r"utilization gpu|gpu.*(util|load|engine)|gpu (usage )?%",
    "cpu_percent": r"^cpu( |$)(?!mem|ram|rss|time|temp|[kmg]i?b)|%.*\bcpu|processor time",
    "handles": r"\b(handles?|fds?)\b",
    "threads": r"\bthreads?\b",
    "other": (
        r"%|percent|\bpct\b|/ ?s|"
        r"\b(pid|id|index|step|epoch|episode|count|faults?|fps|temp\w*|power|clocks?|disk|io)\b"
    ),
    "change": r"\b(delta|diff|change|increment|increase|growth)\b",
    "free": r"\b(free|avail\w*|left|frei)\b",
    "limit": r"^(?!.*(used|rss|private|working|alloc|resident)).*\b(total|limit|capacity|installed)\b",
    "minor": r"\b(peak|max|hwm|virt\w*|vms|vsz|swap|reserved|cached?|buffers|shared)\b",
    "gpu": r"gpu|vram|cuda|^memory used \[mib|^used memory \[mib|\bfb\b",
    "private": r"private|\b(uss|pss|commit\w*)\b",
    "memory": r"mem|\b(ram|rss|res|resident|used|usage|using|heap|ws)\b|working ?set|speicher|alloc",
}
MEMORY_KINDS = ("private", "memory", "gpu", "unnamed")  # the likeliest to matter first
IS_TIME = re.compile(
    r"time|date|elapsed|clock|when|zeit|datum|heure|fecha|hora|PDH-|uptime|duration|^(t|ts)\b", re.I
).search
IS_GROUP = re.compile(
    r"(gpu[ _.]?)?(index|uuid|id|name)|pci\.bus_id|gpu|pid|process([ _]?name)?|host|worker|pod|container|service|rank",
    re.I,
).fullmatch


def kind_of(heading: str) -> str:
    """Return what a column measures: a key of `_KINDS`, or "unnamed"."""
    counter = heading.rpartition("\\")[2]  # Performance Monitor puts the machine and the process before it
    words = re.sub(r"[_.]|(?<=[a-z]{2})(?=[A-Z])", " ", counter).lower().strip()
    words = f"gpu {words}" if "\\GPU " in heading else words
    return next((kind for kind, pattern in _KINDS.items() if re.search(pattern, words)), "unnamed")
