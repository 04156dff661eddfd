"""Parses numbers with either decimal mark, and amounts of memory."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence

from snapdiff.model.units import SIZE_UNIT
from snapdiff.readers.memory_logs.log import wrong

NUMBER = (
    r"[-+]?(?:\d{1,3}(?:['\u2019_ ]\d{3}){1,5}(?!\d)|\d{1,20}(?:[.,]\d{2,3}(?=[.,]\d)){0,5}|(?=\.\d))"
    r"(?:[.,]\d{1,20})?(?:[eE][-+]?\d\d?)?"
)
# The groups are the number and its unit, and those of the limit in "2 GB of 16 GB".
AMOUNT = re.compile(rf"[~<>\u2248]? ?({NUMBER})\s?({SIZE_UNIT}|%)?(?: ?(?:/|of) ?({NUMBER})\s?({SIZE_UNIT})?)?", re.I)
_SPACERS = re.compile(r"['\u2019_ ]")
_EITHER = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}").fullmatch


def _decimal_mark(number: str) -> str | None:
    """Return the decimal mark that this number proves to be in use, or None if it proves none."""
    marks = re.findall("[.,]", number)
    if not marks or _EITHER(number):
        return None
    return str(marks[-1]) if marks.count(marks[-1]) == 1 else ",."[marks[-1] == ","]


class Numbers:
    """Parses numbers whose decimal mark is unknown. One such as 1,234 is decided by its column, then by the file."""

    def __init__(self, all_numbers: Iterable[str], delimiter: str, hint: str | None) -> None:
        self._in_file, self.delimiter = set(filter(None, map(_decimal_mark, all_numbers))), delimiter
        self._hint = hint and {"point": ".", "comma": ","}[hint]

    def read(self, cells: Sequence[tuple[int, str]], is_plausible: Callable[[list[float]], bool]) -> list[float]:
        """Parse one column of (line number, text) cells. Raise `Unclear` if its decimal mark cannot be decided."""

        def parsed(mark: str) -> list[float]:
            marked = ((_SPACERS.sub("", text), _decimal_mark(text) or mark) for _, text in cells)
            return [float(text.replace(",."[own == ","], "").replace(own, ".")) for text, own in marked]

        doubtful = next(((line, text) for line, text in cells if _EITHER(text)), None)
        if doubtful is None or self._hint:
            return parsed(self._hint or ".")
        written = "." if "." in doubtful[1] else ","
        plain = [float(text) for _, text in cells if text.isdecimal()]
        is_past_999 = 100 <= max(plain, default=0) < 1000 and any(_EITHER(t) and t[1] == written for _, t in cells)
        for marks in (
            set(filter(None, (_decimal_mark(text) for _, text in cells))),
            {",."[written == ","]} if is_past_999 else set(),  # 950, and then 1,050
            self._in_file,
            {mark for mark in ".," if is_plausible(parsed(mark))},
        ):
            if len(marks) == 1:
                return parsed(min(marks))
        if self.delimiter == "," or (written == "." and self.delimiter != ";"):
            return parsed(".")
        raise wrong(*doubtful, f"where {written!r} may mark decimals or thousands", "Add --decimal comma or point")
