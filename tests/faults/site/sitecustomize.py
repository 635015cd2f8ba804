"""Halts a real process at an exact step of its work, so that a fault can be injected there.

Python imports this file into each process that has its folder on PYTHONPATH. A file AGENCY.WORK.STEP in $TRAPS is a
trap. The first process to reach that step of that agency's work renames it to AGENCY.WORK.STEP.PID.JOB, and sends
itself SIGSTOP. WORK is a kind of job, "check", "web" or "collector". The platform's own work has the agency 0.
"""

import os
import re
import signal
import sys
import threading
from contextlib import contextmanager, suppress
from functools import wraps
from pathlib import Path

_one_at_a_time = threading.Lock()


def reach(agency, work, step, job=0):
    trap = Path(os.environ["TRAPS"], f"{agency}.{work}.{step}")
    with _one_at_a_time, suppress(FileNotFoundError):
        trap.rename(f"{trap}.{os.getpid()}.{job}")
        signal.pthread_kill(threading.get_ident(), signal.SIGSTOP)


def surround(owner, name, report, before, after=None):
    """Makes a function call `report` with the step `before` and its first argument, and likewise when it returns."""
    function = getattr(owner, name)

    @wraps(function)
    def surrounded(first, *arguments, **options):
        report(before, first)
        result = function(first, *arguments, **options)
        if after:
            report(after, first)
        return result

    setattr(owner, name, surrounded)


def trap_objects(work, is_at_work=lambda: True):
    """For work that no job names. An object's key tells the agency."""
    from slapline.store import objects

    def report(step, keys):
        for agency in set(re.findall(r"agencies/(\d+)/", str(keys))):
            if is_at_work():
                reach(agency, work, step)

    surround(objects, "put", report, "writing", "written")
    surround(objects, "delete", report, "deleting", "deleted")


def trap_jobs():
    from slapline.services.results import checks
    from slapline.services.transfers import buckets
    from slapline.services.webhooks import sending
    from slapline.services.work import leases
    from slapline.store import objects

    claim, job = leases.claim, None

    def report(step, _=None, work=None):
        if job:
            reach(job.agency_id or 0, work or job.kind, step, job.id)

    def report_check(step, _):
        report(step, work="check")

    def trapped_claim(*arguments):
        nonlocal job
        job = claim(*arguments)
        report("claimed")
        return job

    def trapped_transaction(transaction):
        @contextmanager
        def trapped(*arguments):
            with transaction(*arguments) as session:
                yield session
                report("committing")
            report("committed")

        return trapped

    leases.claim = trapped_claim
    leases.Lease.transaction = trapped_transaction(leases.Lease.transaction)
    leases.Lease.finish = trapped_transaction(leases.Lease.finish)
    surround(objects, "chunks", report, "reading")
    surround(objects, "put", report, "writing", "written")
    surround(buckets.OpenBucket, "read", report, "reading")
    surround(sending, "send", report, "sending", "sent")
    surround(checks, "run", report_check, "matching", "matched")
    surround(checks, "save", report_check, "saving", "saved")
    # A deletion does the collector's work itself, unless a scheduler gets there first.
    trap_objects("collector", lambda: job and job.kind == "erase")


match sys.orig_argv[2:]:
    case ["-m", "slapline", "web", *_]:
        trap_objects("web")
    case ["-m", "slapline", "scheduler"]:
        trap_objects("collector")
    case ["-m", "slapline", "worker", *_]:
        trap_jobs()
