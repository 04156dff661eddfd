"""`snapdiff run` around real gunicorn, on a socket in the test's own folder."""

import contextlib
import json
import socket
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.support.programs import (
    HANG_S,
    SNAPDIFF,
    line_of,
    linux_only,
    require,
    slow,
    started,
    wait_until,
    write_program,
)

APP = '''
import ctypes, glob, os, snapdiff, time
sleep_with_gil = ctypes.PyDLL(None).usleep
sessions, role = [], []
class Ballast: pass
def outlast_the_timeout(_):
    """One walk of the leaking worker is long by the clock, and holds the GIL as that of a large heap would."""
    if role == [True] and not os.path.exists("outlasted"):
        ends_at = time.monotonic() + 13
        while time.monotonic() < ends_at:
            sleep_with_gil(2000)
        open("outlasted", "w").close()
    return 0
snapdiff.register(Ballast, size=outlast_the_timeout)
ballast = Ballast()
class Session:
    def __init__(self):
        self.cart = bytearray(4000)  # site
def is_the_one():
    if not role:
        try:
            os.symlink(str(os.getpid()), "leaking")
        except FileExistsError:
            pass
        role.append(os.readlink("leaking") == str(os.getpid()))
    return role[0]
def app(environ, start_response):
    Session()
    # It keeps as many for each snapshot, however few requests it has served.
    if is_the_one():
        wanted = 100 * (1 + len(glob.glob(f"out/process-{os.getpid()}/*.snapdiff")))
        while len(sessions) < wanted:
            sessions.append(Session())
    time.sleep(0.01)
    start_response("200 OK", [])
    return [b"ok"]
'''


def get(path):
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(path)
        connection.sendall(b"GET / HTTP/1.0\r\n\r\n")
        return connection.makefile("rb").read().endswith(b"ok")


def is_answering(path):
    with contextlib.suppress(FileNotFoundError, ConnectionRefusedError):  # it does not listen yet
        return get(path)
    return False


@slow
@linux_only
@pytest.mark.parametrize(
    "options", [("--max-requests", "100000"), ("--threads", "2"), ("-k", "gevent")], ids=["sync", "threads", "gevent"]
)
def test_leak_in_one_worker_is_named_and_no_worker_times_out(tmp_path, monkeypatch, options):
    require("gunicorn", "gevent")
    monkeypatch.chdir(tmp_path)
    write_program(tmp_path, APP)
    server = (sys.executable, "-m", "gunicorn", "--preload", "-w", "2", "--timeout", "10", "-b", "unix:web", *options)
    run = (*SNAPDIFF, "run", "--every", "2s", "--out", "out", "--format", "json", "--")
    with (
        started(tmp_path, *run, *server, "app:app", env={"HOME": str(tmp_path)}) as running,
        ThreadPoolExecutor(6) as clients,
    ):
        wait_until(lambda: is_answering("web"))
        leaking = int(str((tmp_path / "leaking").readlink()))

        def serve_until(pattern, count):
            def is_done():
                assert all(clients.map(get, ["web"] * 30)) and psutil.pid_exists(leaking)
                return len(list(tmp_path.glob(pattern))) >= count

            wait_until(is_done)

        serve_until("outlasted", 1)
        serve_until("out/process-*/2.snapdiff", 2)
        retired = next(int(pid) for path in tmp_path.glob("out/process-*") if int(pid := path.name[8:]) != leaking)
        psutil.Process(retired).terminate()  # its successor gets a series too
        wait_until(lambda: not psutil.pid_exists(retired))
        serve_until("out/process-*/1.snapdiff", 3)  # by then the timeline has readings of it too
        running.terminate()
        out, err = running.communicate(timeout=HANG_S)

    report = json.loads(out)
    (leak,) = report["findings"]
    assert (leak["holder"], leak["processes"]) == ("app.sessions[*]", [leaking])
    assert leak["sites"][0].endswith(line_of(APP, "# site"))
    assert "TIMEOUT" not in err and err.count("Booting worker") == 3
    assert (running.returncode, len(report["processes"]), report["ending"]) == (0, 4, None)
