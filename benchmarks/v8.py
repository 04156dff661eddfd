"""Diffs two V8 snapshots beside the engine of Chrome's DevTools. Needs node, npm and `../shared`.

python benchmarks/v8.py [--objects 1000000] [--repeats 3]
"""

import argparse
import compileall
import shutil
import statistics
import subprocess
import tempfile
from pathlib import Path

from processes import diff, measure

import snapdiff

SHARED = Path(__file__).resolve().parents[2] / "shared"


def compare(objects, repeats, folder):
    node = shutil.which("node")
    for source in (SHARED / "peers" / "devtools").iterdir():
        shutil.copyfile(source, folder / source.name)
    subprocess.run("npm install --silent && npm run build --silent", shell=True, cwd=folder, check=True)
    maker = SHARED / "samples" / "v8" / "make_big.mjs"
    subprocess.run([node, "--max-old-space-size=4096", maker, str(objects), folder], env={}, check=True)

    files, leak = (
        [folder / f"{name}.heapsnapshot" for name in ("before", "after")],
        ("LeakedMaterial", "world.materialCache[*]"),
    )
    # pip does this as it installs. In a checkout, PYTHONDONTWRITEBYTECODE would have each run compile all the source.
    compileall.compile_dir(Path(snapdiff.__file__).parent, quiet=1)
    diff(*files, expected=leak)  # compiles the kernels, if they are not cached yet
    rounds = [(diff(*files, expected=leak), measure(node, folder / "bundle.mjs", *files)) for _ in range(repeats)]
    print(f"Two files of {files[0].stat().st_size / 1e6:.0f} MB, median of {repeats}")
    for figure, unit, scale in (("cpu_s", "s of CPU", 1), ("peak_bytes", "MB at the peak", 1e6)):
        own, peer = (
            statistics.median(getattr(run, figure) for run in runs) / scale for runs in zip(*rounds, strict=True)
        )
        print(f"  snapdiff {own:.2f} {unit}, DevTools {peer:.2f}: {own / peer:.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--objects", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        compare(options.objects, options.repeats, Path(name))
