"""Programs that do as many steps as they can in a given time, and leak a little. `overhead.py` runs them.

python benchmarks/workloads.py WORK SECONDS RESULT [RECORDER]
"""

import io
import json
import sys
import threading
import time
from array import array
from collections import Counter
from pathlib import Path

audit = []


def leak():
    audit.append(bytes(200))


class Event:
    def __init__(self, number):
        self.name, self.fields = f"event {number}", {"number": number, "pair": (number, [number])}


def allocating():
    """Makes and drops objects and does nothing else, beside a heap of half a million."""
    world = [Event(number) for number in range(80_000)]

    def step(number):
        batch = [Event(number) for number in range(500)]
        world[number % len(world)] = max(batch, key=lambda event: event.name)

    return step


def training():
    """Stable-Baselines3's DQN on CartPole."""
    import torch
    from stable_baselines3 import DQN
    from stable_baselines3.common.logger import Logger

    torch.set_num_threads(1)
    model = DQN("MlpPolicy", "CartPole-v1", buffer_size=5000, seed=0, device="cpu")
    model.set_logger(Logger(None, []))  # or each call would leave a folder behind
    return lambda _: model.learn(40, reset_num_timesteps=False)


def service():
    """A Flask application, called through WSGI, that reads SQLite and renders a template."""
    import sqlite3

    import flask

    app, database = flask.Flask(__name__), sqlite3.connect(":memory:")
    database.execute("create table orders (id integer primary key, item text, price real)")
    database.executemany("insert into orders values (?, ?, ?)", ((n, f"item {n}", n / 7) for n in range(10_000)))
    page = app.jinja_env.from_string(
        "{% for id, item, price in rows %}<li>{{ item }}: {{ price|round(2) }}{% endfor %}"
    )

    @app.post("/orders")
    def orders():
        rows = database.execute("select * from orders where id >= ? limit 20", (flask.request.json["from"],)).fetchall()
        return {"html": page.render(rows=rows), "count": len(rows)}

    def step(number):
        body = json.dumps({"from": number % 9000}).encode()
        request = {"REQUEST_METHOD": "POST", "PATH_INFO": "/orders", "SERVER_NAME": "shop", "SERVER_PORT": "80"}
        request |= {"CONTENT_TYPE": "application/json", "CONTENT_LENGTH": str(len(body))}
        request |= {"wsgi.input": io.BytesIO(body), "wsgi.url_scheme": "http"}
        assert b"item" in b"".join(app(request, lambda *_: None))

    return step


WORKS = {"allocating": (allocating, 1), "threads": (allocating, 4), "training": (training, 1), "service": (service, 1)}


def start_recorder(name, folder):
    if name == "start":
        import snapdiff

        snapdiff.start()
    elif name == "tracemalloc":
        import tracemalloc

        tracemalloc.start(25)
    elif name.startswith("memray"):
        import memray

        options = {"file_format": memray.FileFormat.AGGREGATED_ALLOCATIONS}
        tracker = memray.Tracker(folder / f"{name}.bin", trace_python_allocators=name == "memray-objects", **options)
        return tracker.__enter__()
    return None


def main(work, seconds, result, recorder=""):
    make, thread_count = WORKS[work]
    step, counts = make(), []
    _recording = start_recorder(recorder, Path(result).parent)
    end = time.monotonic() + float(seconds)

    def loop():
        steps, leaks_at = 0, time.monotonic()
        first = int(leaks_at)
        by_second = array("q", [0]) * (int(end) + 1 - first)  # whole from the start, or it would be a second leak
        while (now := time.monotonic()) < end:
            step(steps)
            steps += 1
            by_second[int(now) - first] += 1
            while leaks_at < now:
                leak()
                leaks_at += 0.01
        counts.append(Counter(dict(enumerate(by_second, first))))

    threads = [threading.Thread(target=loop) for _ in range(thread_count - 1)]
    for thread in threads:
        thread.start()
    loop()
    for thread in threads:
        thread.join()
    Path(result).write_text(json.dumps(sum(counts, Counter())))


if __name__ == "__main__":
    main(*sys.argv[1:])
