"""Writes synthetic Unity `.snap` files.

Each has the oddities that Unity's package guards against: a stale GC handle, far more address space than is resident,
and ScriptableObject types at the end of the table.
"""

import struct
from collections import defaultdict

import numpy as np

HEAP, VM, NATIVE = 0x1000_0000, 0x0100_0000, 0x4000_0000
NATIVE_TYPES = {
    **dict.fromkeys(("Object", "GameObject", "Component", "Material", "Texture", "Mesh", "Manager"), "Object"),
    **dict.fromkeys(("Transform", "MonoBehaviour", "MeshRenderer"), "Component"),
    **dict.fromkeys(("Texture2D", "RenderTexture"), "Texture"),
    **dict.fromkeys(("ScriptableObject", "EditorScriptableObject"), "Object"),
}
PERSISTENT = 2
STALE = 0x7F00_1000
GENERIC = "System.Collections.Generic"


def write_entries(path, entries, chunk_bytes=512):
    """An entry is bytes, an array, or a list of texts or buffers. The chunks of each block lie in reverse order."""
    with open(path, "wb") as file:

        def put(*parts):
            at = file.tell()
            for part in parts:
                file.write(part)
            return at

        put(b"\xcd\xcd\xab\xae")
        blocks, descriptors = [], [0] * (max(entries) + 1)
        for number, value in entries.items():
            if isinstance(value, bytes):
                data, descriptor = value, struct.pack("<HIIQ", 1, len(blocks), len(value), 0)
            elif isinstance(value, np.ndarray):
                data, descriptor = value.tobytes(), struct.pack("<HIII", 2, len(blocks), value.itemsize, len(value))
            else:
                parts = [part.encode() if isinstance(part, str) else part for part in value]
                offsets = np.cumsum([0, *map(len, parts)], dtype="<u8")
                data, descriptor = b"".join(parts), struct.pack("<HII", 3, len(blocks), len(parts)) + offsets.tobytes()
            starts = reversed(range(0, len(data), chunk_bytes))
            chunks = [put(memoryview(data)[start : start + chunk_bytes]) for start in starts][::-1]
            blocks.append(put(struct.pack(f"<{2 + len(chunks)}Q", chunk_bytes, len(data), *chunks)))
            descriptors[number] = put(descriptor)
        table = put(struct.pack(f"<II{len(blocks)}Q", 0x20170724, len(blocks), *blocks))
        index = put(
            struct.pack(f"<IIQI{len(descriptors)}Q", 0xCDCDAEAB, 0x20170724, table, len(descriptors), *descriptors)
        )
        put(struct.pack("<QI", index, 0xABCDCDAE))
    return path


class Capture:
    """A managed object is known by its address, and a native one by its id. Every field takes one word."""

    def __init__(self, version=18, word=8, mono=True, editor=False, minute=0, cached_pointer=True, coreclr=False):
        self.version, self.word, self.editor, self.minute = version, word, editor, minute
        self.mono, self.coreclr, self.header_words = mono and not coreclr, coreclr, 1 if coreclr else 2
        self.objects, self.on_stacks = {}, []  # each object's type and words, which CoreCLR lists; its stack roots
        self.heap, self.types, self.handles = bytearray(2 * word), {}, []
        self.natives, self.uses, self.children, self.tops = {}, defaultdict(list), defaultdict(list), []
        self.roots, self.allocations, self.graphics, self.stacks = {"System:ExecutableAndDlls": 0}, [], [], []
        self.untracked = self.reserved = self.only_mapped = self.paged_in = self.file_pages = 0
        self.define("System.Object", base=None)
        self.define("System.String")
        self.define("System.Void*", size=word)
        self.define("System.IntPtr", {"m_value": "System.Void*"}, size=word)
        for name, size in (("Byte", 1), ("Int32", 4), ("Int64", 8)):
            self.define(f"System.{name}", {"m_value": f"System.{name}"}, size=size)
        self.define(
            "UnityEngine.Object", {"m_CachedPtr": "System.IntPtr"} if cached_pointer else {"m_Id": "System.Int32"}
        )
        self.define("System.Delegate", {"m_target": "System.Object", "method_ptr": "System.IntPtr"})
        self.define("System.MulticastDelegate", {"delegates": "System.Object"}, base="System.Delegate")
        self.define("System.Action", base="System.MulticastDelegate")

    def define(self, name, fields=(), base="System.Object", size=None, assembly="Assembly-CSharp"):
        """With a size, it is a value type."""
        inherited = self.types[base]["offsets"] if base and size is None and not name.endswith("]") else {}
        own = {field: (self.header_words + len(inherited) + place) * self.word for place, field in enumerate(fields)}
        offsets = inherited | own
        self.types.setdefault(name, {
            "number": len(self.types), "base": base, "offsets": offsets, "assembly": assembly, "statics": bytearray(),
            "fields": [(field, own[field], fields[field], 0) for field in own],
            "flags": 2 if name.endswith("]") else int(size is not None),
            "size": (self.header_words + len(offsets)) * self.word if size is None else size,
        })  # fmt: skip
        return name

    def header(self, name):
        return VM + 64 * self.types[name]["number"] + 32 * self.mono

    def pack(self, *words):
        return np.array(words, f"<u{self.word}").tobytes()

    def place(self, data):
        address = HEAP + len(self.heap)
        self.heap += data
        self.heap += bytes(-len(data) % (2 * self.word))
        return address

    def new(self, name, **fields):
        self.define(name, dict.fromkeys(fields, "System.Object"))
        return self._object(name, self.pack(*(fields.get(field, 0) for field in self.types[name]["offsets"])))

    def _object(self, name, body):
        address = self.place(self.pack(self.header(name), 0)[: self.header_words * self.word] + body)
        if self.coreclr:
            self.objects[address] = name, np.frombuffer(body, f"<u{self.word}", len(body) // self.word).tolist()
        return address

    def string(self, text):
        return self._object("System.String", struct.pack("<i", len(text)) + text.encode("utf-16-le"))

    def array(self, element, data, length=None):
        data = data if isinstance(data, bytes) else self.pack(*data)
        stride = self.types[element]["size"] if self.types[element]["flags"] == 1 else self.word
        name = self.define(f"{element}[]", base=element)
        bounds = [] if self.coreclr else [0]
        return self._object(name, self.pack(*bounds, len(data) // stride if length is None else length) + data)

    def list(self, element, items):
        """Its array doubles, as a real one does."""
        self.define(element)
        name = self.define(f"{GENERIC}.List<{element}>", {"_items": "System.Object", "_size": "System.Int32"})
        spare = [0] * ((1 << len(items).bit_length()) - len(items))
        return self.new(name, _items=self.array(element, [*items, *spare]), _size=len(items))

    def dictionary(self, pairs):
        fields = {"hashCode": "System.Int32", "key": "System.Object", "value": "System.Object"}
        entry = self.define(f"{GENERIC}.Dictionary.Entry<K,V>", fields, size=3 * self.word)
        name = self.define(f"{GENERIC}.Dictionary<K,V>", {"_entries": "System.Object", "_count": "System.Int32"})
        return self.new(
            name, _entries=self.array(entry, [word for pair in pairs for word in (7, *pair)]), _count=len(pairs)
        )

    def event(self, targets):
        handlers = [self.new("System.Action", m_target=target, method_ptr=0x7777) for target in targets]
        return self.new("System.Action", delegates=self.array("System.Delegate", handlers))

    def static(self, path, address):
        owner, _, field = path.rpartition(".")
        info = self.types[self.define(owner)]
        info["fields"].append((field, len(info["statics"]), "System.Object", 1))
        info["statics"] += self.pack(address)

    def shell(self, name, native=None, **fields):
        """Without a native object, it is that of a destroyed one."""
        self.define(name, dict.fromkeys(fields, "System.Object"), base="UnityEngine.Object")
        address = self.new(name, m_CachedPtr=self.natives[native]["address"] if native else 0, **fields)
        if native:
            self.natives[native]["handle"] = len(self.handles)
            self.handles.append(address)
        return address

    def native(self, kind, name="", size=1000, gpu=0, flags=0, hide=0, record=None):
        number = (len(self.natives) + 1) * (2 if flags & PERSISTENT else -2)
        root = f"Objects:{number}"
        self.natives[number] = {
            "kind": list(NATIVE_TYPES).index(kind), "name": name, "size": size + gpu, "flags": flags, "hide": hide,
            "address": self.allocate(root, size), "root": list(self.roots).index(root), "handle": -1, "record": record,
        }  # fmt: skip
        if gpu:
            self.graphics.append((gpu, self.natives[number]["root"]))
        return number

    def component(self, owner, kind):
        part = self.native(kind, self.natives[owner]["name"], 300)
        self.uses[owner].append(part)
        self.uses[part].append(owner)
        return part

    def game_object(self, name, parent=None):
        owner = self.native("GameObject", name, 200)
        transform = self.component(owner, "Transform")
        (self.children[self.uses[parent][0]] if parent else self.tops).append(transform)
        return owner

    def allocate(self, root, size, stack=()):
        """Returns a pointer past the allocation's header."""
        self.roots[root] = self.roots.get(root, 0) + size
        if stack and stack not in self.stacks:
            self.stacks.append(stack)
        address = self.allocations[-1][0] + self.allocations[-1][1] + 64 if self.allocations else NATIVE
        self.allocations.append(
            (address, size, list(self.roots).index(root), self.stacks.index(stack) + 1 if stack else 0)
        )
        return address + 16

    def write(self, path, without=(), chunk_bytes=512, replace=None):
        entries = self._metadata() | self._managed() | self._native() | self._memory() | self._listed()
        last = {8: 57, 9: 57, 10: 58, 11: 60, 12: 61, 13: 68, 14: 80, 15: 82}.get(self.version, 104)
        kept = {number: value for number, value in entries.items() if number <= last and number not in without}
        return write_entries(path, kept | (replace or {}), chunk_bytes)

    def _metadata(self):
        platform = "WindowsEditor" if self.editor else "WindowsPlayer"
        used = len(self.heap) + sum(self.roots.values()) + sum(size for size, _ in self.graphics)
        reserved = used + self.reserved
        process, layout = 10**8 + reserved + self.untracked, (1, 1, 2, 2, 1, 1) if self.coreclr else (1, 2, 4, 2, 3, 2)
        return {
            0: struct.pack("<I", self.version),
            1: struct.pack("<q", 638_700_000_000_000_000 + self.minute * 600_000_000),
            2: struct.pack("<ii", 0, len(platform)) + platform.encode("utf-16-le"),
            4: struct.pack("<6I", *(self.word * words for words in layout)),
            59: struct.pack("<Ii8xQ", 1234, 7 if self.editor else 2, 1 << 34).ljust(512, b"\0"),
            60: struct.pack("<7Q", process, used, reserved, 0, 0, 0, len(self.heap)).ljust(264, b"\0"),
            83: np.arange(3, dtype="<u8") << 40,
            84: np.array([process, 8 * 10**9 + self.only_mapped, 10**9], "<u8"),
            85: np.array([process, self.paged_in, self.file_pages], "<u8"),
            86: np.array([0, 0, 1], "<u2"),
        }

    def _managed(self):
        infos = list(self.types.values())
        fields = [field for info in infos for field in info["fields"]]
        ends = np.cumsum([len(info["fields"]) for info in infos])
        number = {None: -1} | {name: info["number"] for name, info in self.types.items()}
        words = [
            np.frombuffer(bytes(info["statics"]), f"<u{self.word}").tolist() for info in infos if self.version >= 20
        ]
        counted = [b"".join(struct.pack("<Q", 1) + self.pack(word) for word in own) for own in words]
        vtables = b"".join(bytes(32) + self.pack(VM + 64 * n).ljust(32, b"\0") for n in range(len(infos)))
        return {
            15: np.array([*self.handles, STALE], "<u8"),
            18: np.array([HEAP, VM | (self.version >= 12) << 63], "<u8"),
            19: [self.heap, vtables],
            22: np.array([info["flags"] for info in infos], "<u4"),
            23: list(self.types),
            24: [info["assembly"] for info in infos],
            25: [own.tobytes() for own in np.split(np.arange(len(fields), dtype="<i4"), ends[:-1])],
            **({102: counted} if self.version >= 20 else {26: [info["statics"] for info in infos]}),
            27: np.array([number[info["base"]] for info in infos], "<i4"),
            28: np.array([info["size"] for info in infos], "<i4"),
            29: np.array([VM + 64 * n for n in range(len(infos))], "<u8"),
            31: np.array([field[1] for field in fields], "<i4"),
            32: np.array([number[field[2]] for field in fields], "<i4"),
            33: [field[0] for field in fields],
            34: np.array([field[3] for field in fields], "u1"),
        }  # fmt: skip

    def _listed(self):
        if not self.coreclr:
            return {}
        row_of = {address: row for row, address in enumerate(self.objects)}
        pairs = [
            (row_of[at], row_of[word]) for at, (_, words) in self.objects.items() for word in words if word in row_of
        ]
        return {
            93: np.array(list(self.objects), "<u8"),
            94: np.array([self.types[name]["number"] for name, _ in self.objects.values()], "<u2"),
            95: np.array([*map(row_of.get, self.on_stacks), 0xFFFF], "<u2"),
            96: np.ones(len(self.on_stacks) + 1, "<u4"),
            98: np.array([pair[0] for pair in pairs], "<u4"),
            99: np.array([pair[1] for pair in pairs], "<u4"),
        }

    def _native(self):
        rows, id_type = list(self.natives.values()), "<i8" if self.version >= 18 else "<i4"
        pairs = [(source, target) for source, targets in self.uses.items() for target in targets]
        down = [(parent, child) for parent, children in self.children.items() for child in children]
        pairs += down + [(child, parent) for parent, child in down]
        if self.version < 10:
            row_of = {number: len(self.handles) + 1 + row for row, number in enumerate(self.natives)}
            pairs = [(row_of[source], row_of[target]) for source, target in pairs]
        columns = {7: "kind", 8: "hide", 9: "flags", 12: "address", 13: "size", 14: "root", 58: "handle"}
        return {
            5: list(NATIVE_TYPES),
            6: np.array([-1, *map(list(NATIVE_TYPES).index, list(NATIVE_TYPES.values())[1:])], "<i4"),
            10: np.array(list(self.natives), id_type),
            11: [row["name"] for row in rows],
            **{entry: np.array([row[key] for row in rows], "<i8") for entry, key in columns.items()},
            16: np.array([pair[0] for pair in pairs], id_type),
            17: np.array([pair[1] for pair in pairs], id_type),
            62: ["Main"],
            66: np.array([len(self.tops)], "<i4"),
            67: np.array([0], "<i4"),
            68: np.array(self.tops, id_type),
            81: np.arange(len(rows), dtype="<i4"),
            82: [row["record"] or b"" for row in rows],
        }

    def _memory(self):
        addresses, sizes, roots, sites = np.array(self.allocations, "<i8").reshape(-1, 4).T.copy()
        symbols = sorted({text for stack in self.stacks for text in stack})
        graphics_sizes, graphics_roots = np.array(self.graphics, "<i8").reshape(-1, 2).T.copy()
        return {
            35: np.arange(len(self.roots), dtype="<i8"),
            36: [root.partition(":")[0] for root in self.roots],
            37: [root.partition(":")[2] for root in self.roots],
            38: np.array(list(self.roots.values()), "<u8"),
            40: roots,
            41: sites,
            42: addresses,
            43: sizes,
            44: np.full(len(sizes), 16, "<i4"),
            53: np.arange(1, len(self.stacks) + 1, dtype="<u8"),
            55: [np.array([symbols.index(text) for text in stack], "<u8").tobytes() for stack in self.stacks],
            56: np.arange(len(symbols), dtype="<u8"),
            57: [f"0x00007FF6A1B2C3D4 {text}\n" for text in symbols],
            70: np.arange(len(self.graphics), dtype="<u8"),
            71: graphics_sizes,
            72: graphics_roots,
        }


def unity_series(folder, play, counts=(50, 100, 150), without=(), **options):
    """`play(game, count)` fills each capture."""
    paths = []
    for number, count in enumerate(counts):
        game = Capture(minute=10 * number, **options)
        game.game_object("Camera")
        game.static("Settings.Title", game.string("A game"))
        play(game, count)
        paths.append(game.write(folder / f"{number}.snap", without))
    return paths


def small_game(**options):
    game = Capture(**options)
    game.define("Pose", {"x": "System.Int32", "target": "System.Object"}, size=2 * game.word)
    game.define("Base", {"inherited": "System.Object"})
    game.define("Derived", {"address": "System.Int64"}, base="Base")
    dead = game.new("Dead")
    game.static("World.poses", game.array("Pose", [1, game.new("InStructArray"), 2, 0]))
    game.static("World.derived", game.new("Derived", inherited=game.string("four"), address=dead))
    game.handles.append(game.new("Pinned"))
    game.shell("UnityEngine.Texture2D", game.native("Texture2D", "Sky", size=100, gpu=900))
    return game
