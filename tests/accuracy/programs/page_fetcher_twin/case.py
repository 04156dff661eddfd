"""Fetches pages on a thread pool, ahead of the reader that adds up their sizes."""

import itertools
from concurrent.futures import ThreadPoolExecutor, wait

STEPS = 25
READ_AHEAD = 160
page_numbers = itertools.count()
in_flight = {}
pool = None
received = 0


def fetch(page):
    return f"<li>item on page {page:06}</li>".encode() * 300


def setup():
    global pool
    pool = ThreadPoolExecutor(max_workers=2)


def step():
    global received
    batch = {pool.submit(fetch, page): page for page in itertools.islice(page_numbers, 4)}
    in_flight.update(batch)
    wait(batch)
    while len(in_flight) > READ_AHEAD:
        oldest = next(iter(in_flight))
        del in_flight[oldest]
        received += len(oldest.result())
