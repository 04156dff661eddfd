"""Runs import jobs and hands back the log of each."""

import io
import itertools
import logging

STEPS = 100
QUEUES = 150
job_ids = itertools.count()


def run_job(job_id):
    transcript = io.StringIO()
    log = logging.getLogger(f"importer.queue{job_id % QUEUES}")
    log.handlers.clear()
    log.addHandler(logging.StreamHandler(transcript))
    for row in range(5):
        log.info("job %05d imported row %d: %s", job_id, row, "field," * 60)
    return transcript.getvalue()


def setup():
    log = logging.getLogger("importer")
    log.setLevel(logging.INFO)
    log.propagate = False


def step():
    run_job(next(job_ids))
