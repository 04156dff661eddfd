"""Runs a command and measures it. Linux only."""

import contextlib
import json
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import NamedTuple


class Measured(NamedTuple):
    output: bytes
    cpu_s: float
    wall_s: float
    peak_bytes: int
    private_bytes: int  # the peak without the pages of mapped files, sampled

    @property
    def json(self):
        return json.loads(self.output)


def measure(*command):
    private_kib, ended = [0], threading.Event()

    def sample():
        while not ended.wait(0.02):
            with contextlib.suppress(OSError, TypeError):
                private_kib.append(
                    int(re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{child.pid}/status").read_text())[1])
                )

    with tempfile.TemporaryFile() as output:
        began, child = time.perf_counter(), subprocess.Popen(list(map(str, command)), stdout=output)
        threading.Thread(target=sample).start()
        _, status, usage = os.wait4(child.pid, 0)
        wall_s, child.returncode = time.perf_counter() - began, status
        ended.set()
        if status:
            sys.exit(f"{command} failed")
        output.seek(0)
        return Measured(output.read(), sum(usage[:2]), wall_s, usage.ru_maxrss * 1024, max(private_kib) * 1024)


def python(*arguments):
    return measure(sys.executable, *arguments)


def diff(*files, expected):
    """A time means nothing unless the answer is right, so the leak's type and holder are checked."""
    measured = python("-m", "snapdiff", "diff", *files, "--format", "json")
    found = [(finding["types"][0], finding["holder"]) for finding in measured.json["findings"]]
    if found != [expected]:
        sys.exit(f"The diff found {found}, and not {expected}.")
    return measured
