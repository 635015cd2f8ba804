"""Why a job waits, for lists of things that each have a job."""

from flask import g

from slapline.services.work import fleet, jobs
from slapline.store.tables.jobs import Job
from slapline_web.context import db


def why_waiting(job: Job | None) -> str | None:
    """The workers are looked up once a request."""
    if job is None:
        return None
    if "workers" not in g:
        g.workers = fleet.live_workers(db())
    return jobs.why_waiting(db(), job, g.workers)
