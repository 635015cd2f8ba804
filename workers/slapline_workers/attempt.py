"""One attempt at one job, and what follows from each way in which it can end."""

import importlib
import logging
import time
from types import ModuleType

from sqlalchemy.exc import DBAPIError

from slapline import logs
from slapline.results import InputError, Reason
from slapline.services.work.leases import MAX_FAILURES, Lease, LeaseLost, Postponed
from slapline.store.database import is_outage
from slapline.store.objects import StoreDown
from slapline_workers import tasks

_RETRY_SECONDS = 1.0

log = logging.getLogger(__name__)


def attempt(lease: Lease) -> None:
    """Run a claimed job's task, and finish the job or queue it again. It never raises."""
    job, started = lease.job, time.monotonic()
    with logs.about(job=job.id, kind=job.kind, agency=job.agency_id, batch=job.batch_id, attempt=job.attempts):
        try:
            _run(importlib.import_module(f"{tasks.__name__}.{job.kind}"), lease)
            log.info("job finished", extra={"slaps": job.size, "seconds": round(time.monotonic() - started, 3)})
        except LeaseLost:
            _requeue(lease, "Its lease was lost.", 0)
        except Postponed as postponed:
            _requeue(lease, str(postponed), postponed.seconds)
        except Exception as error:
            if why := outage(error):
                lease.disconnected |= isinstance(error, DBAPIError)
                _requeue(lease, why, _RETRY_SECONDS)
            else:
                log.exception("job raised")
                _requeue(lease, f"It raised {type(error).__name__}.", _RETRY_SECONDS, failed=True)


def outage(error: Exception) -> str | None:
    """A sentence for people if the error is an outage of the database or the store, and otherwise None."""
    if isinstance(error, StoreDown):
        return str(error)
    if isinstance(error, DBAPIError) and is_outage(error):
        return f"The database could not be used ({type(error.orig).__name__})."
    return None


def _run(task: ModuleType, lease: Lease) -> None:
    if lease.job.failures >= MAX_FAILURES:
        message = f"It was set aside after {MAX_FAILURES} tries. {lease.job.error}"
        _give_up(task, lease, Reason("set_aside", message))
        return
    try:
        task.run(lease)
    except InputError as error:
        _give_up(task, lease, error.reason)
    if not lease.finished:
        with lease.finish():
            pass


def _give_up(task: ModuleType, lease: Lease, reason: Reason) -> None:
    with lease.finish(reason.message) as session:
        if hasattr(task, "give_up"):
            task.give_up(session, lease.job, reason)
    log.warning("job failed", extra={"cause": reason.code})


def _requeue(lease: Lease, why: str, seconds: float, *, failed: bool = False) -> None:
    """Queue the job again. This waits for Postgres, since a lease that is left to lapse counts as a failure."""
    log.warning("job requeued", extra={"why": why})
    while True:
        try:
            lease.requeue(why, seconds, failed=failed)
            break
        except DBAPIError:
            lease.disconnected = True
            if lease.stopping.wait(_RETRY_SECONDS):
                return
    # The next job is likely to meet the same trouble, so do not race through the queue.
    lease.stopping.wait(min(seconds, _RETRY_SECONDS) / 2)
