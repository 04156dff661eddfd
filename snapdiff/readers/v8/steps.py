"""Labels edges so that a path reads like JavaScript. The engine's own links are no steps in it."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from snapdiff.graph.jit import kernel, lean_kernel
from snapdiff.model.arrays import NONE, Ints, Mask, mask_of
from snapdiff.readers.common.builder import Builder
from snapdiff.readers.v8 import classes
from snapdiff.readers.v8.classes import (
    BROWSER,
    DETACHED_ELEMENT,
    EMBEDDER,
    FUNCTION,
    GROUP,
    INTERNALS,
    LISTENER,
    PROPERTY_STORE,
    REALM,
    RECORD,
    STORE,
    TIMER,
)
from snapdiff.readers.v8.tables import CONTEXT, ELEMENT, INTERNAL, PROPERTY, SHORTCUT, WEAK, Tables
from snapdiff.storage.schema import Label, Ref

_FIXED = (
    Label("", int(Ref.HIDDEN)),
    Label("[*]", int(Ref.ITEM)),
    Label("", int(Ref.WEAK | Ref.HIDDEN)),
    Label("", int(Ref.HIDDEN | Ref.LAST_RESORT)),
    Label(".<timers>[*]"),
    Label(".<listeners>[*]"),
    Label(".<callback>"),
)
_PART, _ITEM, _WEAK, _LAST_RESORT, _TIMERS, _LISTENERS, _CALLBACK = range(7)
# Any other label is a string and one of these uses of it.
_PROPERTY, _KEY, _CAPTURED, _FIELD = range(7, 11)
_FIRST_NAMED = _PROPERTY
_FEWEST_SIMILAR_VALUES = 8
_DOM = classes.ELEMENT
_IS_NAME = re.compile(r"#?[^\W\d][\w$]*|\$[\w$]*|<symbol .*>").fullmatch
_WEAK_MAP_ENTRY = re.compile(r"\d+ / part of key .* pair in WeakMap \(table @(\d{1,15})\)", re.DOTALL).fullmatch
# V8 writes the bare format where a name would be too long, as it is for a value that is a long string.
_IS_UNFORMATTED = re.compile(r"\d+ / part of key \(%s @%u\).*|%d / %s").fullmatch
_SCAFFOLDING = ("__proto__", "constructor")
_FIELDS = {"bound_this": ".<bound this>", "bound_function": ".<bound function>"}


def weak_table_edges(tables: Tables) -> Ints:
    """Return the edges from WeakMap tables to their values.

    A value in a WeakMap has an edge from its key and one from the table. Only the key's keeps it alive.
    """
    matches = ((string, _WEAK_MAP_ENTRY(text)) for text, string in tables.internal_names.items())
    table_ids = {string: int(match[1]) for string, match in matches if match}
    edges = tables.internal_edges(list(table_ids))
    wanted = np.array([table_ids[string] for string in tables.edge_names[edges].tolist()], np.int64)
    nameless = tables.internal_edges([s for text, s in tables.internal_names.items() if _IS_UNFORMATTED(text)])
    from_table = tables.are("array")[tables.sources_of(nameless)]
    return np.append(edges[tables.nodes["id"][tables.sources_of(edges)] == wanted], nameless[from_table])


class EdgeLabels:
    """The label of each edge. Names are the largest column of a file, so the labels take their place in the end."""

    def __init__(self, tables: Tables, builder: Builder, type_of: Ints, roles: Ints, is_module: Mask) -> None:
        self._kinds, self._names, self._uses = tables.edge_kinds, tables.edge_names, np.empty_like(tables.edge_kinds)
        self._changes: list[tuple[Ints, Ints | int]] = []
        is_field = mask_of(
            np.array([s for t, s in tables.internal_names.items() if t in _FIELDS], np.int64), len(tables.strings)
        )
        self._by_code = np.zeros(_FIRST_NAMED + 4 * len(tables.strings), np.int32)
        edges, is_used = (tables.starts, tables.targets, self._kinds, self._names), np.zeros_like(self._by_code, bool)
        _encode(*edges, tables.strings.are_numbers, is_field, type_of, roles, is_module, self._uses, is_used)
        self._by_code[:_FIRST_NAMED] = [builder.labels[label] for label in _FIXED]
        used = np.flatnonzero(is_used[_FIRST_NAMED:])
        named = map(_label, tables.strings.decode(used // 4), (_FIRST_NAMED + used % 4).tolist())
        self._by_code[_FIRST_NAMED + used] = [builder.labels[label] for label in named]

    def __setitem__(self, edges: Ints, labels: Ints | int) -> None:
        self._changes.append((edges, labels))

    def finish(self) -> tuple[Ints, Ints, Ints]:
        """Overwrite the names of the edges. Return the labels, and the properties that are items with their names."""
        labels = self._names.view(np.int32)
        keys, names = _replace_names(labels, self._uses, self._kinds, self._by_code)
        del self._uses
        for edges, changed in self._changes:
            labels[edges] = changed
        is_still_item = labels[keys] == self._by_code[_ITEM]
        return labels, keys[is_still_item], names[is_still_item]


@lean_kernel
def _code_of(use: Any, name: Any) -> Any:
    return np.uint64(np.int64(use) + 4 * np.int64(name) * (use >= _FIRST_NAMED))


@kernel
def _replace_names(names: Ints, uses: Ints, kinds: Ints, by_code: Ints) -> tuple[Ints, Ints]:
    keys, key_names, item = [], [], by_code[_ITEM]
    for edge in range(len(names)):
        label = by_code[_code_of(uses[edge], names[edge])]
        if (kinds[edge] == PROPERTY) & (label == item):
            keys.append(edge)
            key_names.append(names[edge])
        names[edge] = label
    return np.array(keys), np.array(key_names)


def _label(name: str, use: int) -> Label:
    if use == _FIELD:
        return Label(_FIELDS[name])
    if use == _CAPTURED:
        return Label(f".<closure {name}>")
    if name in _SCAFFOLDING or name.startswith(("get ", "set ")):
        return Label(f".{name}", int(Ref.LAST_RESORT))
    if not _IS_NAME(name):  # an id, a path or other data
        return _FIXED[_ITEM]
    step = f"[Symbol({name[8:-1]})]" if name.startswith("<symbol ") else f".{name}"
    return Label(step, int(Ref.KEY if use == _KEY else Ref.PLAIN))


@lean_kernel
def _is_table(first: Any, last: Any, targets: Ints, kinds: Ints, type_of: Ints, roles: Ints) -> bool:
    """Return whether many properties all have values of one class, apart from the prototype."""
    usual, alike, others = NONE, 0, 0
    for edge in range(first, last):
        if kinds[edge] == PROPERTY:
            if usual == NONE and roles[targets[edge]] != FUNCTION:
                usual = type_of[targets[edge]]
            alike += type_of[targets[edge]] == usual
            others += type_of[targets[edge]] != usual
    return alike > _FEWEST_SIMILAR_VALUES and others <= 1


@lean_kernel
def _encode(
    starts: Ints,
    targets: Ints,
    kinds: Ints,
    names: Ints,
    is_number: Ints,
    is_field: Ints,
    type_of: Ints,
    roles: Ints,
    is_module: Ints,
    uses: Ints,
    is_used: Ints,
) -> None:
    for source in range(len(roles)):
        first, last, role = starts[source], starts[source + 1], roles[source]
        is_table = role == RECORD and last - first > _FEWEST_SIMILAR_VALUES
        is_table = is_table and _is_table(first, last, targets, kinds, type_of, roles)
        for edge in range(np.uint32(first), np.uint32(last)):  # an unsigned index needs no check for a negative one
            kind, other = kinds[edge], roles[np.uint32(targets[edge])]
            is_unseen = other in (STORE, PROPERTY_STORE, INTERNALS, EMBEDDER, TIMER, LISTENER)
            if kind == WEAK or other == REALM:
                use = _WEAK
            elif role == GROUP:
                use = _ITEM
            elif other == _DOM and role != _DOM:  # the document is what keeps it alive
                use = _LAST_RESORT
            elif kind == CONTEXT:
                use = _PROPERTY if is_module[source] else _CAPTURED
            elif kind == PROPERTY and role != EMBEDDER:
                use = _ITEM if is_table else _KEY if role == RECORD else _PROPERTY
            elif kind == SHORTCUT or role == PROPERTY_STORE or other == BROWSER:  # there are better ways there
                use = _LAST_RESORT
            elif other in (TIMER, LISTENER) and role != other:
                use = _TIMERS if other == TIMER else _LISTENERS
            elif role in (EMBEDDER, BROWSER, TIMER, LISTENER, _DOM, DETACHED_ELEMENT):
                use = _PART if is_unseen else _CALLBACK if other == FUNCTION else _ITEM
            elif kind == ELEMENT or (role == STORE and not is_unseen and (kind != INTERNAL or is_number[names[edge]])):
                use = _ITEM
            else:
                use = _FIELD if kind == INTERNAL and is_field[names[edge]] else _PART
            uses[edge], is_used[_code_of(use, names[edge])] = use, True
