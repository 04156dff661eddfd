"""Gives each node its class, named as in DevTools, and its role in a path."""

from __future__ import annotations

import re

import numpy as np

from snapdiff.graph.grouping import number_pairs
from snapdiff.graph.hashing import Index, factorize, pair
from snapdiff.graph.reach import reachable
from snapdiff.model.arrays import NONE, Ints, Mask, mask_of, spans
from snapdiff.readers.common.builder import Builder
from snapdiff.readers.v8.scripts import is_generated
from snapdiff.readers.v8.tables import BYTECODE_FIELDS, HIDDEN, SCRIPT_FIELDS, WEAK, Tables, translate
from snapdiff.storage.schema import Note, Origin, Trait, TypeInfo

OBJECT, RECORD, FUNCTION, VALUE, STORE, SCOPE, REALM, INTERNALS, EMBEDDER, ELEMENT, GROUP = range(11)
PROPERTY_STORE, TIMER, LISTENER, BROWSER, DETACHED_ELEMENT = range(11, 16)
COMPILER, INSPECTOR, ENGINE = "the JIT compiler", "the inspector", "the engine"
UNDO_HISTORY = "the browser's undo history"  # it has the last 1,000 edits of text, and a page cannot empty it
DETACHED = "detached DOM node"
BUN_MODULE_SCOPES = ("system / JSModuleEnvironment", "system / JSGlobalLexicalEnvironment")
BUN_SCOPES = (*BUN_MODULE_SCOPES, "system / JSLexicalEnvironment")

_CLASS_OF_KIND = {"closure": "Function", "regexp": "RegExp", "code": "(compiled code)", "hidden": "(system)"}
_ROLE_OF_KIND = {"closure": FUNCTION, "array": STORE, "synthetic": GROUP}
_ROLE_OF_KIND |= dict.fromkeys(("hidden", "code", "object shape"), INTERNALS)
_CONTAINERS = frozenset(("Object", "Array", "Map", "Set", "WeakMap", "WeakSet", "Function", "Promise"))
_IS_BUFFER = re.compile(r"(Big)?(Uint|Int|Float)\d+(Clamped)?Array|(Shared)?ArrayBuffer|Buffer|DataView").fullmatch
# The browser keeps a limited number of each kind of performance entry, except the page's own marks and measures.
_IS_BLINKS = re.compile(r"::|InternalNode|Style|Layout|ElementData|CSS|Timing\Z|ContentfulPaint|SoftNavigation").search
_IS_DOM = re.compile(r"<.*|(HTML|SVG)\w*Element|Text|Comment|DocumentFragment|HTMLDocument").fullmatch
# Properties by which a library's objects are known even when its class names are minified.
_MARKS = {
    "isMaterial": "three.js material",
    "isTexture": "three.js texture",
    "isBufferGeometry": "three.js geometry",
    "isBufferAttribute": "three.js attribute",
    "isDisposedInternal": "TensorFlow.js tensor",
}
_REGISTRATIONS = {
    "DOMTimer": TIMER,
    **dict.fromkeys(("RegisteredEventListener", "EventListener", "V8EventListener"), LISTENER),
}
_ATTACHED, _DETACHED = 1, 2
_LONGEST_MINIFIED = 2
_TAG_AND_CLASS = re.compile(r'<([\w-]+) (?:[^>]*? )?class="([\w-]+)').search


def classify(tables: Tables, builder: Builder) -> tuple[Ints, Ints]:
    """Return the type and the role of each node."""
    # DevTools leaves nodes of no size out of its counts, so they are kept apart.
    bits = _are_detached(tables, tables.are("native")), _are_unwrapped(tables), tables.nodes["self_size"] == 0
    keys = tables.nodes["type"].astype(np.int32)
    for bit in bits:
        keys <<= 1
        keys |= bit
    del bits, bit
    is_named = tables.are("native", "object", "hidden")  # only these are told apart by name
    places, firsts = number_pairs(tables.nodes["name"] * is_named, keys)
    keys = keys[firsts]
    marks = _marks(tables, places)
    types, roles = [], []
    for place, (key, name) in enumerate(zip(keys.tolist(), tables.names_of(firsts), strict=True)):
        info, role = _describe(tables.node_kinds[key >> 3], name, is_detached=bool(key & 4))
        if role == BROWSER and (key & 2 or _IS_BLINKS(name)):
            info = info._replace(traits=info.traits | int(Trait.ENGINE))
        is_uncounted = key & 1 and info.name.isidentifier()
        name = f"{info.name} (no size)" if is_uncounted else info.name
        types.append(builder.types[info._replace(name=name, bases=(*info.bases, *marks.get(place, ())))])
        roles.append(role)
    role_of = np.array(roles, np.uint8)[places]
    stores = tables.targets[tables.internal_edges([tables.internal_names.get("properties", 0)])]
    role_of[stores[role_of[stores] == STORE]] = PROPERTY_STORE
    # Only the busiest realm is the engine's. Any other, such as a vm context or a frame, may be what leaks.
    realms = np.flatnonzero(role_of == REALM)
    if len(realms) > 1:
        uses = np.bincount(tables.targets[(role_of == REALM)[tables.targets]], minlength=len(tables))[realms]
        role_of[np.delete(realms, uses.argmax())] = INTERNALS
    translate(type_of := places, np.array(types, np.int32))
    _split_minified(tables, builder, type_of)
    if len(generated := _generated_code(tables)):
        info = _describe("code", "", False)[0]._replace(tool="", bases=("generated code",))
        type_of[generated] = builder.types[info]
    return type_of, role_of


def _split_minified(tables: Tables, builder: Builder, type_of: Ints) -> None:
    """Tell apart classes by where they are defined, if their names are so short that a minifier gives them to many."""
    infos = list(builder.types)
    is_short = np.array(
        [len(info.name) <= _LONGEST_MINIFIED and info.origin == Origin.USER for info in infos], np.bool_
    )
    if not len(tables.definitions) or not is_short.any():
        return
    objects = np.flatnonzero(is_short[type_of])
    prototypes = tables.property_of(objects, "__proto__")
    objects, prototypes = objects[prototypes != NONE], prototypes[prototypes != NONE]
    classes, firsts = factorize(pair(type_of[objects], prototypes))
    rows = Index(tables.definitions[:, 0].copy()).find(
        tables.property_of(prototypes[firsts], "constructor").astype(np.int64)
    )
    types = type_of[objects[firsts]]
    for at in np.flatnonzero(rows != NONE).tolist():
        info, (_, line, column) = infos[types[at]], tables.definitions[rows[at]]
        types[at] = builder.types[info._replace(bases=(*info.bases, f"defined at {line}:{column}"))]
    type_of[objects] = types[classes]


def note_class_attributes(tables: Tables, builder: Builder, roles: Ints) -> None:
    """Name each element of a page after its first class, as in `div.dialog`."""
    elements = np.flatnonzero((roles == ELEMENT) | (roles == DETACHED_ELEMENT))
    places, firsts = factorize(tables.nodes["name"][elements])
    matches = map(_TAG_AND_CLASS, tables.names_of(elements[firsts]))
    names = np.array([builder.names[".".join(m.groups())] if m else NONE for m in matches], np.int64)[places]
    builder.note(Note.NAME, elements[names != NONE], names[names != NONE])


def _generated_code(tables: Tables) -> Ints:
    """Return the scripts that were compiled from strings, with their functions' definitions and bytecode.

    The program makes these. All other code is the compiler's, and grows as it warms up.
    """
    is_code, found = tables.are("code"), tables.with_field(*SCRIPT_FIELDS)
    scripts = np.intersect1d(script_of := tables.field(found, *SCRIPT_FIELDS), tables.with_field("source"))
    scripts = scripts[is_code[scripts] & np.array(list(map(is_generated, tables.names_of(scripts))), np.bool_)]
    found = found[is_code[found] & np.isin(script_of, scripts)]
    parts = tables.field(found, *BYTECODE_FIELDS)
    found = np.concatenate([scripts, found, parts[parts != NONE]])
    return np.asarray(found[is_code[found]])


def note_disposed(tables: Tables, builder: Builder) -> None:
    """Note whether each tensor of TensorFlow.js has been disposed, and whether each of Node's timers has ended."""
    for edges in filter(len, map(tables.property_edges, ("isDisposedInternal", "_destroyed"))):
        values, places = np.unique(tables.targets[edges], return_inverse=True)
        is_true = np.array([name == "true" for name in _names_of_constants(tables, values)], np.int64)
        builder.note(Note.IS_FINISHED, tables.sources_of(edges), is_true[places])


def tensor_counts(tables: Tables) -> dict[str, int]:
    """Return the figures of TensorFlow.js for `ProcessStats`, if the file has the values of numbers, as Chrome's do."""
    found, states = {}, tables.sources_of(tables.property_edges("numDataMovesStack"))
    if not len(states):
        return {}
    for field, name in (("tensors", "numTensors"), ("tensor_bytes", "numBytes")):
        edges = tables.property_edges(name)
        values = tables.field(tables.targets[edges[np.isin(tables.sources_of(edges), states)]], "value")
        if texts := [text for text in tables.names_of(values[values != NONE]) if re.fullmatch(r"\d{1,15}", text)]:
            found[field] = sum(map(int, texts))
    return found


def _names_of_constants(tables: Tables, constants: Ints) -> list[str]:
    """Return "true", "false" and the like. Older versions of V8 name only the string that such a value refers to."""
    edges, places = spans(tables.starts, constants)
    names, is_text = tables.names_of(constants), tables.are("string")[tables.targets[edges]]
    for place, name in zip(places[is_text].tolist(), tables.names_of(tables.targets[edges[is_text]]), strict=True):
        names[place] = name if name in ("true", "false") else names[place]
    return names


def _describe(kind: str, name: str, is_detached: bool) -> tuple[TypeInfo, int]:
    plumbing = TypeInfo("", origin=Origin.RUNTIME, traits=int(Trait.COMMON | Trait.PLUMBING))
    if name.startswith("system / NativeContext") and kind in ("hidden", "native", "object"):
        return plumbing._replace(name="(system)", bases=("JavaScript realm",)), REALM
    if kind not in ("object", "native"):
        tool = COMPILER if kind in ("code", "object shape") else ""
        return plumbing._replace(name=_CLASS_OF_KIND.get(kind, f"({kind})"), tool=tool), _ROLE_OF_KIND.get(kind, VALUE)
    if name.startswith(("system / Context", *BUN_SCOPES)):
        return plumbing._replace(name="system / Context"), SCOPE
    if kind == "object":
        if _IS_BUFFER(name):
            return plumbing._replace(name=name, traits=int(Trait.COMMON)), OBJECT
        is_common = name in _CONTAINERS
        name = name.partition(" ")[0] if name.startswith(("global ", "Window ")) else name
        return plumbing._replace(name=name) if is_common else TypeInfo(name), RECORD if name == "Object" else OBJECT

    is_detached |= name.startswith("Detached ")
    name = name.removeprefix("Detached ")
    if name.startswith("system / "):
        return plumbing._replace(name=name, space="native"), INTERNALS
    if not _IS_DOM(name):
        tool = INSPECTOR if "JSBindingsConnection" in name or "Inspector" in name else ""
        role = _REGISTRATIONS.get(name.removeprefix("blink::"), EMBEDDER if name.startswith("Node / ") else BROWSER)
        tool = UNDO_HISTORY if name in ("blink::UndoStack", "blink::UndoStep") else tool
        return plumbing._replace(name=name, space="native", tool=tool), role
    name = f"{name.partition(' ')[0]}>" if name.startswith("<") and " " in name else name
    if is_detached:
        return TypeInfo(f"Detached {name}", "native", Origin.RUNTIME, 0, (DETACHED,)), DETACHED_ELEMENT
    return TypeInfo(name, "native", Origin.RUNTIME), ELEMENT


def _are_unwrapped(tables: Tables) -> Mask:
    """Return a mask of a browser's objects that no script has been given, and that so have no prototype."""
    if tables.strings.number_of("HTMLDocument") == NONE:
        return np.zeros(len(tables), np.bool_)
    return tables.are("native") & ~mask_of(tables.sources_of(tables.property_edges("__proto__")), len(tables))


def _are_detached(tables: Tables, is_native: Mask) -> Mask:
    """Return a mask of the detached DOM nodes.

    A node without a state inherits that of a node that leads to it, and attached wins over detached.
    """
    states = tables.nodes.get("detachedness")
    if states is None or not (is_native & (states == _DETACHED)).any():
        return np.zeros(len(tables), np.bool_)
    is_open = is_native & (states == 0)
    edges = spans(tables.starts, np.flatnonzero(is_native))[0]
    edges = edges[(tables.edge_kinds[edges] != HIDDEN) & (tables.edge_kinds[edges] != WEAK)]
    for state in (_ATTACHED, _DETACHED):
        starts = np.flatnonzero(is_native & (states == state))
        follows = mask_of(edges[is_open[tables.targets[edges]]], len(tables.targets))
        reached = reachable(tables.starts, tables.targets, follows, starts)
        is_open &= ~reached
    return reached


def _marks(tables: Tables, places: Ints) -> dict[int, list[str]]:
    found: dict[int, list[str]] = {}
    for text in _MARKS:
        if len(edges := tables.property_edges(text)):
            distinct, counts = np.unique(places[tables.sources_of(edges)], return_counts=True)
            for place in distinct[counts > np.bincount(places)[distinct] / 2].tolist():
                found.setdefault(place, []).append(_MARKS[text])
    return found
