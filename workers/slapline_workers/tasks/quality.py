"""Score the stored crops of a chunk of slaps with NFIQ 2."""

from sqlalchemy import update
from sqlalchemy.orm import Session

from slapline.formats.images import decode_image
from slapline.formats.quality import nfiq2
from slapline.results import Reason
from slapline.services import backlog, outcomes, slaps
from slapline.services.leases import Lease
from slapline.slaps import STANDARD_PPI
from slapline.store.database import transaction
from slapline.store.tables.jobs import Job
from slapline.store.tables.slaps import StoredFinger, StoredSlap
from slapline_workers.watchdog import watched


def run(lease: Lease) -> None:
    with transaction() as session:
        rows = backlog.owed(session, lease.job)
    if lease.job.strikes > 0 and len(rows) > 1:
        with lease.finish() as session:
            backlog.split(session, lease.job, backlog.owed(session, lease.job))
        return
    scores = [
        {"slap_id": row.id, "position": position, "quality": _score(png)}
        for row in rows
        for position, png in slaps.crops(row).items()
    ]
    with lease.finish() as session:
        owed = {row.id for row in backlog.owed(session, lease.job)}
        session.execute(update(StoredFinger), [score for score in scores if score["slap_id"] in owed])
        session.execute(update(StoredSlap).where(StoredSlap.job_id == lease.job.id).values(job_id=None))


def give_up(session: Session, job: Job, reason: Reason) -> None:
    """The slaps keep their results, without scores."""
    outcomes.abandon(session, [row.id for row in backlog.owed(session, job)], reason)


def _score(png: bytes) -> int | None:
    with watched():
        pixels, ppi = decode_image(png)
        return nfiq2(pixels, ppi or STANDARD_PPI)
