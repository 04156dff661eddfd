"""Chooses the roots of a file that has V8's format but was written by another engine, such as Bun's.

Such a file has none of the fields by which `roots` tells the engine's own data from the program's. Setting aside all
that its collector's roots hold would hide every leak, so only compiled code, hidden classes and one cache are noise.
"""

from __future__ import annotations

import numpy as np

from snapdiff.graph.reach import reachable
from snapdiff.model.arrays import NONE, Ints, Mask, mask_of, spans
from snapdiff.model.name_patterns import UNKNOWN_COLLECTION
from snapdiff.model.notes import note
from snapdiff.readers.common.builder import Builder
from snapdiff.readers.v8.classes import BUN_MODULE_SCOPES, ENGINE, GROUP, INTERNALS, SCOPE
from snapdiff.readers.v8.steps import EdgeLabels
from snapdiff.readers.v8.tables import CONTEXT, ELEMENT, INTERNAL, PROPERTY, SHORTCUT, WEAK, Tables
from snapdiff.storage.schema import Ref, Root

BUN_NOTE = note(
    "format",
    "Bun's snapshots have no references from a Map or a Set to its entries. One that holds only numbers may grow to "
    "four times its size before that shows, so take the last snapshot at least five times as late as the first.",
)


def is_buns(tables: Tables) -> bool:
    return tables.strings.number_of("system / JSGlobalLexicalEnvironment") != NONE


def single_scopes(tables: Tables, roles: Ints) -> Mask:
    """Return a mask of the scopes that exist only once. In Bun, scopes of the same code share a table of symbols."""
    scopes = np.flatnonzero(roles == SCOPE)
    edges, places = spans(tables.starts, scopes)
    is_shape = _are_named(tables, tables.targets[edges], "SymbolTable") & (roles[tables.targets[edges]] == INTERNALS)
    _, shapes, counts = np.unique(tables.targets[edges[is_shape]], return_inverse=True, return_counts=True)
    return mask_of(scopes[places[is_shape][counts[shapes] == 1]], len(tables))


def add_roots(
    tables: Tables, builder: Builder, type_of: Ints, roles: Ints, is_single: Mask, labels: EdgeLabels
) -> None:
    """Add all roots to the builder. What the collector's roots hold gets a root of its own, in place of its label."""
    # Bun repeats many a named reference as an internal one, which has no name and may come first.
    is_named = mask_of(tables.targets[np.isin(tables.edge_kinds, (CONTEXT, PROPERTY, ELEMENT))], len(tables))
    is_repeat = (tables.edge_kinds == INTERNAL) & (is_named & (roles != SCOPE))[tables.targets]
    labels[is_repeat] = builder.label("", Ref.HIDDEN | Ref.LAST_RESORT)
    scopes = np.flatnonzero(is_single)
    scopes = scopes[np.argsort(tables.nodes["id"][scopes], kind="stable")]
    kinds = np.where(_are_named(tables, scopes, *BUN_MODULE_SCOPES), Root.USER, Root.LIBRARY)
    builder.root(scopes, builder.label("<scope>", Ref.HIDDEN), kinds)
    edges = np.arange(tables.starts[tables.root], tables.starts[tables.root + 1])
    builder.root(tables.targets[edges[tables.edge_kinds[edges] == SHORTCUT]], builder.label("globalThis"), Root.USER)

    # Bun keeps what its native code holds, such as timers, in blocks of handles.
    holders = np.flatnonzero((roles == GROUP) | _are_named(tables, slice(None), "StrongRootBlock"))
    builder.root(holders, builder.label("<GC roots>"), Root.NATIVE)
    edges = spans(tables.starts, holders)[0]
    held = np.setdiff1d(tables.targets[edges[tables.edge_kinds[edges] != WEAK]], holders)
    labels[edges] = builder.label("", Ref.WEAK | Ref.HIDDEN)
    # Its collector also holds a cache of the numbers that were lately turned into strings, which has a fixed size.
    direct = tables.targets[spans(tables.starts, np.flatnonzero(roles == GROUP))[0]]
    cached = np.unique(direct[tables.are("string")[direct] & tables.strings.are_numbers[tables.nodes["name"][direct]]])
    builder.root(cached, builder.label(f"<{ENGINE}>"), Root.PROFILER)
    _root_by_type(builder, np.setdiff1d(held, cached), type_of, "native code")
    if is_buns(tables):
        _root_by_type(builder, _collection_entries(tables), type_of, UNKNOWN_COLLECTION)


def _collection_entries(tables: Tables) -> Ints:
    """Return the entries of Bun's Maps and Sets: it collects garbage first, so what cannot be reached is one."""
    is_strong = tables.edge_kinds != WEAK
    unreferenced = np.flatnonzero(~mask_of(np.append(tables.targets[is_strong], tables.root), len(tables)))
    is_reached = reachable(tables.starts, tables.targets, is_strong, np.append(unreferenced, tables.root))
    # An entry in a cycle has a referrer. Bun lists objects as it marks them, so the entry comes before its parts.
    in_cycles = np.flatnonzero(~is_reached)
    edges, places = spans(tables.starts, in_cycles)
    has_earlier_referrer = mask_of(tables.targets[edges][tables.targets[edges] > in_cycles[places]], len(tables))
    return np.append(unreferenced, in_cycles[~has_earlier_referrer[in_cycles]])


def _root_by_type(builder: Builder, objects: Ints, type_of: Ints, category: str) -> None:
    infos = list(builder.types)
    objects = objects[np.array([not info.tool for info in infos], np.bool_)[type_of[objects]]]
    numbers, places = np.unique(type_of[objects], return_inverse=True)
    labels = np.array([builder.label(f"<{category}: {infos[number].name}>") for number in numbers], np.int32)
    builder.root(objects, labels[places], Root.NATIVE)


def _are_named(tables: Tables, nodes: Ints | slice, *names: str) -> Mask:
    return np.isin(tables.nodes["name"][nodes], [tables.strings.number_of(name) for name in names])
