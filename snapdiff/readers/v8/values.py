"""Reads the strings and the keys that every V8 snapshot has."""

from __future__ import annotations

import json
import re

import numpy as np

from snapdiff.graph.hashing import pair
from snapdiff.model.arrays import NONE, Ints, Mask, mask_of, spans
from snapdiff.model.values import Values
from snapdiff.readers.common.reader import Damaged
from snapdiff.readers.v8.tables import INTERNAL, PROPERTY, Tables
from snapdiff.storage.samples import LONGEST_SAMPLE, sample_text

_LONGEST_WHOLE_BYTES = 1024  # V8 writes no more characters of a string than this
_MOST_PIECES = 1000
_MOST_FOUND = 1000
# The table of a Map has a header of two words, three counts, its buckets, and two entries for each bucket. An entry
# is a key, a value and a link. A word has 8 bytes, or 4 where pointers are compressed.
_FIRST_KEY_BY_SIZE = {word * (5 + (7 << bits)): 3 + (1 << bits) for word in (4, 8) for bits in range(1, 28)}
_ENTRY_WORDS = 3


def map_slots(tables: Tables) -> Ints:
    """Return the edges from the tables of Maps to their keys and values."""
    edges = tables.internal_edges([tables.internal_names["table"]] if "table" in tables.internal_names else [])
    is_map = np.array([name == "Map" for name in tables.names_of(tables.sources_of(edges))], np.bool_)
    slots = spans(tables.starts, np.unique(tables.targets[edges[is_map]]))[0]
    is_slot = (tables.edge_kinds[slots] == INTERNAL) & tables.strings.are_numbers[tables.edge_names[slots]]
    return np.asarray(slots[is_slot])


class V8Values(Values):
    """The strings of a snapshot, the names of properties that are data, and the keys of Maps."""

    ids_tell_age = True

    def __init__(self, tables: Tables, edges: Ints, names: Ints) -> None:
        """Keep only the names of strings, and of these edges, which may be keys. All would be a sixth of a snapshot."""
        self._strings, self._sizes = tables.strings, tables.nodes["self_size"]
        self._starts, self._targets = tables.starts, tables.targets
        self._flat, self._joined = (np.flatnonzero(tables.are(kind)) for kind in ("string", "concatenated string"))
        self._names = tables.nodes["name"][self._flat]
        self._halves = np.stack([tables.field(self._joined, name) for name in ("first", "second")], axis=1)
        order = np.argsort(edges, kind="stable")
        self._edges, self._edge_names = edges[order], names[order]
        self._edge_kinds = tables.edge_kinds[self._edges]

    def known(self, objects: Ints) -> Mask:
        return _are_in(self._flat, objects) | _are_in(self._joined, objects)

    def text(self, obj: int) -> str | None:
        """A concatenated string is a tree of pieces. A slice's place in its parent is not in the file."""
        text, waiting = "", [obj]
        for _ in range(_MOST_PIECES):
            if not waiting or len(text) > LONGEST_SAMPLE:
                return sample_text(text)
            if _are_in(self._flat, piece := waiting.pop()):
                text += self._decoded(self._names[np.searchsorted(self._flat, piece)])
                continue
            if not _are_in(self._joined, piece):
                break
            first, second = self._halves[np.searchsorted(self._joined, piece)].tolist()
            if first == NONE:
                break
            waiting += [first] if second == NONE else [second, first]
        return f"{sample_text(text)}..." if text else None

    def _decoded(self, string: int) -> str:
        try:
            return self._strings.decode(np.array([string]))[0]
        except Damaged:  # a sample is not worth the whole answer
            return "?"

    def containing(self, words: str) -> Ints:
        written = re.sub(
            r"(?<=\\u)[0-9a-f]{4}", lambda digits: digits[0].upper(), json.dumps(words)[1:-1]
        )  # as V8 does
        strings = self._strings.containing(written.encode(), _MOST_FOUND)
        return np.asarray(self._flat[mask_of(strings, len(self._strings))[self._names]])

    def have_keys(self, refs: Ints) -> Mask:
        has_key, places = _are_in(self._edges, refs), np.searchsorted(self._edges, refs)
        rows = np.flatnonzero(has_key)[self._edge_kinds[places[has_key]] == INTERNAL]
        sizes = self._sizes[np.searchsorted(self._starts, refs[rows], "right") - 1].tolist()
        slots = self._strings.decode(self._edge_names[places[rows]])
        has_key[rows] = [
            size in _FIRST_KEY_BY_SIZE and (int(slot[:12]) - _FIRST_KEY_BY_SIZE[size]) % _ENTRY_WORDS == 0
            for slot, size in zip(slots, sizes, strict=True)
        ]
        return has_key

    def key(self, ref: int) -> str | int:
        if self._edge_kinds[place := np.searchsorted(self._edges, ref)] == PROPERTY:
            return sample_text(self._decoded(self._edge_names[place]))
        return int(self._targets[ref])

    def copies(self) -> tuple[Ints, Ints]:
        # A string with a further edge than that to its shape only points to its text.
        sizes, degrees = self._sizes[self._flat], self._starts[self._flat + 1] - self._starts[self._flat]
        is_whole = (sizes <= _LONGEST_WHOLE_BYTES) & (degrees <= 1)
        return self._flat[is_whole], pair(self._names[is_whole], sizes[is_whole])


def _are_in(ordered: Ints, wanted: Ints | int) -> Mask:
    return np.asarray(np.searchsorted(ordered, wanted, "right") > np.searchsorted(ordered, wanted))
