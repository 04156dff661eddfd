"""The status line, on a real pseudo-terminal whose screen is emulated."""

import contextlib
import os
import sys

from tests.support.programs import SNAPDIFF, linux_only, require, slow, started, write_program

PROGRAM = """
import os, time
kept, number = [], 0
while not os.path.exists("stop"):
    kept.append(bytearray(20_000))
    print("line", end=" ", flush=True)
    time.sleep(0.02)
    print(number := number + 1, flush=True)
print("done")
"""


@slow
@linux_only
def test_first_finding_shows_below_the_programs_output_and_leaves_no_trace(tmp_path):
    require("pyte")
    import fcntl
    import termios

    import pyte

    write_program(tmp_path, PROGRAM)
    screen = pyte.HistoryScreen(100, 10, history=10**6)
    stream, (terminal, own_end) = pyte.ByteStream(screen), os.openpty()
    termios.tcsetwinsize(own_end, (10, 100))
    command = (*SNAPDIFF, "run", "--out", "out", "--", sys.executable, "app.py")
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), own_end)
    take_terminal = lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0)  # noqa: E731
    with started(tmp_path, *command, env={"TERM": "xterm"}, preexec_fn=take_terminal, **streams):
        os.close(own_end)
        while "LEAK __main__.kept[*]" not in screen.display[-1]:
            stream.feed(os.read(terminal, 4096))
        assert screen.display[-1].startswith("snapdiff")
        (tmp_path / "stop").touch()
        with contextlib.suppress(OSError):  # the terminal has closed
            while data := os.read(terminal, 4096):
                stream.feed(data)
    os.close(terminal)
    scrolled = ["".join(row[column].data for column in range(100)) for row in screen.history.top]
    lines = [line.rstrip() for line in (*scrolled, *screen.display)]
    count = lines.index("done")
    assert lines[:count] == [f"line {number + 1}" for number in range(count)]
    assert not [line for line in lines if line.startswith("snapdiff ")] and screen.margins in (None, (0, 9))
