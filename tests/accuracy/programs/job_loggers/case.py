"""Runs import jobs and hands back the log of each."""

import io
import itertools
import logging

STEPS = 100
job_ids = itertools.count()


def run_job(job_id):
    transcript = io.StringIO()
    log = logging.getLogger(f"importer.job{job_id}")
    log.addHandler(logging.StreamHandler(transcript))
    for row in range(5):
        log.info("job %d imported row %d: %s", job_id, row, "field," * 60)
    return transcript.getvalue()


def setup():
    log = logging.getLogger("importer")
    log.setLevel(logging.INFO)
    log.propagate = False


def step():
    run_job(next(job_ids))
