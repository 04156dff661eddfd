"""Everything that depends on where snapdiff's own files are. Moving a folder means editing this file alone.

It runs inside the measured program, so it uses the standard library only.
"""

from __future__ import annotations

import os

PACKAGE_FOLDER = os.path.dirname(os.path.abspath(__file__))
# What `snapdiff probe` and `attach` pack into one file: all that runs inside the measured program.
IN_PROCESS_PARTS = ("errors.py", "package_layout.py", "storage", "inprocess")
ENTRY_MODULE = "inprocess.scheduler.entry"  # starts the scheduler in a measured program
FORKING_MODULE = "inprocess.system.forking"  # forks the child that walks the heap

# Not absolute, so that these are spelled as the file names in code objects are.
_IN_PROCESS = os.path.join(os.path.dirname(__file__), "inprocess", "")
_SCHEDULER = os.path.join(_IN_PROCESS, "scheduler", "")
_LIBRARIES = os.path.join(_IN_PROCESS, "libraries", "")


def is_capture_code(filename: str) -> bool:
    """Whether a code object's file is part of taking a snapshot. The scheduler, which only asks for one, is not."""
    return str.startswith(filename, _IN_PROCESS) and not str.startswith(filename, _SCHEDULER)


def is_library_support_code(filename: str) -> bool:
    """Whether a code object's file is one of those that measure the objects of numpy, torch and other libraries."""
    return str.startswith(filename, _LIBRARIES)


def is_test_runner_code(relative_path: str) -> bool:
    """Whether a file of the package, such as `testing/plugin.py`, runs the user's tests."""
    return relative_path.startswith("testing/")
