"""Leaks inside the standard library's own objects. Each gets its own remedy, and is quiet once that is followed."""

import pytest

import snapdiff
from tests.support.programs import linux_only, record, slow

pytestmark = slow

# Each has words of the advice, and a program that follows that advice unless LEAKS.
CASES = {
    "connection": ("writer.drain()", """
        import asyncio, os, socket
        loop, (near, far) = asyncio.new_event_loop(), socket.socketpair()
        reader, writer = loop.run_until_complete(asyncio.open_connection(sock=near))
        def step(n):
            writer.write(os.urandom(5000))
            if not LEAKS:
                loop.run_until_complete(writer.drain())
                far.recv(1 << 20)
        """),
    "exit stack": ("stack's close()", """
        import contextlib, io
        stack = contextlib.ExitStack()
        def step(n):
            stack.enter_context(io.BytesIO(bytearray(2000)))
            LEAKS or stack.close()
        """),
    "iterparse": ("root.clear()", """
        import xml.etree.ElementTree as ET
        class Feed:
            start = b"<rows>"
            def read(self, size):
                start, self.start = self.start, b""
                return start + b"<row id='1'><name>Ada</name></row>" * 5
        events = ET.iterparse(Feed(), ("start", "end"))
        root = next(events)[1]
        root = None if LEAKS else root
        def step(n):
            for _ in range(20):
                next(events)
            LEAKS or root.clear()
        """),
    "pickler": ("clear_memo()", """
        import os, pickle
        out = pickle.Pickler(open(os.devnull, "wb"))
        def step(n):
            out.dump({"frame": os.urandom(2000)})
            LEAKS or out.clear_memo()
        """),
    "unpickler": ("pickle.load()", """
        import io, os, pickle
        file = io.BytesIO(b"".join(pickle.dumps({"frame": os.urandom(2000)}) for _ in range(1000)))
        records = pickle.Unpickler(file)
        def step(n):
            records.load() if LEAKS else pickle.load(file)
        """),
    "shelf": ("sync()", """
        import os, shelve
        class Disk(dict):
            def __setitem__(self, key, value): pass
        shelf = shelve.Shelf(Disk(), writeback=True)
        def step(n):
            shelf[str(n)] = os.urandom(2000)
            LEAKS or shelf.sync()
        """),
    "tar": ("members.clear()", """
        import os, tarfile
        archive = tarfile.open(os.devnull, "w|")
        def step(n):
            for part in range(5):
                archive.addfile(tarfile.TarInfo(f"{n}.{part}"))
            LEAKS or archive.members.clear()
        """),
    "zip": ("start another", """
        import zipfile
        archive = zipfile.ZipFile("0.zip", "w")
        def step(n):
            global archive
            for part in range(5):
                archive.writestr(f"{n}.{part}", "")
            if not LEAKS:
                archive.close()
                archive = zipfile.ZipFile("1.zip", "w")
        """),
    "scheduler": ("cancel()", """
        import os, sched
        events = sched.scheduler()
        def step(n):
            event = events.enter(3600, 1, print, (os.urandom(2000),))
            LEAKS or events.cancel(event)
        """),
    "callbacks of a future": ("remove_done_callback()", """
        import asyncio, os
        closed = asyncio.new_event_loop().create_future()
        def step(n):
            closed.add_done_callback(callback := lambda _, data=os.urandom(2000): None)
            LEAKS or closed.remove_done_callback(callback)
        """),
    "selector": ("Selector.unregister()", """
        import os, selectors
        selector = selectors.SelectSelector()
        def step(n):
            selector.register(1000 + n, selectors.EVENT_READ, os.urandom(2000))
            LEAKS or selector.unregister(1000 + n)
        """),
    "work for a pool": ("guard each submission", """
        import atexit, multiprocessing.pool, os, threading
        pool, never = multiprocessing.pool.ThreadPool(1), threading.Event()
        LEAKS and pool.imap(len, iter(never.wait, 0))  # it holds up the tasks after it
        atexit.register(os._exit, 0)
        def step(n):
            result = pool.apply_async(len, (os.urandom(2000),))
            LEAKS or result.wait()
        """),
    "imap": ("Pool.imap() lets", """
        import atexit, multiprocessing.pool, os, queue, time
        pool, sizes = multiprocessing.pool.ThreadPool(1), queue.SimpleQueue()
        frames = pool.imap(os.urandom, iter(sizes.get, None))
        atexit.register(sizes.put, None)
        def step(n):
            for _ in range(1 + LEAKS):
                sizes.put(2000)
            next(frames)
            while frames._index < (1 + LEAKS) * (n + 1):
                time.sleep(0.001)
        """),
    "futures": ("Remove each from futures", """
        import concurrent.futures, os
        futures = [concurrent.futures.Future() for _ in range(1000)]
        def step(n):
            (futures[n] if LEAKS else futures.pop()).set_result(os.urandom(2000))
        """),
    "map of an executor": ("Executor.map() submits", """
        import concurrent.futures, os, threading
        allowed, done = threading.Semaphore(0), threading.Semaphore(0)
        def fetch(n):
            allowed.acquire()
            done.release()
            return os.urandom(20_000)
        pages = concurrent.futures.ThreadPoolExecutor(1).map(fetch, range(1000))
        def step(n):
            allowed.release()
            done.acquire()
            LEAKS or next(pages)
        threading._register_atexit(allowed.release, 1000)
        """),
    "gather": ("asyncio.gather() keeps", """
        import asyncio, os
        loop, turns = asyncio.new_event_loop(), asyncio.Semaphore(0)
        async def fetch():
            await turns.acquire()
            return os.urandom(20_000)
        async def main():
            for _ in range(1 if LEAKS else 100):
                await asyncio.gather(*(fetch() for _ in range(1000 if LEAKS else 10)))
        task = loop.create_task(main())
        def step(n):
            turns.release()
            loop.run_until_complete(asyncio.sleep(0.001))
        """),
}  # fmt: skip


def findings_of(folder, name, leaks):
    return snapdiff.diff(*record(folder, f"\n        LEAKS = {leaks}{CASES[name][1]}")).findings


@pytest.mark.parametrize("name", CASES)
def test_leak_is_one_finding_with_its_own_remedy(tmp_path, name):
    (leak,) = findings_of(tmp_path, name, True)
    assert CASES[name][0] in leak.advice and leak.library is None
    assert "keeps them for you" not in leak.advice


@pytest.mark.parametrize("name", CASES)
def test_same_program_with_that_remedy_is_quiet(tmp_path, name):
    assert findings_of(tmp_path, name, False) == []


QUEUE = """
import multiprocessing, os
actions = multiprocessing.Queue({})
actions.cancel_join_thread()
def step(n):
    actions.put(os.urandom(5000))
"""


@linux_only
def test_queue_between_processes_without_a_limit_has_one_holder(tmp_path):
    (leak,) = snapdiff.diff(*record(tmp_path, QUEUE.format(""))).findings
    assert (leak.holder, leak.other_holders, leak.bound_bytes) == ("__main__.actions._buffer[*]", [], None)


@linux_only
def test_queue_between_processes_with_a_limit_is_bounded(tmp_path):
    report = snapdiff.diff(*record(tmp_path, QUEUE.format(10_000)))
    assert report.verdict == "no-leak" and report.bounded[0].bound_bytes == pytest.approx(50e6, rel=0.05)


@pytest.mark.parametrize(("result_bytes", "verdict"), [(20_000, "leak"), (0, "no-leak")])
def test_jobs_that_move_to_another_list_are_a_leak_only_if_they_gain_much_on_the_way(tmp_path, result_bytes, verdict):
    source = f"""
    import os
    class Job:
        def __init__(self):
            self.request, self.result = os.urandom(500), None
    waiting, done = [Job() for _ in range(1000)], []
    def step(n):
        done.append(job := waiting.pop())
        job.result = os.urandom({result_bytes})
    """
    assert snapdiff.diff(*record(tmp_path, source)).verdict == verdict
