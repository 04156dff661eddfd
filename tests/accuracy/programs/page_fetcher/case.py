"""Fetches pages on a thread pool and adds up their sizes."""

import itertools
from concurrent.futures import ThreadPoolExecutor, as_completed

STEPS = 25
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
    for future in as_completed(batch):
        received += len(future.result())
