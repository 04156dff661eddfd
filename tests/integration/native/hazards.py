"""Programs that put the C library under strain. Each must end normally. Standard library only.

python hazards.py NAME
"""

import contextlib
import ctypes
import os
import signal
import sys
import threading
import tracemalloc

import snapdiff
from snapdiff.inprocess.sites import sampler, tracing
from snapdiff.inprocess.system.threads import program_frames

MODES = (sampler.LIGHT, sampler.DENSE, sampler.EXACT, None)
libc = ctypes.CDLL(None)  # its calls release the GIL
libc.malloc.restype = libc.PyMem_RawMalloc.restype = ctypes.c_void_p


def work(count=300):
    rows = [{"n": str(n), "pair": (n, [n * 0.5]), "data": bytes(n * 7)} for n in range(count)]
    assert sum(row["pair"][1][0] for row in rows) == count * (count - 1) / 4
    assert tuple(str(n) for n in range(40))[-1] == "39"
    libc.free(ctypes.c_void_p(libc.malloc(100)))
    libc.PyMem_RawFree(ctypes.c_void_p(libc.PyMem_RawMalloc(700)))


def capture_both_ways():
    for fork in (True, False):
        snapdiff.capture("0.snapdiff", fork=fork)


@contextlib.contextmanager
def busy_threads():
    def loop():
        while not done.wait(0.001):
            work(30)

    done, threads = threading.Event(), [threading.Thread(target=loop) for _ in range(3)]
    for thread in threads:
        thread.start()
    yield
    done.set()
    for thread in threads:
        thread.join()


def threads():
    with busy_threads():
        for mode in MODES * 20:
            tracing.set_mode(mode)
            work()
        tracing.set_mode(sampler.EXACT)
        capture_both_ways()


def fork():
    tracing.set_mode(sampler.EXACT)
    with busy_threads():
        for number in range(20):
            if not (pid := os.fork()):
                work()
                if not number:
                    capture_both_ways()
                os._exit(7)
            assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 7


def subinterpreters():
    interpreters = __import__("_interpreters" if sys.version_info >= (3, 13) else "_xxsubinterpreters")
    tracing.set_mode(sampler.EXACT)
    other = interpreters.create()
    script = "kept = [{'n': (str(n), [n * 0.5], bytes(n % 900))} for n in range(20_000)]"

    def run_until_done():
        # Before 3.12 it shares the GIL, and lets go of it only between two scripts.
        for _ in range(1000 if sys.version_info >= (3, 12) else 3):
            interpreters.run_string(other, script)
            if done.is_set():
                break
        done.wait()

    done, thread = threading.Event(), threading.Thread(target=run_until_done)
    thread.start()
    work(3000)
    capture_both_ways()
    assert {thread.ident, threading.get_ident()} == program_frames().keys()
    done.set()
    thread.join()
    interpreters.destroy(other)


def signals():
    class Interrupted(Exception):
        pass

    def interrupt(*_):
        work(5)
        if armed:
            raise armed.pop()

    tracing.set_mode(sampler.EXACT)
    signal.signal(signal.SIGALRM, interrupt)
    marker, armed = [], []
    references = sys.getrefcount(marker)
    for delay_s in (0.001, 0.005, 0.02, 0.05):
        with contextlib.suppress(Interrupted):
            signal.setitimer(signal.ITIMER_REAL, delay_s, 0.01)
            while True:
                armed[:] = [Interrupted]  # again, since a weak reference's callback may have swallowed it
                snapdiff.capture("0.snapdiff", fork=False)
    capture_both_ways()
    signal.setitimer(signal.ITIMER_REAL, 0)
    assert sys.getrefcount(marker) == references  # an abandoned walk has let go


def exit_():
    class Late:
        def __del__(self, work=work):
            work(3)

    def loop():
        while True:
            libc.free(ctypes.c_void_p(libc.malloc(1000)))

    ctypes.CDLL("libgcc_s.so.1")  # which ending the threads needs
    tracing.set_mode(sampler.EXACT)
    sys.late = Late()
    for _ in range(3):
        threading.Thread(target=loop, daemon=True).start()
    capture_both_ways()


def failing_allocation():
    tracing.set_mode(sampler.EXACT)
    data, items = bytearray(b"kept" * 1000), list(range(1000))
    for attempt in (lambda: bytes(1 << 60), lambda: data.__imul__(1 << 48), lambda: items.__imul__(1 << 46)):
        with contextlib.suppress(MemoryError):
            attempt()
            raise AssertionError("it did not fail")
    assert libc.malloc(ctypes.c_size_t(1 << 60)) is None
    capture_both_ways()
    assert data == b"kept" * 1000 and items == list(range(1000))


def other_profiler():
    steps = {"t": tracemalloc.start, "T": tracemalloc.stop, "s": snapdiff.start, "S": snapdiff.stop}
    for order in ("tsST", "tsTS", "stTS", "stST", "stSsTS", "tsTtsTS"):
        for letter in order:
            steps[letter]()
            work()
            assert (tracemalloc.get_object_traceback(bytes(99)) is not None) == tracemalloc.is_tracing()
            if letter == "T":
                snapdiff.capture("0.snapdiff", fork=False)


def deep_nesting():
    """Freeing these must not recurse, whether or not the free lists are bypassed."""

    def build_and_free():
        for wrap in (lambda inner: [inner], lambda inner: ((), [], inner), lambda inner: {0: inner}):
            chain = None
            for _ in range(200_000):
                chain = wrap(chain)
            tracing.set_mode(mode)

    threading.stack_size(4 << 20)
    for mode in (*MODES, sampler.LIGHT._replace(first_deaths=0, ns_per_pass=0, resting_turns=1000)):  # noqa: B007
        thread = threading.Thread(target=build_and_free)
        thread.start()
        thread.join()


HAZARDS = (threads, fork, subinterpreters, signals, exit_, failing_allocation, other_profiler, deep_nesting)

if __name__ == "__main__":
    threading.excepthook = lambda _: os._exit(1)
    globals()[sys.argv[1]]()
    print("unharmed")
