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

from snapdiff.graph.hashing import factorize
from snapdiff.model.arrays import NONE, Ints
from snapdiff.model.snapshot import Snapshot, SnapshotInfo
from snapdiff.readers.common.builder import Builder
from snapdiff.readers.common.implied_roots import with_implied_roots
from snapdiff.readers.common.reader import Reader
from snapdiff.readers.v8 import other_engines
from snapdiff.readers.v8.classes import FUNCTION, REALM, classify, note_disposed
from snapdiff.readers.v8.facts import with_facts
from snapdiff.readers.v8.retention import Retention
from snapdiff.readers.v8.roots import add_roots, groups_named, module_scopes
from snapdiff.readers.v8.scripts import note_scripts, stacks_of_nodes, users_names
from snapdiff.readers.v8.steps import label_edges, weak_table_edges
from snapdiff.readers.v8.tables import SHORTCUT, WEAK, Tables, read_tables
from snapdiff.readers.v8.values import V8Values
from snapdiff.storage.schema import Note, Ref

_START = re.compile(rb'(\xef\xbb\xbf)?\s*\{\s*"snapshot"\s*:\s*\{.*?"(meta|node_count)"', re.DOTALL).match


def _describe(path: str) -> SnapshotInfo:
    return with_facts(SnapshotInfo(path, "v8"))


def _read(path: str) -> Snapshot:
    tables, builder = read_tables(path), Builder()
    type_of, roles = classify(tables, builder)
    builder.add(tables.nodes["id"], type_of, tables.nodes["self_size"], stacks_of_nodes(tables, builder))
    is_v8s, weak_edges = bool((roles == REALM).any()), weak_table_edges(tables)
    is_module = module_scopes(tables, roles) if is_v8s else other_engines.single_scopes(tables, roles)
    labels = label_edges(tables, builder, type_of, roles, is_module)
    labels[weak_edges] = builder.label("[*]", Ref.WEAK | Ref.ITEM)
    builder.note(Note.SPARE_BYTES, np.unique(tables.sources_of(weak_edges)), sys.maxsize)
    about = _describe(path)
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
    note_disposed(tables, builder)

    documents = groups_named(tables, roles, "(Document DOM trees)")
    weak, shortcuts = (np.flatnonzero(tables.edge_kinds == kind) for kind in (WEAK, SHORTCUT))
    retention = Retention(tables.root, weak, shortcuts, weak_edges, documents)
    references = tables.starts, tables.targets, labels
    values = V8Values(tables, labels, builder.label("[*]", Ref.ITEM))
    del tables  # much of it is no part of the snapshot
    snapshot = builder.finish(about, references)
    births = snapshot.ids.view(np.int64)  # an object is numbered by the first snapshot that meets it
    return with_implied_roots(dataclasses.replace(snapshot, retention=retention, values=values, births=births))


def _name_functions(tables: Tables, builder: Builder, functions: Ints) -> None:
    places, firsts = factorize(tables.nodes["name"][functions])
    numbers = [builder.names[text] if text else NONE for text in tables.names_of(functions[firsts])]
    names = np.array(numbers, np.int64)[places]
    builder.note(Note.NAME, functions[names != NONE], names[names != NONE])


READER = Reader(lambda start: bool(_START(start)), _describe, _read)
