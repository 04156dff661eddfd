"""Synthetic files of any size. The kinds of each format are large in different ways."""

import json
import pickle
import tracemalloc
from collections.abc import Callable
from typing import NamedTuple

from snapdiff.storage import timeline
from tests.support.heaps import Heap


def many_holders(path, count):
    """Each a path and a type of its own, and every one of them grows."""
    heap = Heap()
    for number in range(count):
        heap.add_list(f"items{number}", f"Item{number}", 2 + 3 * (path.name == "1"), size=10_000)
    heap.write(path)


def v8(count):
    meta = {
        "node_fields": ["type", "name", "id", "self_size", "edge_count"],
        "node_types": [["object"], "string", "number", "number", "number"],
        "edge_fields": ["type", "name_or_index", "to_node"],
        "edge_types": [["property"], "string_or_number", "node"],
    }
    names = max(count // 100, 9)
    nodes = ",".join(f"0,{n % names},{2 * n + 1},32,2" for n in range(count))
    edges = ",".join(f"0,{n % 7},{5 * ((2 * n + 1) % count)},0,8,{5 * ((2 * n + 2) % count)}" for n in range(count))
    head = json.dumps({"meta": meta, "node_count": count, "edge_count": 2 * count})
    strings = json.dumps([f"name{n}" for n in range(names)])
    return f'{{"snapshot":{head},"nodes":[{nodes}],"edges":[{edges}],"strings":{strings}}}'


def _cuda(blocks, trace=()):
    segment = {"device": 0, "address": 512, "total_size": 512 * len(blocks), "blocks": blocks}
    return pickle.dumps({"segments": [segment], "device_traces": [trace]})


def _block(**fields):
    return {"size": 512, "requested_size": 500, "state": "active_allocated", **fields}


def cuda_blocks(count):
    stacks = [[{"filename": "train.py", "line": line, "name": "main"}] for line in range(count // 100 + 1)]
    return _cuda([_block(frames=stacks[n % len(stacks)]) for n in range(count)])


def cuda_trace(steps):
    kept, dropped = ([{"filename": "train.py", "line": line, "name": "main"}] for line in (10, 20))
    blocks = [_block(address=512 * (n + 2), frames=kept) for n in range(steps)]
    trace = [
        {"action": action, "addr": address, "size": 500, "frames": frames}
        for block in blocks
        for action, address, frames in (
            ("alloc", block["address"], kept),
            ("alloc", 512, dropped),
            ("free_completed", 512, dropped),
        )
    ]
    return _cuda(blocks, trace)


def traces(count):
    stacks = [(("app.py", 5 * line), ("app.py", 1)) for line in range(count // 400 + 1)]
    return pickle.dumps(tracemalloc.Snapshot([(0, 40 + n % 90, stacks[n % len(stacks)], 2) for n in range(count)], 2))


def totals(count):
    return json.dumps([["dict", 9, 900], ["str", 9, 900], *([f"app.Type{n}", count, 9 * count] for n in range(count))])


def printed_tables(count):
    return "".join(f"step {n}\nfunction 90000\ndict 60000\nOrder {30 * n}\n" for n in range(1, count))


def own_timeline(count):
    """A run that starts one short Python after another."""
    total = {"name": timeline.TOTAL, "limit_bytes": 1 << 34}
    rows = [
        {"time": n, "memory_bytes": 10**8 + 10**5 * n, **row}
        for n in range(count)
        for row in (total, {"pid": 9 + n // 3, "name": "python"}, {"pid": 9 + n // 3, "event": timeline.MEASURED})
    ]
    return timeline.HEADING + "".join(map(timeline.row_text, rows))


def _clock(number):
    return f"{(10 + number // 3600) % 24:02}:{number // 60 % 60:02}:{number % 60:02}"


def _log(heading, line):
    return lambda count: heading + "".join(f"{line(n, count)}\n" for n in range(count))


def wide_log(count):
    heading = "seconds" + "".join(f",rss{column}_mb,cpu {column}" for column in range(count // 20))
    return _log(f"{heading}\n", lambda n, _: str(n) + f",{500 + n},3" * (count // 20))(20)


def _saved(contents):
    def write(path, count):
        data = contents(count)
        path.write_bytes(data if isinstance(data, bytes) else data.encode())

    return write


class Kind(NamedTuple):
    write: Callable
    usual: int
    use: str  # "pair", "series", "run" or "trend"

    def command(self, folder, count):
        """Writes the files, and returns the arguments of the command that reads them."""
        folder.mkdir()
        if self.use == "pair":
            self.write(folder / "0", count - count // 10)
        self.write(path := folder / (timeline.FILE_NAME if self.use == "run" else "1"), count)
        if self.use == "trend":
            return ["trend", str(path)]
        return ["diff", "--no-cache", *map(str, {"pair": [folder / "0", path], "run": [folder]}.get(self.use, [path]))]


LOGS = {
    "clock times": _log("time,rss_mb\n", lambda n, _: f"{_clock(n)},{500 + n / 100:.2f}"),
    "thousands marks": _log("seconds;rss_mb\n", lambda n, count: f"{n};{950 + 900 * n // count:,}"),
    "many processes": _log("seconds,pid,rss_mb,cpu\n", lambda n, all: f"{n * 20 // all},{n % (all // 20)},{500 + n},3"),
    "many columns": wide_log,
    "free lines": _log("", lambda n, _: f"2024-03-14 {_clock(n)} INFO step {n} memory {500 + n / 100:.2f} MB"),
    "listings of ps": _log("", lambda n, _: f"{_clock(n)}\n PID RSS CMD\n 12 {500_000 + n} python"),
}
KINDS = {
    ".snapdiff, many holders": Kind(many_holders, 2000, "pair"),
    "V8": Kind(_saved(v8), 300_000, "pair"),
    "CUDA, blocks": Kind(_saved(cuda_blocks), 20_000, "pair"),
    "CUDA, trace": Kind(_saved(cuda_trace), 20_000, "series"),
    "tracemalloc": Kind(_saved(traces), 200_000, "pair"),
    "pympler": Kind(_saved(totals), 5000, "pair"),
    "objgraph, printed again and again": Kind(_saved(printed_tables), 200, "series"),
    "timeline": Kind(_saved(own_timeline), 3000, "trend"),
    "timeline, as a run": Kind(_saved(own_timeline), 3000, "run"),
    **{f"log, {name}": Kind(_saved(contents), 4000, "trend") for name, contents in LOGS.items()},
}
