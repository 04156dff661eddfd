"""Numbers distinct values, such as types and labels, so that columns can store the numbers."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Generic, TypeVar

Row = TypeVar("Row", bound=Hashable)


class Table(dict[Row, int], Generic[Row]):
    """Numbers its keys in the order in which they are first looked up."""

    def __missing__(self, row: Row) -> int:
        self[row] = number = len(self)
        return number
