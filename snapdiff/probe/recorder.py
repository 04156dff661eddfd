"""Collects a snapshot's tables, roots, links and notes on their way to the file."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Generic, TypeVar

from snapdiff.format.schema import Label, Note, Ref, Root, TypeInfo
from snapdiff.format.writer import Writer

Row = TypeVar("Row", bound=Hashable)

# References back to the runtime's scaffolding. Following them early would name a class after one of its instances.
_SCAFFOLDING = frozenset(
    ("__class__", "__globals__", "__builtins__", "__closure__", "__objclass__", "__code__", "f_back", "f_code")
)


class Table(dict[Row, int], Generic[Row]):
    """Numbers its keys in the order in which they are first looked up."""

    def __missing__(self, row: Row) -> int:
        self[row] = number = len(self)
        return number


class Recorder:
    def __init__(self, writer: Writer) -> None:
        self.writer = writer
        self.types: Table[TypeInfo] = Table()
        self.labels: Table[Label] = Table()
        self.names: Table[str] = Table()
        self._attributes: dict[str, int] = {}
        self.part = self.label("", Ref.HIDDEN)
        self.scaffolding = self.label("", Ref.HIDDEN | Ref.LAST_RESORT)
        self.item = self.label("[*]", Ref.ITEM)
        self.own_dict = self.label(".__dict__", Ref.HIDDEN)

    def label(self, text: str, flags: Ref = Ref.PLAIN) -> int:
        return self.labels[Label(text, int(flags))]

    def attribute(self, name: str) -> int:
        if name not in self._attributes:
            self._attributes[name] = self.label(f".{name}", Ref.LAST_RESORT if name in _SCAFFOLDING else Ref.PLAIN)
        return self._attributes[name]

    def note(self, address: int, kind: Note, value: int) -> None:
        if 0 <= value < 1 << 63:
            self._row("note", object=address, kind=kind, value=value)

    def name(self, address: int, name: object) -> None:
        if type(name) is str:
            self.note(address, Note.NAME, self.names[name])

    def bound(self, address: int, capacity: int, length: int) -> None:
        self.note(address, Note.CAPACITY, capacity)
        self.note(address, Note.LENGTH, length)

    def link(self, source: int, target: int, label: int) -> None:
        """A reference learnt apart from its source. Readers drop it if either end is not in the file."""
        self._row("link", source=source, target=target, label=label)

    def root(self, address: int, kind: Root, text: str) -> None:
        self._row("root", object=address, kind=kind, label=self.label(text))

    def _row(self, table: str, **cells: int) -> None:
        for column, value in cells.items():
            self.writer.extend(f"{table}_{column}", (value,))
