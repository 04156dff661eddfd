"""Listeners and clones are told by the graph. Each has a twin with the same names, which is a plain growing list."""

import pytest

import snapdiff
from tests.support.programs import record, slow

SOURCE = """
import logging, os, weakref

class Booking:
    def __init__(self):
        self.note = os.urandom(500)
    def remind(self): pass

class Subscription:
    def __init__(self, target):
        self.target = target

class Command(Booking):
    def __call__(self): pass

class Undo(Command): pass

class UploadedImage:
    def __init__(self, data):
        self.data = data

time_slots, bound_slots, record_slots, plain_record_slots, dict_record_slots, pair_slots = ([] for _ in range(6))
callable_slots, weak_slots, outputs, uploads, copies = ([] for _ in range(5))
kept = Booking()

def step(n):
    time_slots.append(Booking())
    bound_slots.append(Booking().remind)
    record_slots.append(Subscription(Booking().remind))
    plain_record_slots.append(Subscription(Booking()))
    dict_record_slots.append(Subscription(Booking().remind))
    vars(dict_record_slots[-1])
    pair_slots.append((n, Booking().remind))
    callable_slots.append(Undo())
    weak_slots.append(weakref.WeakMethod(kept.remind))
    outputs.append(logging.StreamHandler())
    uploads.append(UploadedImage(os.urandom(5000)))
    copies.append(UploadedImage(bytes(4000)))
"""
KINDS = {
    **dict.fromkeys(("time_slots", "plain_record_slots", "uploads"), "container"),
    **dict.fromkeys(("bound_slots", "record_slots", "dict_record_slots", "pair_slots"), "listeners"),
    **dict.fromkeys(("callable_slots", "weak_slots", "outputs"), "listeners"),
    "copies": "clones",
}


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    return record(tmp_path_factory.mktemp("names"), SOURCE)


def test_kind_follows_the_entries_and_not_their_names(paths):
    findings = snapdiff.diff(*paths).findings
    assert {leak.holder: leak.kind for leak in findings} == {f"__main__.{name}[*]": KINDS[name] for name in KINDS}


@slow
def test_redacted_copies_get_the_same_kinds(paths, cli, tmp_path):
    assert cli("redact", paths[0].parent, "--out", tmp_path / "shared").status == 0
    assert sorted(leak.kind for leak in snapdiff.diff(tmp_path / "shared").findings) == sorted(KINDS.values())
