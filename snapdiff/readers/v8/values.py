"""Reads the strings and the keys that every V8 snapshot has."""

from __future__ import annotations

import json
import re

import numpy as np

from snapdiff.graph.hashing import pair
from snapdiff.model.arrays import NONE, Ints, Mask, mask_of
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


class V8Values(Values):
    """The strings of a snapshot, the names of properties that are data, and the keys of Maps."""

    ids_tell_age = True

    def __init__(self, tables: Tables) -> None:
        self._strings, self._names, self._sizes = tables.strings, tables.nodes["name"], tables.nodes["self_size"]
        self._starts, self._targets = tables.starts, tables.targets
        self._edge_kinds, self._edge_names = tables.edge_kinds, tables.edge_names
        self._is_flat, self._is_joined = tables.are("string"), tables.are("concatenated string")
        self._halves = [tables.internal_names.get(name, NONE) for name in ("first", "second")]
        edges = tables.internal_edges([tables.internal_names["table"]] if "table" in tables.internal_names else [])
        is_map = np.array([name == "Map" for name in tables.names_of(tables.sources_of(edges))], np.bool_)
        self._map_tables = np.unique(tables.targets[edges[is_map]])

    def known(self, objects: Ints) -> Mask:
        return np.asarray(self._is_flat[objects] | self._is_joined[objects])

    def text(self, obj: int) -> str | None:
        """A concatenated string is a tree of pieces. A slice's place in its parent is not in the file."""
        text, waiting = "", [obj]
        for _ in range(_MOST_PIECES):
            if not waiting or len(text) > LONGEST_SAMPLE:
                return sample_text(text)
            if self._is_flat[piece := waiting.pop()]:
                text += self._decoded(self._names[piece])
                continue
            edges = np.arange(self._starts[piece], self._starts[piece + 1])[:8]
            halves = dict(zip(self._edge_names[edges].tolist(), self._targets[edges].tolist(), strict=True))
            if not self._is_joined[piece] or self._halves[0] not in halves:
                break
            waiting += [halves[name] for name in reversed(self._halves) if name in halves]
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
        return np.flatnonzero(mask_of(strings, len(self._strings))[self._names] & self._is_flat)

    def have_keys(self, refs: Ints) -> Mask:
        has_key = np.asarray(self._edge_kinds[refs] == PROPERTY)
        sources = np.searchsorted(self._starts, refs, "right") - 1
        in_map = np.isin(sources, self._map_tables) & (self._edge_kinds[refs] == INTERNAL)
        in_map &= self._strings.are_numbers[self._edge_names[refs]]
        rows = np.flatnonzero(in_map)
        slots, sizes = self._strings.decode(self._edge_names[refs[rows]]), self._sizes[sources[rows]].tolist()
        has_key[rows] = [
            size in _FIRST_KEY_BY_SIZE and (int(slot[:12]) - _FIRST_KEY_BY_SIZE[size]) % _ENTRY_WORDS == 0
            for slot, size in zip(slots, sizes, strict=True)
        ]
        return has_key

    def key(self, ref: int) -> str | int:
        if self._edge_kinds[ref] == PROPERTY:
            return sample_text(self._decoded(self._edge_names[ref]))
        return int(self._targets[ref])

    def copies(self) -> tuple[Ints, Ints]:
        # A string with a further edge than that to its shape only points to its text.
        is_whole = self._is_flat & (self._sizes <= _LONGEST_WHOLE_BYTES) & (np.diff(self._starts) <= 1)
        objects = np.flatnonzero(is_whole)
        return objects, pair(self._names[objects], self._sizes[objects])
