"""Takes many captures of a busy program, and checks that it comes to no harm. Standard library only, but for torch.

PYTHONPATH=. python tests/stress/soak.py [CAPTURES]

It works with threads, asyncio, logging, imports and, if it is installed, torch. Half of the captures fork, and the
threads run through all of them, with the sampler on.
"""

import asyncio
import gc
import hashlib
import importlib
import importlib.util
import logging
import os
import signal
import statistics
import sys
import tempfile
import threading
import time
from itertools import pairwise

import snapdiff
from snapdiff.inprocess.system.memory_stats import process_stats

torch = importlib.import_module("torch") if importlib.util.find_spec("torch") else None
WARM_UP = 20  # captures
ALL_CHILDREN = 0x40000000 * (sys.platform == "linux")  # __WALL
OWN = threading.local()
logging.basicConfig(filename=os.devnull, level=logging.INFO)


async def gather(number):
    async def square(value):
        await asyncio.sleep(0)
        return value * value

    return await asyncio.gather(*map(square, range(number % 7 + 1)))


def result(number):
    logging.info("step %s", number)
    parts = [asyncio.run(gather(number)), tuple(str(n) for n in range(50))]
    if torch:
        weights = torch.arange(8.0, requires_grad=True)
        (weights * number).square().sum().backward()
        parts.append(weights.grad.tolist())
        if not hasattr(OWN, "model"):
            OWN.model = torch.nn.Linear(8, 2)
        OWN.model(weights.detach() * number).sum().backward()
        parts.append([parameter.grad.tolist() for parameter in OWN.model.parameters()])
        OWN.model.zero_grad()
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def work(stop, faults, imports):
    try:
        while True:
            for number, expected in enumerate(EXPECTED):
                if imports:
                    sys.modules.pop("colorsys", None)
                    assert importlib.import_module("colorsys").rgb_to_hsv(1, 0, 0) == (0, 1, 1)
                assert result(number) == expected
            if stop.wait(0.02):
                return
    except BaseException as error:
        faults.append(error)


def usual_rise(values, stretch=10):
    """Per capture. A median, since one of the interpreter's own tables may double at any time."""
    thresholds = [min(values[start : start + stretch]) for start in range(0, len(values) - stretch + 1, stretch)]
    return statistics.median(after - before for before, after in pairwise(thresholds)) / stretch


def soak(count, is_forked, path):
    faults, memory = [], []
    for _ in range(count):
        stop = threading.Event()
        threads = [threading.Thread(target=work, args=(stop, faults, number == 0)) for number in range(2)]
        for thread in threads:
            thread.start()
        snapdiff.capture(path, fork=is_forked)
        stop.set()
        for thread in threads:
            thread.join()
        gc.collect()
        metrics = process_stats()
        memory.append((sys.getallocatedblocks(), metrics.get("allocated_bytes", 0), metrics["resident_bytes"]))
    assert not faults, faults
    if count < 3 * WARM_UP:  # too few to tell growth from the interpreter's caches filling
        return
    blocks, allocated, resident = (usual_rise(column[WARM_UP:]) for column in zip(*memory, strict=True))
    print(
        f"{'forked' if is_forked else 'in-process'}: {blocks:+.1f} blocks, "
        f"{allocated / 1e3:+.1f} kB allocated and {resident / 1e3:+.1f} kB resident a capture"
    )
    # The resident size also has the freed memory that allocators keep, which wanders by a few megabytes.
    assert blocks < 20 and allocated < 4000  # this loop's own record of the figures is 4 blocks


if __name__ == "__main__":
    EXPECTED, FORKS, signals = [result(number) for number in range(5)], [], set()
    if sys.platform != "win32":
        os.register_at_fork(before=lambda: FORKS.append(None))
        signal.signal(signal.SIGALRM, lambda number, _: signals.add(number))
        signal.setitimer(signal.ITIMER_REAL, 0.05, 0.05)
    snapdiff.start()
    began = time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        for way in (True, False):
            soak(int(sys.argv[1]) // 2 if sys.argv[1:] else 100, way, os.path.join(folder, "soak.snapdiff"))
        assert os.listdir(folder) == ["soak.snapdiff"]
    if sys.platform != "win32":
        signal.setitimer(signal.ITIMER_REAL, 0)
        try:
            sys.exit(f"A child is left: {os.waitpid(-1, os.WNOHANG | ALL_CHILDREN)}")
        except ChildProcessError:
            assert signals and not FORKS
    print(
        f"Python {sys.version.split()[0]}{' with torch' * bool(torch)}: unharmed after {time.monotonic() - began:.0f} s"
    )
