"""Sets snapdiff up in `.venv`, then runs the demo or the tests. It needs nothing but Python.

python3 quickstart.py demo
python3 quickstart.py test [pytest arguments]
"""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = str(VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python"))
JOBS = {
    "demo": (".", ["snapdiff", "diff", "sample_snapshots/clones", "--top", "2", "--svg", "leak.svg"]),
    "test": (".[test]", ["pytest", "-n", "auto", "--maxprocesses", "4", "--dist", "worksteal"]),
}


def succeeds(*command: str) -> bool:
    try:
        return subprocess.call(command, cwd=ROOT, stdout=sys.stderr) == 0
    except OSError:
        return False


def set_up(job: str) -> None:
    stamp = VENV / f"ready-for-{job}"
    inputs = [ROOT / "pyproject.toml", *sorted(ROOT.glob("snapdiff/**/*.[ch]"))]  # installing compiles the C sources
    wanted = hashlib.sha256(os.fsencode(ROOT) + b"".join(map(Path.read_bytes, inputs))).hexdigest()
    if stamp.exists() and stamp.read_text() == wanted:
        return
    print(f"Installing snapdiff into {VENV}. This takes a minute or two, once.", file=sys.stderr, flush=True)
    if not any(VENV.glob("*/pip*")) and not succeeds(sys.executable, "-m", "venv", str(VENV)):
        sys.exit("error: no virtual environment could be made. On Debian and Ubuntu, install python3-venv.")
    options = ("--quiet", "--disable-pip-version-check", "--prefer-binary")
    if not succeeds(PYTHON, "-m", "pip", "install", *options, "-e", JOBS[job][0]):
        sys.exit("error: the installation failed. Check the network connection, or delete .venv, and try again.")
    stamp.write_text(wanted)


def main() -> int:
    if len(sys.argv) < 2 or sys.argv[1] not in JOBS:
        print(__doc__, file=sys.stderr)
        return 2
    if sys.hexversion < 0x030A0000:
        sys.exit("error: snapdiff needs Python 3.10 or newer.")
    set_up(sys.argv[1])
    # The tests start hundreds of interpreters, and each would compile the package again.
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    return subprocess.call([PYTHON, "-m", *JOBS[sys.argv[1]][1], *sys.argv[2:]], cwd=ROOT, env=environment)


if __name__ == "__main__":
    sys.exit(main())
