"""Reads the `.heapsnapshot` files of Node, Chrome, Deno and Bun.

`scanner`, `numbers` and `tables` parse the file. `classes` types its nodes, `steps` labels its edges, `roots` chooses
where paths begin, `scripts` reads allocation stacks, and `retention` has the rules for retained sizes. `facts` reads
what `snapdiff run` has recorded beside the file, and `other_engines` chooses the roots where V8 did not write it.
`values` reads its strings and keys.
"""

from __future__ import annotations

import dataclasses
import re
import sys

import numpy as np

from snapdiff.graph.grouping import positions_with
from snapdiff.graph.hashing import factorize
from snapdiff.model.arrays import NONE, Ints
from snapdiff.model.snapshot import Snapshot, SnapshotInfo
from snapdiff.readers.common.builder import Builder
from snapdiff.readers.common.implied_roots import with_implied_roots
from snapdiff.readers.common.reader import Reader
from snapdiff.readers.v8 import other_engines
from snapdiff.readers.v8.classes import FUNCTION, REALM, classify, note_class_attributes, note_disposed, tensor_counts
from snapdiff.readers.v8.facts import with_facts
from snapdiff.readers.v8.retention import Retention
from snapdiff.readers.v8.roots import add_roots, groups_named, module_scopes
from snapdiff.readers.v8.scripts import note_scripts, stacks_of_nodes, users_names
from snapdiff.readers.v8.steps import EdgeLabels, weak_table_edges
from snapdiff.readers.v8.tables import SHORTCUT, WEAK, Tables, read_tables
from snapdiff.readers.v8.values import V8Values, map_slots
from snapdiff.storage.schema import Note, Ref

_START = re.compile(rb'(\xef\xbb\xbf)?\s*\{\s*"snapshot"\s*:\s*\{.*?"(meta|node_count)"', re.DOTALL).match
_PIECE_ROWS = 1 << 16


@dataclasses.dataclass(frozen=True, eq=False)
class _Births:
    """V8 gives the next odd id to each object that a snapshot first meets. Even ones are the embedder's."""

    ids: Ints

    def __getitem__(self, objects: Ints | slice) -> Ints:
        ids = self.ids[objects].astype(np.int32)
        return np.asarray(ids * (ids & 1))

    def max(self, *, initial: int) -> int:
        pieces = (self[start : start + _PIECE_ROWS] for start in range(0, len(self.ids), _PIECE_ROWS))
        return max((int(piece.max(initial=initial)) for piece in pieces), default=initial)


def _describe(path: str) -> SnapshotInfo:
    return with_facts(SnapshotInfo(path, "v8"))[0]


def _read(path: str) -> Snapshot:
    tables, builder = read_tables(path), Builder()
    type_of, roles = classify(tables, builder)
    builder.add(tables.nodes["id"], type_of, tables.nodes["self_size"], stacks_of_nodes(tables, builder))
    is_v8s, weak_edges = bool((roles == REALM).any()), weak_table_edges(tables)
    is_module = module_scopes(tables, roles) if is_v8s else other_engines.single_scopes(tables, roles)
    labels = EdgeLabels(tables, builder, type_of, roles, is_module)
    labels[weak_edges] = builder.label("[*]", Ref.WEAK | Ref.ITEM)
    builder.note(Note.SPARE_BYTES, np.unique(tables.sources_of(weak_edges)), sys.maxsize)
    about, limits = with_facts(SnapshotInfo(path, "v8"))
    if is_v8s:
        add_roots(tables, builder, type_of, roles, is_module, labels)
    else:
        other_engines.add_roots(tables, builder, type_of, roles, is_module, labels)
        if other_engines.is_buns(tables):
            about = about._replace(runtime="bun", report_notes=(other_engines.BUN_NOTE,))
    functions = np.flatnonzero(roles == FUNCTION)
    _name_functions(tables, builder, functions)
    about = about._replace(
        libraries=(*note_scripts(tables, builder, functions), *about.libraries), users_names=users_names(tables)
    )
    about = about._replace(metrics=about.metrics._replace(**tensor_counts(tables)))
    note_disposed(tables, builder)
    note_class_attributes(tables, builder, roles)

    documents = groups_named(tables, roles, "(Document DOM trees)")
    weak, shortcuts = (np.flatnonzero(tables.edge_kinds == kind) for kind in (WEAK, SHORTCUT))
    retention = Retention(tables.root, weak, shortcuts, weak_edges, documents)
    slots = map_slots(tables)
    slot_names = tables.edge_names[slots]
    ref_labels, keys, key_names = labels.finish()  # from here on, the edges have no names
    _note_limits(tables, builder, ref_labels, limits)
    references = tables.starts, tables.targets, ref_labels
    values = V8Values(tables, np.append(keys, slots), np.append(key_names, slot_names))
    del tables, labels  # much of it is no part of the snapshot
    snapshot = builder.finish(about, references)
    births = _Births(snapshot.ids) if is_v8s else None
    return with_implied_roots(dataclasses.replace(snapshot, retention=retention, values=values, births=births))


def _note_limits(tables: Tables, builder: Builder, labels: Ints, limits: dict[str, int]) -> None:
    """Note the limit on each object that a variable or a property of that name refers to."""
    if limits:
        named = {text: length for name, length in limits.items() for text in (f".{name}", f".<closure {name}>")}
        by_label = np.array([named.get(label.text, NONE) for label in builder.labels], np.int64)
        edges = positions_with(labels, by_label != NONE)
        objects, firsts = np.unique(tables.targets[edges], return_index=True)
        builder.note(Note.TRIMMED_AT, objects, by_label[labels[edges[firsts]]])


def _name_functions(tables: Tables, builder: Builder, functions: Ints) -> None:
    places, firsts = factorize(tables.nodes["name"][functions])
    numbers = [builder.names[text] if text else NONE for text in tables.names_of(functions[firsts])]
    names = np.array(numbers, np.int64)[places]
    builder.note(Note.NAME, functions[names != NONE], names[names != NONE])


READER = Reader(lambda start: bool(_START(start)), _describe, _read)
