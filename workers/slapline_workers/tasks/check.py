"""Run the sequence check on a chunk of a batch's tenprints. One that is given up keeps its slaps' results."""

from sqlalchemy.orm import Session

from slapline.results import Reason
from slapline.services.ingest import backlog
from slapline.services.results import checks, outcomes, tenprints
from slapline.services.work.leases import Lease
from slapline.store.database import transaction
from slapline.store.tables.jobs import Job
from slapline_workers.watchdog import watched


def run(lease: Lease) -> None:
    rows = backlog.take(lease)
    if not rows:
        return
    with transaction() as session:
        due = tenprints.load(session, {row.impression.tenprint_id for row in rows})
    done = [checks.run(tenprint, {}, checks.fetch(tenprint, (), {}), watched) for tenprint in due]
    with lease.finish() as session:
        checks.finish_job(session, lease.job, done)


def give_up(session: Session, job: Job, reason: Reason) -> None:
    outcomes.abandon(session, [row.id for row in backlog.slaps_of(session, job)], reason)
