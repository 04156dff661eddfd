"""Why a program ended, judged from synthetic timelines."""

import pytest

import snapdiff
from tests.support.logs import write_timeline


@pytest.mark.parametrize(
    ("megabytes", "events", "verdict", "cause"),
    [
        (range(100, 1000, 9), ("oom-kill", "exited -9"), "leak", "leak"),
        ([200] * 97 + [400, 700, 950], ("exited -9",), "suspect", "spike"),
        ([200] * 100, ("oom-kill", "exited 137"), "no-leak", "spike"),
        ([100, 500] + [960] * 98, ("oom-kill", "exited -9"), "no-leak", "container-limit"),
        ([200 + n / 10 for n in range(100)], ("memory-error", "exited 1"), "leak", "spike"),
        ([200] * 100, ("gpu-out-of-memory", "exited 1"), "no-leak", "gpu-memory"),
        ([200] * 100, ("exited -9",), "no-leak", "unknown"),
        (range(100, 400, 3), ("exited -11",), "leak", "unknown"),
        ([200] * 100, ("gpu-out-of-memory", "exited 0"), "no-leak", None),
        (range(100, 1000, 9), ("exited -2",), "leak", None),
    ],
)
def test_likeliest_cause_of_death(tmp_path, megabytes, events, verdict, cause):
    write_timeline(tmp_path, megabytes, *events)
    report = snapdiff.diff(tmp_path)
    assert (report.verdict, report.ending and report.ending.cause) == (verdict, cause)


@pytest.mark.parametrize(("status", "cause"), [("0xC0000005", "unknown"), ("0xC0000017", "spike")])
def test_crash_on_windows_is_given_by_the_code_that_can_be_looked_up(tmp_path, status, cause):
    write_timeline(tmp_path, [200] * 100, f"exited {int(status, 16)}")
    ending = snapdiff.diff(tmp_path).ending
    assert ending.cause == cause and ending.explanation.startswith(f"The program ended with status {status}.")
