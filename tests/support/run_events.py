"""Lets a program under `snapdiff run --out out` wait for what snapdiff does.

`write_waiting_program` copies this file beside the program, so it uses only the standard library.
"""

import os
import sys
import time

_first_number = None  # of the first snapshot after start-up


def has_snapshots(count):
    """Whether `count` snapshots have been taken since the first call, which marks the end of start-up.

    Earlier snapshots are then deleted, since a slow machine takes some in the middle of the imports.
    """
    global _first_number
    if _first_number is None:
        _first_number = 1 + sum(name.endswith(".snapdiff") for name in os.listdir("out"))  # one may be under way
    if not os.path.exists(f"out/{_first_number + count - 1}.snapdiff"):
        return False
    for number in range(_first_number):
        os.remove(f"out/{number}.snapdiff")
    return True


def wait_for_snapshots(count):
    while not has_snapshots(count):
        time.sleep(0.02)


def wait_until_snapshot_was_due():
    """Wait until one more snapshot has fallen due, and has been taken or refused."""
    (taker,) = sys.modules["snapdiff.inprocess.scheduler.safe_point"]._kept_alive
    began_at = taker.began_at
    while taker.began_at == began_at or taker._busy.locked():
        time.sleep(0.01)
