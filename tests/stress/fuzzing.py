"""Mutates the project's own small samples, and gives them to each parser. Only a `SnapdiffError` may come of it.

python -m tests.stress.fuzzing [COUNT [PARSER...]]
"""

import faulthandler
import gzip
import io
import json
import pickle
import random
import re
import sys
import tempfile
import time
import traceback
import tracemalloc
import warnings
import zipfile
from collections import Counter
from pathlib import Path

import snapdiff
from snapdiff import readers
from snapdiff.analysis.series.summary import summarize
from snapdiff.analysis.timeline.forecast import forecast_of
from snapdiff.config import find_config
from snapdiff.graph.holders import holder_tree
from snapdiff.pipeline.logs import read_timeline
from snapdiff.render.charts import forecast_chart
from snapdiff.render.data import as_json
from tests.support import cuda_files, exports, logs, unity_files, v8_files
from tests.support.heaps import FORMATS
from tests.support.programs import ROOT

NUMBERS = (
    b"0",
    b"1",
    b"-1",
    b"255",
    b"2147483648",
    b"9" * 19,
    b"9" * 400,
    b"1e308",
    b"NaN",
    b"0.5",
    b"null",
    b"[]",
    b'""',
)
WORDS = (bytes(4), b"\xff" * 4, b"\xff" * 8, b"\xff\xff\xff\x7f", b"\0\0\0\x80", b"\1\0\0\0", bytes(7) + b"\x40")


def mutated(data, choose):
    data = bytearray(data or b"\0")
    for _ in range(choose.choice((1, 1, 1, 2, 4))):
        at, other, way = choose.randrange(len(data) or 1), choose.randrange(len(data) or 1), choose.randrange(20)
        if way < 6:
            data[at : at + 1] = bytes([choose.randrange(256) if way < 3 else choose.choice(data or b"0")])
        elif way < 10:
            word = choose.choice(WORDS)
            data[at : at + len(word)] = word
        elif way < 15 and (number := re.compile(rb"\d+").search(data, at)):
            data[number.start() : number.end()] = choose.choice((*NUMBERS, str(choose.randrange(99)).encode()))
        elif way < 19:
            data[at : at + choose.choice((0, 1, 8))] = data[other : other + choose.choice((0, 1, 8, 40))]
        else:
            del data[at:]
    return bytes(data)


def mutated_within(data, choose):
    """The checksums of a zip would stop nearly every change, so one member is changed and packed again."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive, zipfile.ZipFile(packed := io.BytesIO(), "w") as copy:
        victim = choose.choice([*archive.namelist(), *["header.json", "tables.json"] * 3])
        for name in archive.namelist():
            copy.writestr(name, mutated(archive.read(name), choose) if name == victim else archive.read(name))
    return packed.getvalue()


def unity_samples(folder):
    for version, word in ((18, 8), (9, 4), (20, 8)):
        game = unity_files.small_game(version=version, word=word, coreclr=version == 20)
        game.component(game.game_object("Child", game.game_object("Top")), "MonoBehaviour")
        yield game.write(folder / "sample").read_bytes()


def cuda_samples(folder):
    gpu = cuda_files.Gpu()
    for _ in range(5):
        gpu.alloc(1000, cuda_files.frames(10))
        gpu.free(gpu.alloc(500, cuda_files.frames(11, "optim/adam.py")))
    gpu.event("oom", size=9000, device_free=10, frames=cuda_files.frames(12))
    gpu.dump(folder / "sample")
    yield (folder / "sample").read_bytes()


def tracemalloc_samples(_):
    traces = [(0, 100 * n, (("app.py", n), ("/lib/python3.11/os.py", 9)), 2) for n in range(8)]
    return [pickle.dumps(tracemalloc.Snapshot(traces, 2), protocol) for protocol in (2, 4)]


def totals_samples(_):
    rows = [["dict", 50, 9000], ["str", 70, 4000], ["app.Order", 5, 300]]
    table = "types | # objects | total size\n===== | ==== | ===\n" + "".join(f"{n} | {c} | {b} B\n" for n, c, b in rows)
    counts = "function 900\ndict 600\nOrder 20\n"
    return [json.dumps(rows).encode(), pickle.dumps(rows), (table * 2).encode("utf-16"), (counts * 2).encode()]


def as_snapshot(path, good, is_thorough):
    summarize(holder_tree(readers.read(path)))
    if is_thorough:
        as_json(snapdiff.diff(good, path))
        snapdiff.diff(path)


def as_timeline(path, _, is_thorough):
    forecast = forecast_of(read_timeline(path))
    assert "NaN" not in json.dumps(
        [forecast.bytes_per_second, forecast.bytes_per_second_error, forecast.seconds_until_limit]
    )
    if is_thorough:
        forecast_chart(forecast)


CONFIG = b"""[tool.snapdiff]
min-count = 5
budget = { bytes-per-hour = "5MB" }
accept = [{ holder = "app.*[*]", reason = "known", max-bytes-per-interval = 9 }]
noise = [{ type = "Span", site = "app.py:7", reason = "a tracer" }]
"""
LOGS = [
    *logs.ONE_MEGABYTE_A_SECOND.values(),
    logs.nvidia_smi(20),
    *(write(exports.moments(6, 4)) for _, write in exports.EXPORTS.values()),
    "seconds,step,fps,gc_ms,swap_mb,rss_mb\n"
    + "".join(f"{n},{9 * n},{90 - 9 * n},{n},{n},{50 + n}\n" for n in range(9)),
    "MEM 1.5 1710450000.1\nMEM 2.5 1710450001.1\n",
]
PARSERS = {
    "snapdiff": (lambda _: [path.read_bytes() for path in sorted(FORMATS.glob("*.snapdiff"))], as_snapshot),
    "unity": (unity_samples, as_snapshot),
    "v8": (lambda _: [json.dumps(v8_files.heap(3, 1, 1)).encode()], as_snapshot),
    "cuda": (cuda_samples, as_snapshot),
    "tracemalloc": (tracemalloc_samples, as_snapshot),
    "totals": (totals_samples, as_snapshot),
    "timeline": (lambda _: [(FORMATS / "timeline-1.csv").read_bytes()], as_timeline),
    "logs": (lambda _: [log.encode() for log in LOGS], as_timeline),
    "config": (lambda _: [CONFIG], lambda path, *_: find_config(Path(path))),
}


def fuzz(parser, count, folder, before_each=tuple):
    """Returns how many inputs were read and refused, and one traceback for each place that failed."""
    make, parse = PARSERS[parser]
    samples, outcomes, faults = list(make(folder)), Counter(), {}
    for number, sample in enumerate(samples):
        (folder / f"good-{number}").write_bytes(sample)
    for seed in range(count):
        choose = random.Random(seed)
        number = choose.randrange(len(samples))
        is_zip = samples[number].startswith(b"PK") and seed % 5
        data = (mutated_within if is_zip else mutated)(samples[number], choose)
        path = folder / f"input-{seed}"  # Windows cannot write over a file that is still mapped
        path.write_bytes(mutated(gzip.compress(data, mtime=0), choose) if seed % 97 == 96 else data)
        before_each()
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("error", RuntimeWarning)
                parse(str(path), str(folder / f"good-{number}"), seed % 20 == 1)
            outcomes["read"] += 1
        except snapdiff.SnapdiffError as error:
            outcomes["refused"] += 1
            if "does not fit in memory" in str(error):
                faults["memory"] = f"seed {seed}: {error}"
        except Exception as error:
            place = [frame for frame in traceback.extract_tb(error.__traceback__) if str(ROOT) in frame.filename][-1]
            faults.setdefault(place[:2], f"seed {seed}: {traceback.format_exc(-3)}")
        if sys.platform != "win32":
            path.unlink()
    return outcomes, list(faults.values())


def main(count="20000", *parsers):
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_AS, (3 << 30, 3 << 30))
    has_failed = False
    for parser in parsers or PARSERS:
        with tempfile.TemporaryDirectory() as folder:
            began = time.monotonic()
            outcomes, faults = fuzz(
                parser, int(count), Path(folder), lambda: faulthandler.dump_traceback_later(30, exit=True)
            )
        print(
            f"{parser}: {dict(outcomes)}, {len(faults)} faults, {time.monotonic() - began:.0f} s",
            *faults,
            sep="\n",
            flush=True,
        )
        has_failed |= bool(faults)
    faulthandler.cancel_dump_traceback_later()
    sys.exit(has_failed)


if __name__ == "__main__":
    main(*sys.argv[1:])
