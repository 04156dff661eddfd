"""Fails a unit test that starts a process. Such a test belongs in `tests/integration`."""

import sys

import pytest

PROCESS_EVENTS = {
    "os.exec",
    "os.fork",
    "os.forkpty",
    "os.posix_spawn",
    "os.spawn",
    "os.system",
    "subprocess.Popen",
    "_winapi.CreateProcess",
}


class ProcessGuard:
    """An audit hook. A hook cannot be removed, so this one acts only while `attempts` is a list."""

    attempts = None

    def __call__(self, event, arguments):
        if event in PROCESS_EVENTS and self.attempts is not None:
            self.refuse(event, *arguments[:2])

    def refuse(self, *what):
        self.attempts.append(what)
        pytest.fail(f"a unit test may start no process: {what}")


@pytest.fixture(scope="session")
def process_guard():
    sys.addaudithook((guard := ProcessGuard()).__call__)
    return guard


@pytest.fixture(autouse=True)
def process_attempts(process_guard, monkeypatch):
    """The attempts are checked again at the end, since a thread or a broad `except` may swallow the failure."""
    # On POSIX, the spawn and forkserver methods of multiprocessing raise no audit event.
    monkeypatch.setattr("multiprocessing.util.spawnv_passfds", lambda *_: process_guard.refuse("multiprocessing"))
    process_guard.attempts = attempts = []
    yield attempts
    process_guard.attempts = None
    assert not attempts, "a unit test may start no process"


@pytest.fixture(scope="session")
def tensorboard():
    """Import it before the guard is on. It imports torch, whose CUDA bindings run ldconfig."""
    import tensorboardX  # noqa: F401
