"""The programs of `tests/accuracy/programs`, with their known answers."""

import json
from pathlib import Path

from tests.support.programs import python, require

PROGRAMS = Path(__file__).parents[1] / "accuracy" / "programs"
TRUTHS = {path.parent.name: json.loads(path.read_text()) for path in sorted(PROGRAMS.glob("*/truth.json"))}
TWINNED = [name for name in TRUTHS if f"{name.removesuffix('_twin')}_twin" in TRUTHS]
BENCHMARK = [name for name in TRUTHS if name not in TWINNED]
IMPORT_NAMES = {"pillow": "PIL", "pygame-ce": "pygame"}
DRIVER = """
import case, snapdiff, sys
snapdiff.start()
case.setup()
for number in range(4):
    for _ in range(case.STEPS):
        case.step()
    snapdiff.capture(f"{{sys.argv[1]}}/{{number}}.snapdiff", fork={fork})
"""


def record_program(name, folder, fork):
    """Run a program in a fresh process, which writes four snapshots into `folder`."""
    require(*(IMPORT_NAMES.get(package, package) for package in TRUTHS[name]["requires"]))
    python(PROGRAMS / name, "-B", "-c", DRIVER.format(fork=fork), folder)
