"""The speed of the work beside its memory, in words."""

from __future__ import annotations

from typing import TYPE_CHECKING

from snapdiff.model.units import size

if TYPE_CHECKING:
    from snapdiff.model.timeline import Slowdown

_NAMES = {"memory": "memory", "collector": "the collector's time", "swap": "swapping"}


def rounded(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _listed(names: list[str]) -> str:
    words = [_NAMES[name] for name in names]
    return " or ".join(filter(None, (", ".join(words[:-1]), words[-1])))


def speed_change(slowdown: Slowdown) -> str:
    first, last = slowdown.first_steps_per_second, slowdown.last_steps_per_second
    unit = f"{slowdown.step}s a second"
    if slowdown.trend == "steady":
        return f"steady, at about {rounded((first + last) / 2)} {unit}"
    change = f"from {rounded(first)} to {rounded(last)} {unit}"
    if slowdown.trend == "unknown":
        return f"{change}, with too few or too uneven readings to call that a trend"
    return f"{'fell' if slowdown.trend == 'slower' else 'rose'} by {abs(last / first - 1):.0%}, {change}"


def _relation(slowdown: Slowdown) -> str:
    """Say what the slowdown moves with, what it does not, and what is not known."""
    moves, known = slowdown.moves_with, slowdown.correlations
    apart = [name for name in known if known[name] is not None and name not in moves]
    unknown = [name for name in known if known[name] is None]
    strengths = " and ".join(f"{_NAMES[name]} (r = {known[name]:.2f})" for name in moves)
    sentences = []
    if moves:
        sentences.append(f"The slowdown moves with {strengths}. That is a correlation, and shows no cause.")
    if apart:
        sentences.append(f"{'It' if moves else 'The slowdown'} does not move with {_listed(apart)}.")
    if unknown:
        sentences.append(f"There are no readings of {_listed(unknown)}.")
    return " ".join(sentences)


def _per_step(slowdown: Slowdown) -> str:
    return f"{size(slowdown.bytes_per_step, signed=True)} per {slowdown.step}"


def _notes(slowdown: Slowdown) -> list[str]:
    return [_relation(slowdown), *slowdown.notes] if slowdown.trend == "slower" else slowdown.notes


def slowdown_facts(slowdown: Slowdown, log: str) -> list[tuple[str, str]]:
    """Return (caption, text) pairs on the speed, for the verdict on `log`."""
    return [
        ("growth", "" if slowdown._is_by_step else _per_step(slowdown)),  # by step, that is the rate itself
        ("speed", speed_change(slowdown)),
        ("from", "" if slowdown.source == log else slowdown.source),
        *(("note", text) for text in _notes(slowdown)),
    ]


def slowdown_sentences(slowdown: Slowdown) -> str:
    """Return the same as running text, for the report on a run."""
    speed = f"Speed: {speed_change(slowdown)}, according to {slowdown.source}."
    return " ".join([speed, f"Memory of all processes: {_per_step(slowdown)}.", *_notes(slowdown)])
