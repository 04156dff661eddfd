"""The reader of tracemalloc dumps, on synthetic ones."""

import contextlib
import pickle
import random
import tracemalloc

import pytest

import snapdiff
from tests.support.programs import slow


def test_dump_in_the_layout_of_python_3_6(cli, tmp_path):
    traces = [(0, 100, (("a.py", 1),)), (389047, 4000, (("a.py", 2),))]
    (tmp_path / "a").write_bytes(pickle.dumps(tracemalloc.Snapshot(traces, 1), 4))
    shown = cli("show", tmp_path / "a", "--format", "json").json
    assert [(row["key"], row["bytes"]) for row in shown["types"]] == [("numpy array data", 4000), ("memory block", 100)]


@pytest.mark.parametrize(
    ("folder", "file", "is_standard"),
    [
        (r"C:\Users\me\miniconda3\Lib", "copy.py", True),
        (r"C:\ProgramData\Anaconda3\lib", "copy.py", True),
        (r"d:\tools\envs\game\lib", r"json\decoder.py", True),
        (r"C:\hostedtoolcache\windows\Python\3.10.11\x64\lib", "copy.py", True),
        (r"C:\Program Files\WindowsApps\PythonSoftwareFoundation.Python.3.10_x64__qbz5n2kfra8p0\lib", "copy.py", True),
        (r"D:\game\lib", "queue.py", False),
        (r"D:\python-game\lib", "track.py", False),
    ],
)
def test_standard_library_of_windows_is_told_from_a_projects_lib_folder(tmp_path, folder, file, is_standard):
    inner, outer = (f"{folder}\\{file}", 5), (r"D:\game\app.py", 9)
    for number in range(3):
        traces = [(0, 1000, (inner, outer), 2)] * (100 + 100 * number)
        tracemalloc.Snapshot(traces, 2).dump(tmp_path / f"{number}.dump")
    (leak,) = snapdiff.diff(*sorted(tmp_path.iterdir())).findings
    assert leak.sites[0].endswith("app.py:9" if is_standard else f"{file}:5")


@slow
def test_random_damage_to_a_dump_is_refused_or_survived(tmp_path):
    traces = [(0, 100 + n, (("a.py", n), ("b.py", 1)), 2) for n in range(9)]
    whole, choose, read = pickle.dumps(tracemalloc.Snapshot(traces, 2)), random.Random(0), 0
    for number in range(300):
        damaged = bytearray(whole)
        damaged[choose.randrange(len(whole))] = choose.randrange(256)
        (tmp_path / str(number)).write_bytes(damaged)
        with contextlib.suppress(snapdiff.SnapdiffError):
            read += len(snapdiff.load(tmp_path / str(number))) > 0
    assert 10 < read < 200
