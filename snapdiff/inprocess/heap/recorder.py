"""Collects a snapshot's tables, roots, links and notes on their way to the file."""

from __future__ import annotations

from collections.abc import Mapping

from snapdiff.storage.interning import Table
from snapdiff.storage.schema import Frame, Inference, Label, Note, Ref, Root, TypeInfo
from snapdiff.storage.writer import Writer

# References back to the runtime's scaffolding. Following them early would name a class after one of its instances.
_SCAFFOLDING = frozenset(("__class__", "__objclass__"))
_MOST_CELLS = 30_000


class _Rows:
    """Gathers rows for several columns, since handing over one cell at a time is slow."""

    def __init__(self, writer: Writer, *columns: str) -> None:
        self._writer, self._columns = writer, columns
        self._cells: list[int] = []

    def add(self, row: tuple[int, ...]) -> None:
        self._cells += row
        if len(self._cells) > _MOST_CELLS:
            self.flush()

    def flush(self) -> None:
        for place, column in enumerate(self._columns):
            self._writer.extend(column, self._cells[place :: len(self._columns)])
        self._cells.clear()


class Recorder:
    """Numbers the types, labels and names of a snapshot, and buffers its roots, links and notes for the writer."""

    def __init__(self, writer: Writer) -> None:
        self.writer = writer
        self._notes = _Rows(writer, "note_object", "note_kind", "note_value")
        self._links = _Rows(writer, "link_source", "link_target", "link_label")
        self._roots = _Rows(writer, "root_object", "root_kind", "root_label")
        self.types: Table[TypeInfo] = Table()
        self.labels: Table[Label] = Table()
        self.names: Table[str] = Table()
        self.values: Table[str] = Table()
        self._attributes: dict[str, int] = {}
        self.attribute_names: dict[int, str] = {}
        self.part = self.label("", Ref.HIDDEN)
        self.scaffolding = self.label("", Ref.HIDDEN | Ref.LAST_RESORT)
        self.item = self.label("[*]", Ref.ITEM)
        self.own_dict = self.label(".__dict__", Ref.HIDDEN)

    def label(self, text: str, flags: Ref = Ref.PLAIN) -> int:
        """Return the number of the reference label with this text and these flags."""
        return self.labels[Label(text, int(flags))]

    def attribute(self, name: str) -> int:
        """Return the number of the label `.name`, or of the item label if `name` is not an identifier."""
        if not name.isidentifier():  # set from data, such as an address or a path
            return self.item
        if name not in self._attributes:
            self._attributes[name] = self.label(f".{name}", Ref.LAST_RESORT if name in _SCAFFOLDING else Ref.PLAIN)
            self.attribute_names[self._attributes[name]] = name
        return self._attributes[name]

    def note(self, address: int, kind: Note, value: int) -> None:
        """Attach a numeric fact to the object at `address`. A value that is out of range is dropped."""
        if 0 <= value < 1 << 63:
            self._notes.add((address, kind, value))

    def name(self, address: int, name: object) -> None:
        """Give the object at `address` a name, if `name` is a plain string."""
        if type(name) is str:
            self.note(address, Note.NAME, self.names[name])

    def bound(self, address: int, capacity: int, length: int, source: Inference | None = None) -> None:
        """Record the capacity and the current length of a bounded container."""
        self.note(address, Note.CAPACITY, capacity)
        self.note(address, Note.LENGTH, length)
        if source:
            self.note(address, Note.INFERRED_FROM, source)

    def link(self, source: int, target: int, label: int) -> None:
        """Record a reference apart from its source's own list. Readers drop it if either end is not in the file."""
        self._links.add((source, target, label))

    def root(self, address: int, kind: Root, text: str) -> None:
        """Record the object at `address` as a root, which paths show as `text`."""
        self._roots.add((address, kind, self.label(text)))

    def finish(self, header: Mapping[str, object], frames: list[Frame]) -> None:
        """Write the buffered rows, the tables and the header."""
        for rows in (self._notes, self._links, self._roots):
            rows.flush()
        tables = {"types": list(self.types), "labels": list(self.labels), "names": list(self.names), "frames": frames}
        self.writer.finish(header, {**tables, "values": list(self.values)})
