"""The tables of a `.heapsnapshot`, with every index checked. Their columns differ between versions of V8."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from snapdiff.graph.jit import kernel, lean_kernel
from snapdiff.model.arrays import NONE, Ints, Mask, spans
from snapdiff.readers.common.files import streamed
from snapdiff.readers.common.reader import Damaged, require
from snapdiff.readers.v8.scanner import Scanner, Strings

# The kinds of edge, as numbered here. A file has its own numbers.
EDGE_KINDS = ("context", "element", "property", "internal", "hidden", "shortcut", "weak")
CONTEXT, ELEMENT, PROPERTY, INTERNAL, HIDDEN, SHORTCUT, WEAK = range(7)

_NODE_COLUMNS: dict[str, Any] = {
    "type": np.uint8,
    "name": np.int32,
    "id": np.int64,
    "self_size": np.int64,
    "edge_count": np.int32,
    "trace_node_id": np.uint32,
    "detachedness": np.uint8,
}
_EDGE_COLUMNS: dict[str, Any] = {"type": np.uint8, "name_or_index": np.uint32, "to_node": np.uint32}
_REQUIRED = {"type", "name", "id", "self_size", "edge_count"}
_LOCATION_FIELDS = ("object_index", "line", "column")
SCRIPT_FIELDS = ("script", "script_or_debug_info")
BYTECODE_FIELDS = ("function_data", "trusted_function_data")
# The top bits of a native size of 2 to 4 GiB, which V8 passes through an int on its way to a field of 48 bits.
_NEGATIVE_SIZE = (1 << 17) - 1
_NEARBY_ROWS = 4


@dataclass(frozen=True, eq=False)
class Tables:
    """The nodes, edges and strings of a heap snapshot, as columns."""

    meta: dict[str, Any]
    root: int
    node_kinds: list[str]
    nodes: dict[str, Ints]
    starts: Ints
    edge_kinds: Ints
    edge_names: Ints  # 0 for an edge that has only an index
    targets: Ints
    strings: Strings
    functions: Ints
    trace: tuple[Ints, Ints]  # the numbers of the tree of allocation stacks, and their depths
    definitions: Ints  # a row for each function whose place is known: its node, its line and its column

    def __len__(self) -> int:
        return len(self.starts) - 1

    def are(self, *kinds: str) -> Mask:
        """Return a mask of the nodes of the given kinds."""
        return _are_of(self.nodes["type"], self.node_kinds, kinds)

    def names_of(self, nodes: Ints) -> list[str]:
        return self.strings.decode(self.nodes["name"][nodes])

    def sources_of(self, edges: Ints) -> Ints:
        """Return the node that each edge starts from."""
        return np.searchsorted(self.starts, edges, "right") - 1

    @cached_property
    def _internal_edges(self) -> tuple[Ints, Ints, Ints]:
        """Return the internal edges, grouped by name: starts, edges and their sources.

        Most lead to an object's hidden class or are numbered slots. Nothing looks those up, so they are left out.
        """
        starts = np.zeros(len(self.strings) + 2, np.int32)
        is_wanted = ~self.strings.are_numbers & (np.arange(len(self.strings)) != self.strings.number_of("map"))
        edges, sources = _group_by_name(self.starts, self.edge_kinds, self.edge_names, is_wanted, starts)
        return starts[:-1], edges, sources

    @cached_property
    def internal_names(self) -> dict[str, int]:
        """The string index of each name that an internal edge has."""
        strings = np.flatnonzero(np.diff(self._internal_edges[0]))
        return dict(zip(self.strings.decode(strings), strings.tolist(), strict=True))

    def internal_edges(self, strings: list[int]) -> Ints:
        """Return the internal edges whose name is one of these string indexes, grouped by name."""
        starts, edges, _ = self._internal_edges
        return np.asarray(edges[spans(starts, np.array(strings, np.int64))[0]])

    def property_edges(self, name: str) -> Ints:
        """Return the edges that are a property of this name."""
        if (string := self.strings.number_of(name)) == NONE:
            return np.zeros(0, np.int64)
        edges = np.flatnonzero(self.edge_names == string)
        return np.asarray(edges[self.edge_kinds[edges] == PROPERTY])

    def property_of(self, nodes: Ints, name: str) -> Ints:
        """Return what each of a few nodes has in the property of this name, or NONE."""
        (edges, places), found = spans(self.starts, nodes), np.full(len(nodes), NONE, np.int32)
        is_named = (self.edge_names[edges] == self.strings.number_of(name)) & (self.edge_kinds[edges] == PROPERTY)
        found[places[is_named]] = self.targets[edges[is_named]]
        return found

    def with_field(self, *names: str) -> Ints:
        """Return the nodes that have the engine's field of that name, in order."""
        return np.unique(self.sources_of(self.internal_edges(self._numbers_of(names))))

    def field(self, nodes: Ints, *names: str) -> Ints:
        """Return what each of these nodes has in the engine's field of that name, or NONE. NONE itself gives NONE."""
        starts, edges, sources = self._internal_edges
        nodes = np.require(nodes, np.int32, ["C", "W"])
        found = np.full(len(nodes), NONE, np.int32)
        for string in self._numbers_of(names):
            rows = slice(starts[string], starts[string + 1])
            _put_targets(found, nodes, sources[rows], edges[rows], self.targets)
        return found

    def _numbers_of(self, names: tuple[str, ...]) -> list[int]:
        return [self.internal_names[name] for name in names if name in self.internal_names]


def _are_of(types: Ints, node_kinds: list[str], wanted: tuple[str, ...]) -> Mask:
    found = np.zeros(len(types), np.bool_)
    for number, kind in enumerate(node_kinds[:256]):
        if kind in wanted:
            found |= types == number
    return found


@lean_kernel
def _put_targets(found: Ints, nodes: Ints, sources: Ints, edges: Ints, targets: Ints) -> None:
    """Put the target of each node's last edge among these, whose sources are sorted."""
    end = 0  # of the rows of the node before. Nodes come mostly in order, so the search starts around there.
    for place in range(len(nodes)):
        node, low, high = nodes[place], max(end - _NEARBY_ROWS, 0), min(end + _NEARBY_ROWS, len(sources))
        low = low if low and sources[low - 1] <= node else 0
        high = high if high < len(sources) and sources[high] > node else len(sources)
        while low < high:
            middle = (low + high) >> 1
            low, high = (middle + 1, high) if sources[middle] <= node else (low, middle)
        if low and sources[low - 1] == node:
            found[place] = targets[edges[low - 1]]
        end = low


@kernel
def _group_by_name(edge_starts: Ints, kinds: Ints, names: Ints, is_wanted: Mask, starts: Ints) -> tuple[Ints, Ints]:
    """Sort the named internal edges by counting. Return them and their sources, and fill `starts` for each name."""
    for edge in range(len(kinds)):
        if kinds[edge] == INTERNAL and is_wanted[names[edge]]:
            starts[names[edge] + 2] += 1
    for name in range(2, len(starts)):
        starts[name] += starts[name - 1]
    edges, sources = np.empty(starts[-1], np.int32), np.empty(starts[-1], np.int32)
    for source in range(len(edge_starts) - 1):
        for edge in range(np.uint32(edge_starts[source]), np.uint32(edge_starts[source + 1])):
            if kinds[edge] == INTERNAL and is_wanted[names[edge]]:
                row = starts[names[edge] + 1]
                edges[row], sources[row], starts[names[edge] + 1] = edge, source, row + 1
    return edges, sources


def read_tables(path: str) -> Tables:
    try:
        with streamed(path) as file:
            return _read(Scanner(file))
    except (KeyError, TypeError, ValueError, IndexError, AttributeError):
        raise Damaged("a table is missing, or its header is malformed") from None


def _read(scanner: Scanner) -> Tables:
    require(scanner.next_key() == "snapshot", "it has no header")
    header = scanner.small_value()
    meta, found = header["meta"], {}
    node_fields, edge_fields = list(meta["node_fields"]), list(meta["edge_fields"])
    require(set(node_fields) >= _REQUIRED and set(edge_fields) >= set(_EDGE_COLUMNS), "a column is missing")
    small = {name: (np.zeros(0, np.int64), np.zeros(0, np.int32)) for name in ("trace_function_infos", "trace_tree")}
    strings, node_columns, definitions = None, dict(_NODE_COLUMNS), np.zeros((0, 3), np.int64)
    node_kinds = [str(kind) for kind in meta["node_types"][node_fields.index("type")]]
    if header.get("trace_function_count") == 0:  # the column is there, but all zeros
        del node_columns["trace_node_id"]
    while key := scanner.next_key():
        if key == "nodes":
            found[key] = _columns(scanner, header["node_count"], node_fields, node_columns)
        elif key == "edges":
            found[key] = _columns(scanner, header["edge_count"], edge_fields, _EDGE_COLUMNS)
        elif key in small:
            values, depths = zip(*((v.copy(), d.copy()) for v, d in scanner.numbers()), strict=True)
            small[key] = np.concatenate(values), np.concatenate(depths)
        elif (
            key == "locations"
            and "nodes" in found
            and set(_LOCATION_FIELDS) <= set(fields := meta.get("location_fields", ()))
        ):
            is_function = _are_of(found["nodes"]["type"], node_kinds, ("closure",))
            definitions = np.concatenate([definitions, *_definitions(scanner, fields, is_function, len(node_fields))])
        elif key == "strings":
            strings = scanner.strings()
        else:
            scanner.skip_value()
    if strings is None:
        raise Damaged("it has no strings")

    nodes, edges, root = found["nodes"], found["edges"], header.get("root_index", 0) // len(node_fields)
    kinds = [EDGE_KINDS.index(k) if k in EDGE_KINDS else HIDDEN for k in meta["edge_types"][edge_fields.index("type")]]
    require(edges["type"].max(initial=0) < len(kinds), "an edge is of an unknown type")
    edge_kinds, edge_names, targets = (edges[name] for name in _EDGE_COLUMNS)
    _normalize_edges(edge_kinds, edge_names, np.array(kinds, np.uint8))
    targets //= len(node_fields)
    starts, sizes = np.empty(len(nodes["id"]) + 1, np.int64), nodes["self_size"]
    _put_starts(starts, nodes.pop("edge_count"))
    huge = np.flatnonzero(sizes > 0xFFFFFFFF)
    sizes[huge[sizes[huge] >> 31 == _NEGATIVE_SIZE]] &= 0xFFFFFFFF
    require(type(root) is int and 0 <= root < len(starts) - 1, "it has no root")
    require(starts[-1] == len(edge_kinds), "its edges do not match their counts")
    require(targets.max(initial=0) < len(starts) - 1, "an edge leads to no node")
    require(max(nodes["name"].max(), edge_names.max(initial=0)) < len(strings), "a name is not among its strings")
    # Some versions of V8 write a kind of node that their header does not list. Such kinds are the engine's own.
    node_kinds += ["hidden"] * (int(nodes["type"].max()) + 1 - len(node_kinds))
    functions, trace = small["trace_function_infos"][0], small["trace_tree"]
    references = starts, edge_kinds, edge_names, targets.view(np.int32)
    return Tables(meta, root, node_kinds, nodes, *references, strings, functions, trace, definitions)


def _definitions(scanner: Scanner, fields: list[str], is_function: Mask, node_width: int) -> Iterator[Ints]:
    """Yield the rows of `definitions` in pieces. The table has a row for most other objects too."""
    rest = np.zeros(0, np.int64)
    for values, _ in scanner.numbers():
        whole, rest = np.split(np.append(rest, values), [(len(rest) + len(values)) // len(fields) * len(fields)])
        nodes, lines, columns = (whole[fields.index(name) :: len(fields)] for name in _LOCATION_FIELDS)
        nodes = np.ascontiguousarray(nodes) // node_width  # only a contiguous column is divided by vectors
        rows = np.flatnonzero(is_function[nodes])
        yield np.column_stack([nodes[rows], lines[rows] + 1, columns[rows] + 1])


@lean_kernel
def _normalize_edges(kinds: Ints, names: Ints, kind_of_type: Ints) -> None:
    """Replace the file's numbers for the kinds by ours, and an index by 0."""
    for edge in range(len(kinds)):
        kinds[edge] = kind = kind_of_type[kinds[edge]]
        names[edge] *= (kind != ELEMENT) & (kind != HIDDEN)


@lean_kernel
def _put_starts(starts: Ints, lengths: Ints) -> None:
    """Put where each node's edges begin, and their total. numpy would first make a wider copy of the lengths."""
    starts[0] = total = 0
    for node in range(len(lengths)):
        total += lengths[node]
        starts[node + 1] = total


@lean_kernel
def translate(codes: Ints, table: Ints) -> None:
    """Replace each code by `table[code]`. Indexing would make a second column, and take several times as long."""
    for row in range(len(codes)):
        codes[row] = table[np.uint32(codes[row])]


def _columns(scanner: Scanner, count: int, fields: list[str], wanted: dict[str, Any]) -> dict[str, Ints]:
    require(type(count) is int and 0 <= count < 1 << 31, "its counts are not real")
    columns = {name: np.empty(count, dtype) for name, dtype in wanted.items() if name in fields}
    width, seen = len(fields), 0
    places = [(name, column, fields.index(name), np.iinfo(column.dtype).max) for name, column in columns.items()]
    for values, _ in scanner.numbers():
        require(seen + len(values) <= count * width, "a table is longer than its header says")
        for name, column, place, limit in places:
            first = (place - seen) % width
            bits = _copy_every(values[first:], width, column[(seen + first) // width :])
            require(bits <= limit, f"a value of {name} is out of range")
        seen += len(values)
    require(seen == count * width, "a table is shorter than its header says")
    return columns


@lean_kernel
def _copy_every(values: Ints, step: int, column: Ints) -> int:
    """Copy `values[::step]` to the start of a column. Return the bits that any of them has, to show whether all fit."""
    bits = 0
    for row in range((len(values) + step - 1) // step):
        column[row] = value = values[np.uint64(row * step)]
        bits |= value
    return bits
