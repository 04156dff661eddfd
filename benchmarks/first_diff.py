"""Runs the first diff after installing: three at once, from a package that cannot be written. Linux only.

python benchmarks/first_diff.py [--at-once 3]
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
COMMAND = (sys.executable, "-m", "snapdiff", "diff", ROOT / "sample_snapshots" / "clones")


def diff(folder):
    """The seconds until it says that it compiles, if it does, and until it ends."""
    environment = {**os.environ, "XDG_CACHE_HOME": str(folder / "cache"), "NUMBA_CACHE_DIR": ""}
    began = time.perf_counter()
    with subprocess.Popen(COMMAND, cwd=folder, env=environment, stdout=-1, stderr=-1, text=True) as process:
        told = [time.perf_counter() - began for line in process.stderr if "compiling" in line]
        if "Material clones" not in process.stdout.read():
            sys.exit("The diff did not find the sample's leak.")
    return told[0] if told else None, time.perf_counter() - began


def measure(at_once, folder):
    package = shutil.copytree(ROOT / "snapdiff", folder / "snapdiff", ignore=shutil.ignore_patterns("__pycache__"))
    for marker in list(package.rglob("__init__.py")):
        marker.with_name("__pycache__").touch()  # a file in the folder's place stops root as well
    with ThreadPoolExecutor(at_once) as pool:
        told, ended = zip(*pool.map(diff, [folder] * at_once), strict=True)
    print(f"{at_once} at once: all say by {max(told):.1f} s that they compile, and end by {max(ended):.1f} s")
    told_s, next_s = diff(folder)
    print(f"The next one compiles {'again' if told_s else 'nothing'}, and is {max(ended) / next_s:.0f} times as quick")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--at-once", type=int, default=3)
    with tempfile.TemporaryDirectory() as name:
        measure(parser.parse_args().at_once, Path(name))
