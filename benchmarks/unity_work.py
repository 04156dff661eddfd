"""The pieces of work that `unity.py` measures, each in a process of its own."""

import json
import os
import struct
import sys
import time
from bisect import bisect_right
from collections import Counter
from pathlib import Path

import numpy as np

from snapdiff import readers
from snapdiff.analysis.series.summary import summarize
from snapdiff.graph.holders import holder_tree
from snapdiff.readers.unity.container import Container
from snapdiff.readers.unity.layouts import ManagedTypes, read_machine
from snapdiff.storage.schema import Label

ROOT = Path(__file__).resolve().parent.parent
sys.path.append(str(ROOT))
from tests.support.unity_files import HEAP, STALE, Capture  # noqa: E402

CHUNK_BYTES = 1 << 20
ZONE = 1000


def write_objects(path, objects):
    """Zones of entities, each with a name and an array, and a reference to another of its zone at random."""
    game, count, random = Capture(), int(objects) // 3 // ZONE * ZONE, np.random.default_rng(0)
    game.define("Entity", dict.fromkeys(("name", "stats", "target", "owner"), "System.Object"))
    game.array("System.Int32", b"")
    words = np.zeros((count, 16), "<u8")
    addresses = HEAP + len(game.heap) + 128 * np.arange(count)
    words[:, [0, 6, 10]] = [game.header(name) for name in ("Entity", "System.String", "System.Int32[]")]
    words[:, 8], words[:, 13] = 5, 4  # the lengths
    zone_starts = np.arange(count) // ZONE * ZONE
    targets = addresses[zone_starts + random.integers(ZONE, size=count)]
    words[:, 2:6] = np.column_stack([addresses + 48, addresses + 80, targets, addresses[zone_starts]])
    game.place(words.tobytes())
    zones = [game.array("Entity", zone.astype("<u8").tobytes()) for zone in addresses.reshape(-1, ZONE)]
    game.handles.append(game.list("System.Object", zones))
    game.write(path, chunk_bytes=CHUNK_BYTES)


def write_arrays(path, size_bytes):
    game, frame = Capture(), bytes(256 * 1024)
    frames = [game.array("System.Byte", frame) for _ in range(int(size_bytes) // len(frame))]
    game.static("Recorder.frames", game.list("System.Object", frames))
    game.write(path, chunk_bytes=CHUNK_BYTES)


def write_types(path, count):
    """As many types as an Editor has loaded, with six fields each. One in ten has a static field and an instance."""
    game, kinds = Capture(editor=True), ("System.Object", "System.Int32", "System.String") * 2
    for number in range(int(count)):
        name = game.define(
            f"UnityEditor.Type{number}", {f"m_Field{number % 40_000 + n}": k for n, k in enumerate(kinds)}
        )
        if number % 10 == 0:
            game.static(f"{name}.s_Instance", game.new(name))
    game.write(path, chunk_bytes=CHUNK_BYTES)


def summarise(path):
    """From the file to totals by type and by holder, which is all that a diff keeps of it."""
    summarize(holder_tree(readers.read(str(ROOT / "sample_snapshots/unity_race_track/0.snap.gz"))))  # loads the kernels
    began, began_user = time.process_time(), os.times().user
    summary = summarize(holder_tree(readers.read(path)))
    seconds, user_s = time.process_time() - began, os.times().user - began_user
    return {"seconds": seconds, "user_s": user_s, "objects": int(summary.by_type.counts.sum())}


def crawl_plainly(path, limit):
    """The same crawl in plain Python, up to a number of objects. It finds no holders, and its set-up is not timed."""
    container = Container(path)
    types = ManagedTypes(container, read_machine(container), 18)
    block, offsets = container.extents(19)
    sections = sorted(zip((container.numbers(18) & (1 << 63) - 1).tolist(), offsets.tolist(), strict=False))
    starts, chunks, data = [start for start, _ in sections], block.positions.tolist(), container.data.data
    type_at = dict(zip(types.addresses.tolist(), range(len(types)), strict=True))
    slots = [[at for at, holds in types.slots(n) if isinstance(holds, Label)] for n in range(len(types))]
    is_array = types.is_array.tolist()
    sizes = types.sizes.tolist()

    def read(address, layout="<Q"):
        start, offset = sections[bisect_right(starts, address) - 1]
        chunk, within = divmod(offset + address - start, block.chunk_bytes)
        return struct.unpack_from(layout, data, chunks[chunk] + within)[0]

    began, counts, totals, references = time.process_time(), Counter(), Counter(), []
    waiting = [handle for handle in container.numbers(15).tolist() if handle != STALE]
    seen = set(waiting)
    while waiting and len(seen) - len(waiting) < int(limit):
        address = waiting.pop()
        header = read(address)
        if header not in type_at:
            type_at[header] = type_at[read(header)]
        number = type_at[header]
        size, places = sizes[number], slots[number]
        if is_array[number]:
            length = read(address + 24, "<i")
            size, places = 32 + length * size, [32 + n * size + at for at in places for n in range(length)]
        elif types.names[number] == "System.String":
            size = 20 + 2 * read(address + 16, "<i")
        counts[number] += 1
        totals[number] += size
        for place in places:
            if target := read(address + place):
                references.append((address, target))
                if target not in seen:
                    seen.add(target)
                    waiting.append(target)
    return {"seconds": time.process_time() - began, "objects": counts.total()}


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
