"""Tells whose code a script is, and reads the allocation stacks that a snapshot has if allocations were tracked."""

from __future__ import annotations

import re
from functools import lru_cache

import numpy as np

from snapdiff.graph.hashing import Index
from snapdiff.model.arrays import NONE, Ints, spans
from snapdiff.readers.common.builder import Builder
from snapdiff.readers.common.reader import require
from snapdiff.readers.v8.tables import BYTECODE_FIELDS, SCRIPT_FIELDS, Tables
from snapdiff.storage.schema import Frame, Library, Note, Origin

PRELOAD = "snapdiff:preload"
_DEEPEST = 40
_STEPS_TO_CONSTANTS = 3  # through compiled code, its bytecode and the pool of constants
_FUNCTION_FIELDS = ["function_id", "name", "script_name", "script_id", "line", "column"]
_TRACE_NUMBERS = 4  # an id, a function, a count and a size, which the children follow


@lru_cache(maxsize=4096)
def script_of(url: str) -> tuple[str, Origin]:
    """Return a script's short name and its origin."""
    path = re.split(r"[?#]", url.removeprefix("system / Script").removeprefix(" / ").replace("\\", "/"))[0]
    if "node_modules/" in path:
        return path.rpartition("node_modules/")[2], Origin.LIBRARY
    if path.endswith("/launch/bootstrap/node_preload.cjs"):
        return PRELOAD, Origin.RUNTIME
    if not path or path.startswith(("node:", "extensions::", "chrome-extension:", "(")):
        return path, Origin.RUNTIME
    return path.rpartition("/")[2] or path, Origin.USER


def scripts_of(tables: Tables, functions: Ints) -> Ints:
    """Return the node of each function's script, or NONE."""
    return tables.field(tables.field(functions, "shared"), *SCRIPT_FIELDS)


def note_scripts(tables: Tables, builder: Builder, functions: Ints) -> list[tuple[str, Library]]:
    """Note where each function is defined, and return the packages. Only pnpm's paths tell a version."""
    scripts = scripts_of(tables, functions)
    functions, (distinct, places) = functions[scripts != NONE], np.unique(scripts[scripts != NONE], return_inverse=True)
    numbers, libraries = [], {}
    for url in tables.names_of(distinct):
        path, origin = script_of(url)
        numbers.append(builder.names[path] if path and not is_generated(url) else NONE)
        if origin == Origin.LIBRARY:
            name = "/".join(path.split("/")[: 1 + path.startswith("@")])
            version = re.search(rf"\.pnpm/{re.escape(name.replace('/', '+'))}@([\w.+-]+?)[/_(]", url.replace("\\", "/"))
            libraries[name] = Library(name, version[1] if version else None)
    names = np.array(numbers, np.int64)[places]
    builder.note(Note.SCRIPT, functions[names != NONE], names[names != NONE])
    builder.note(Note.LINE, *tables.definitions.T[:2])
    return list(libraries.items())


def users_names(tables: Tables) -> frozenset[str] | None:
    """Return the strings in the bytecode of the user's functions, which are the properties that they use."""
    definitions = tables.with_field(*SCRIPT_FIELDS)
    scripts, places = np.unique(tables.field(definitions, *SCRIPT_FIELDS), return_inverse=True)
    is_users = np.array([script_of(url)[1] == Origin.USER for url in tables.names_of(scripts)], np.bool_)
    parts = np.setdiff1d(tables.field(definitions[is_users[places]], *BYTECODE_FIELDS), [NONE])
    is_string, is_part, strings = tables.are("string"), tables.are("code", "array", "hidden"), []
    is_part[definitions] = False
    for _ in range(_STEPS_TO_CONSTANTS):
        parts = np.unique(tables.targets[spans(tables.starts, parts[is_part[parts]])[0]])
        strings.append(parts[is_string[parts]])
    return frozenset(tables.names_of(np.concatenate(strings))) or None


def is_generated(url: str) -> bool:
    """Whether a script with this name was compiled from a string, as by `new Function` or `vm`."""
    return script_of(url)[0] in ("", "evalmachine.<anonymous>")


def stacks_of_nodes(tables: Tables, builder: Builder) -> Ints | int:
    """Return the allocation stack of each node, or 0 if allocations were not tracked."""
    (numbers, depths), trace_ids = tables.trace, tables.nodes.get("trace_node_id")
    if trace_ids is None or not len(numbers):
        return 0
    frames = _frames(tables)
    require(len(numbers) % _TRACE_NUMBERS == 0, "its tree of allocation stacks is malformed")
    ids, functions = numbers[::_TRACE_NUMBERS], numbers[1::_TRACE_NUMBERS].tolist()
    require(max(functions) < len(frames), "an allocation stack names an unknown function")
    callers = []
    latest: dict[int, int] = {}
    for row, depth in enumerate(depths[::_TRACE_NUMBERS].tolist()):
        callers.append(latest.get(depth - 1, NONE))
        latest[depth] = row

    rows, stacks = Index(ids).find(trace_ids), np.zeros(len(ids) + 1, np.int32)
    for innermost in np.unique(rows[rows != NONE]).tolist():
        row = innermost
        stack: list[Frame] = []
        while row != NONE and len(stack) < _DEEPEST:
            stack.append(frames[functions[row]])
            row = callers[row]
        stacks[innermost] = builder.stack(frame for frame in stack if frame.file)
    return np.asarray(stacks[rows])


def _frames(tables: Tables) -> list[Frame]:
    """Return a frame for each traced function. A frame's line is where its function begins."""
    fields = tables.meta.get("trace_function_info_fields", _FUNCTION_FIELDS)
    is_whole = type(fields) is list and all(name in fields for name in ("name", "script_name", "line"))
    require(is_whole and len(tables.functions) % len(fields) == 0, "its table of functions is malformed")
    names, scripts, lines = (
        tables.functions[fields.index(name) :: len(fields)] for name in ("name", "script_name", "line")
    )
    require(max(names.max(initial=0), scripts.max(initial=0)) < len(tables.strings), "a name is not among its strings")
    places = map(script_of, tables.strings.decode(scripts))
    return [
        Frame(path, line, name, int(origin))
        for name, (path, origin), line in zip(tables.strings.decode(names), places, lines.tolist(), strict=True)
    ]
