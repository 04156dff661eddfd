"""Parses numbers with either decimal mark, and amounts of memory."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence

from snapdiff.readers.memory_logs.hints import Unclear

NUMBER = (
    r"[-+]?(?:\d{1,3}(?:['\u2019_ ]\d{3}){1,5}(?!\d)|\d{1,20}(?:[.,]\d{2,3}(?=[.,]\d)){0,5}|(?=\.\d))"
    r"(?:[.,]\d{1,20})?(?:[eE][-+]?\d\d?)?"
)
UNIT = r"(?:kilo|mega|giga|tera|[kmgt]i?) ?(?:bytes?|b|o)|bytes?|gigs?|megs?|[kmgt]i?|b"
AMOUNT = re.compile(
    rf"[~<>\u2248]? ?({NUMBER})\s?({UNIT}|%)?(?: ?(?:/|of) ?[\d., ]{{1,20}}\s?({UNIT})?)?", re.IGNORECASE
)
_SPACERS = re.compile(r"['\u2019_ ]")
_EITHER = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}").fullmatch


def unit_bytes(word: str) -> int | None:
    """Return the bytes in a unit, or None if the word is not a unit.

    kB, MB and GB count in thousands. KiB, and the bare K, M and G of top and Task Manager, count in 1,024s.
    """
    if not re.fullmatch(UNIT, word, re.IGNORECASE):
        return None
    word = word.lower()
    base = 1024 if len(word) == 1 or (word[1] == "i" and not word.startswith(("kilo", "gig"))) else 1000
    return int(base ** "bkmgt".index(word[0]))


def unit_in(heading: str) -> int | None:
    """Return the bytes in the unit that a heading names, or None."""
    words = re.findall(r"[A-Za-z]+", re.sub(r"(?<=[a-z]{2})(?=[KMGT]i?[Bb])", " ", heading.rpartition("\\")[2]))
    named = [word for word in words if len(word) > 1 and word.lower() not in ("go", "to", "mo", "ko")]
    bracketed = re.findall(r"[(\[] ?([A-Za-z]{1,2}) ?[)\]]", heading)
    return next(filter(None, map(unit_bytes, [*bracketed, *named[::-1]])), None)


def _decimal_mark(number: str) -> str | None:
    """Return the decimal mark that this number proves to be in use, or None if it proves none."""
    marks = re.findall("[.,]", number)
    if not marks or _EITHER(number):
        return None
    return str(marks[-1]) if marks.count(marks[-1]) == 1 else ",."[marks[-1] == ","]


class Numbers:
    """Parses numbers whose decimal mark is unknown.

    An ambiguous one such as 1,234 is decided by the numbers of its column first, and then by those of the whole file.
    """

    def __init__(self, all_numbers: Iterable[str], delimiter: str, hint: str | None) -> None:
        self._in_file, self._delimiter = set(filter(None, map(_decimal_mark, all_numbers))), delimiter
        self._hint = hint and {"point": ".", "comma": ","}[hint]

    def read(
        self, cells: Sequence[tuple[int, str]], is_plausible: Callable[[list[float]], bool] | None = None
    ) -> list[float]:
        """Parse one column of (line number, text) cells. Raise `Unclear` if its decimal mark cannot be decided."""

        def parsed(mark: str) -> list[float]:
            marks = (_decimal_mark(text) or mark for _, text in cells)
            return [
                float(_SPACERS.sub("", text).replace(",."[own == ","], "").replace(own, "."))
                for (_, text), own in zip(cells, marks, strict=True)
            ]

        doubtful = next(((line, text) for line, text in cells if _EITHER(text)), None)
        if doubtful is None or self._hint:
            return parsed(self._hint or ".")
        in_column = set(filter(None, (_decimal_mark(text) for _, text in cells)))
        if len(in_column) == 1:
            return parsed(in_column.pop())
        written = "." if "." in doubtful[1] else ","
        plain = [abs(float(text)) for _, text in cells if re.fullmatch(r"\d+", text) and float(text)]
        as_decimals = (value for value, (_, text) in zip(parsed(written), cells, strict=True) if _EITHER(text))
        if plain and 100 <= max(plain) < 1000 and min(as_decimals) < 10:
            return parsed(",."[written == ","])  # 950, and then 1,050
        if len(self._in_file) == 1:
            return parsed(next(iter(self._in_file)))
        if len(possible := [mark for mark in ".," if is_plausible is None or is_plausible(parsed(mark))]) == 1:
            return parsed(possible[0])
        if self._delimiter == "," or (written == "." and self._delimiter != ";"):
            return parsed(".")
        raise Unclear(
            f"has {doubtful[1]!r} on line {doubtful[0]}, where {written!r} may mark decimals or thousands. "
            "Add --decimal comma or --decimal point."
        )


def step_of(values: Sequence[float]) -> float:
    """Return the coarsest power of ten, up to 1, to which all the values may have been rounded."""
    return next((step for step in (1, 0.1, 0.01) if all(abs(v / step - round(v / step)) < 1e-6 for v in values)), 0)
