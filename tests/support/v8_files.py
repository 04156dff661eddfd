"""Writes synthetic V8 heap snapshots that are small enough to add up by eye."""

import json

NODE_TYPES = ["hidden", "array", "string", "object", "code", "closure", "native", "synthetic"]
EDGE_TYPES = ["context", "element", "property", "internal", "hidden", "shortcut", "weak"]
FIELDS = ("type", "name", "id", "self_size", "edge_count", "detachedness")
ENTRY = "1 / part of key (Key @7) -> value (Value @11) pair in WeakMap (table @9)"


V8_START = b"""{"snapshot":{"meta":{"node_fields":["type","name","id","self_size","edge_count"],
"node_types":[["object"]],
"edge_fields":["type","name_or_index","to_node"],"edge_types":[["property"]]},
"node_count":1,"edge_count":0},"nodes":["""


def heap(items=0, code=0, logged=0, fields=FIELDS):
    """Node n has the id 2n + 1."""
    first_code, first_logged = 10 + items, 10 + items + code
    handles = [("internal", "2 / DevTools console", first_logged + n) for n in range(logged)]
    variables = [("property", "key", 3), ("property", "map", 4), ("property", "items", 6), ("weak", "w", 5)]
    realm = [("internal", "global_object", 2), ("internal", "x", 7), ("internal", "y", 5)]
    realm += [("hidden", n, n) for n in (9, *range(first_code, first_logged))]
    nodes = [
        ("synthetic", "", 0, [("element", 1, 1), ("shortcut", "global", 2)]),
        ("synthetic", "(Global handles)", 0, [("internal", "1", 8), *handles]),
        ("object", "global", 10, variables),
        ("object", "Key", 20, [("internal", ENTRY, 5)]),
        ("array", "", 30, [("internal", ENTRY, 5)]),
        ("object", "Value", 400, []),
        ("object", "Array", 16, [("element", n, 10 + n) for n in range(items)]),
        ("native", '<div class="a ]\\"\u00e9">', 50, []),
        ("hidden", "system / NativeContext", 5, realm),
        ("hidden", "system / Cache", 1, []),
        *[("object", "Item", 100, [])] * items,
        *[("code", "hot", 1000, [])] * code,
        *[("object", "Item", 100, [])] * logged,
    ]
    return tables_of(nodes, fields, detached=7)


def bun_heap(in_array=0, in_map=0, timers=0, in_cycles=0, is_named=True, rooted_texts=(), table_bytes=1 << 16):
    """As Bun writes it: there is no native context, and no edge leads from a Map to its entries."""
    sessions, timeouts = range(9, 9 + in_array), range(9 + in_array, 9 + in_array + timers)
    variables = [("internal", "", 5), ("context", "list", 5), ("context", "byId", 6), ("internal", "", 4)]
    if not is_named:  # as some variables of a module are
        variables[2] = ("internal", "", 6)
    first = timeouts.stop + in_map
    nodes = [
        ("synthetic", "", 0, [("element", 0, 1), ("shortcut", "", 2)]),
        ("synthetic", "(GC roots)", 0, [("internal", "", 2), ("internal", "", 8)]),
        ("object", "GlobalObject", 100, [("internal", "", 3)]),
        ("object", "system / JSGlobalLexicalEnvironment", 64, variables),
        ("hidden", "SymbolTable", 80, []),
        ("object", "Array", 16, [("element", n, n) for n in sessions]),
        ("object", "Map", 32, [("internal", "", 7)]),
        ("hidden", "Cell Butterfly", table_bytes, []),
        ("hidden", "StrongRootBlock", 100, [("internal", "", n) for n in timeouts]),
        *[("object", "Session", 100, [])] * in_array,
        *[("native", "Timeout", 100, [])] * timers,
        *[("object", "Order", 100, [])] * in_map,
    ]
    for n in range(first, first + 2 * in_cycles, 2):
        nodes += [
            ("object", "Peer", 100, [("property", "link", n + 1)]),
            ("object", "Link", 9, [("property", "up", n)]),
        ]
    for text in rooted_texts:
        nodes[1][3].append(("internal", "", len(nodes)))
        nodes.append(("string", text, 100, []))
    return tables_of(nodes)


def tables_of(nodes, fields=FIELDS, detached=None):
    texts = (text for _, name, _, edges in nodes for text in (name, *(edge[1] for edge in edges)))
    strings = ["<dummy>", *dict.fromkeys(text for text in texts if type(text) is str)]
    values = [
        (NODE_TYPES.index(kind), strings.index(name), 2 * n + 1, size, len(edges), 2 * (n == detached))
        for n, (kind, name, size, edges) in enumerate(nodes)
    ]
    rows = [dict(zip(FIELDS, row, strict=True)) for row in values]
    edges = [
        (EDGE_TYPES.index(kind), strings.index(name) if type(name) is str else name, target * len(fields))
        for node in nodes
        for kind, name, target in node[3]
    ]
    meta = {
        "node_fields": fields,
        "node_types": [NODE_TYPES if field == "type" else "number" for field in fields],
        "edge_fields": ["type", "name_or_index", "to_node"],
        "edge_types": [EDGE_TYPES, "string_or_number", "node"],
    }
    return {
        "snapshot": {"meta": meta, "node_count": len(nodes), "edge_count": len(edges)},
        "nodes": [row.get(field, 0) for row in rows for field in fields],
        "edges": [number for edge in edges for number in edge],
        "locations": [],
        "strings": strings,
    }


def write(path, data, **options):
    path.write_text(json.dumps(data, **options), encoding="utf-8")
    return path
