"""Writes tiny synthetic snapshots, and reads real ones back by path."""

import sys
import textwrap
import zipfile
from collections import Counter, deque
from pathlib import Path

import numpy as np

import snapdiff
from snapdiff.graph.holders import holder_tree
from snapdiff.graph.paths import object_path
from snapdiff.storage.interning import Table
from snapdiff.storage.schema import Frame, Label, Ref, Root, Trait, TypeInfo
from snapdiff.storage.writer import draft_path, writing

FORMATS = Path(__file__).parents[1] / "data" / "formats"
LEAKING, LEVEL = (100, 400, 700, 1000), (100, 100, 100, 100)


def packed(values, lane=0):
    """Pack a column as docs/file-format.md describes, with all values in one lane."""
    data = bytearray()
    for before, value in zip([0, *values], values, strict=False):
        change = value - before
        code = (2 * change if change >= 0 else -2 * change - 1) << 6 | lane
        while code >= 0x80:
            data.append(code & 0x7F | 0x80)
            code >>= 7
        data.append(code)
    return bytes(data)


class Heap:
    def __init__(self, module_name="app"):
        self.objects, self.roots = [], []
        self.ids = {}  # by object number; the ids of all others are 16, 32, 48 and so on
        self.module = self.add("module", 64)
        self.roots.append((self.module, module_name))

    def add(self, type_name, size, holder=None, label="[*]", traits=Trait.NONE):
        self.objects.append((TypeInfo(type_name, traits=int(traits)), size, []))
        if holder is not None:
            self.refer(holder, len(self.objects) - 1, label)
        return len(self.objects) - 1

    def refer(self, source, target, label="[*]"):
        self.objects[source][2].append((Label(label, int(Ref.ITEM if label.endswith("[*]") else Ref.PLAIN)), target))

    def add_list(self, name, type_name, count, size=100):
        holder = self.add("list", 56 + 8 * count, self.module, f".{name}", Trait.COMMON | Trait.PLUMBING)
        return [self.add(type_name, size, holder) for _ in range(count)]

    def write(self, path, site_file="app.py", change=None, **header):
        types, labels = Table(), Table()
        references = [reference for _, _, held in self.objects for reference in held]
        ids = [self.ids.get(number, 16 * (number + 1)) for number in range(len(self.objects))]
        columns = {
            "object_id": ids,
            "object_type": [types[info] for info, _, _ in self.objects],
            "object_size": [size for _, size, _ in self.objects],
            "object_degree": [len(held) for _, _, held in self.objects],
            "object_stack": [1] * len(self.objects),
            "ref_target": [ids[target] for _, target in references],
            "ref_label": [labels[label] for label, _ in references],
            "root_object": [ids[obj] for obj, _ in self.roots],
            "root_label": [labels[Label(text)] for _, text in self.roots],
            "root_kind": [Root.USER] * len(self.roots),
            "stack_depth": [0, 1],
            "stack_frame": [0],
        }
        tables = {"types": list(types), "labels": list(labels), "names": [], "frames": [Frame(site_file, 7)]}
        if change:
            change(columns, tables)
        with writing(str(path), draft_path(str(path))) as writer:
            for name, values in columns.items():
                writer.extend(name, values)
            writer.finish({"runtime": "cpython", "process": "one", **header}, tables)
        return path


def list_series(folder, counts, type_name="Item", name="items", size=100, metrics=None, times=None, **options):
    """Write one snapshot of a list for each count. `times` are seconds from the start, by default a minute apart."""
    times = range(0, 60 * len(counts), 60) if times is None else times
    paths = []
    for number, (count, elapsed_s) in enumerate(zip(counts, times, strict=True)):
        heap = Heap()
        heap.add_list(name, type_name, count, size)
        own_figures = {key: values[number] for key, values in (metrics or {}).items()}
        paths.append(
            heap.write(folder / f"{number}.snapdiff", taken_at=1000 + elapsed_s, figures=own_figures, **options)
        )
    return paths


class Node:
    """The object that scripts make. It has a payload, and an attribute for each keyword."""

    __module__ = "__main__"

    def __init__(self, **links):
        vars(self).update(payload=bytearray(300), **links)


def scripted_series(folder, source):
    """Run `source` in this process, and write its globals as a snapshot after every 100 calls of its `step(n)`.

    The script may use `Node`. Only lists, deques and attributes are followed, and all objects have one site.
    """
    scope, seen = {"__name__": "__main__", "Node": Node}, {}
    exec(textwrap.dedent(source), scope)
    for number in range(4):
        for tick in range(100):
            scope["step"](100 * number + tick)
        _write_globals(scope, seen, folder / f"{number}.snapdiff", taken_at=1000 + 60 * number)
    return [folder / f"{number}.snapdiff" for number in range(4)]


def _write_globals(scope, seen, path, **header):
    """`seen` keeps every object alive, so that no id is used again in a later snapshot."""
    heap, numbers = Heap("__main__"), {}
    waiting = deque((heap.module, f".{name}", value) for name, value in scope.items())
    while waiting:
        holder, label, value = waiting.popleft()
        is_sequence, is_own = isinstance(value, list | deque), type(value).__module__ == "__main__"
        if id(value) in numbers:
            heap.refer(holder, numbers[id(value)], label)
        elif is_sequence or is_own or isinstance(value, bytearray):
            name = "__main__." * is_own + type(value).__name__
            traits = Trait.NONE if is_own else Trait.COMMON | Trait.PLUMBING * is_sequence
            number = numbers[id(value)] = heap.add(name, sys.getsizeof(value), holder, label, traits)
            seen[id(value)] = value
            if is_sequence:
                waiting += ((number, "[*]", item) for item in value)
            elif is_own:
                waiting += ((number, f".{key}", item) for key, item in vars(value).items())
    heap.ids = {number: address for address, number in numbers.items()}
    heap.write(path, **header)


class Contents:
    def __init__(self, path):
        self.snapshot = snapdiff.load(path)
        self.tree = holder_tree(self.snapshot)

    def of_type(self, name):
        is_wanted = np.array([info.name.rpartition(".")[2] == name for info in self.snapshot.types])
        return np.flatnonzero(is_wanted[self.snapshot.type_of])

    def paths(self, type_name):
        return Counter(str(object_path(self.tree, int(obj))) for obj in self.of_type(type_name))

    def kept_bytes(self, label):
        """The bytes of the one object that this attribute names, with all that it claimed."""
        numbers = [number for number, known in enumerate(self.tree.labels) if known.text == label]
        (obj,) = np.flatnonzero(np.isin(self.tree.claimed_as, numbers))
        return int(self.tree.objects.subtree_totals(self.snapshot.sizes)[obj])


def series_folder(folder, counts=LEAKING, **options):
    folder.mkdir(parents=True, exist_ok=True)
    list_series(folder, counts, **options)
    return folder


def rewritten(source, target, member, change):
    """Copy a snapshot, passing the bytes of one member of its archive through `change`."""
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for name in old.namelist():
            new.writestr(name, change(old.read(name)) if name == member else old.read(name))
    return target
