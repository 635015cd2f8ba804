"""Go on with a deletion for a moment, or close it."""

import time

from slapline.services.removal import deletions, erasure
from slapline.services.work.leases import Lease, Postponed
from slapline.store.database import transaction
from slapline.store.tables.deletions import Deletion

_TURN_SECONDS = 2
_LONGEST_WAIT = 60


def run(lease: Lease) -> None:
    with transaction() as session:
        deletion = session.get_one(Deletion, lease.job.payload["deletion"])
    turn_ends = time.monotonic() + _TURN_SECONDS
    if erasure.step(lease, deletion):
        while time.monotonic() < turn_ends and erasure.step(lease, deletion):
            lease.check()
        with lease.finish() as session:
            deletions.queue_step(session, session.get_one(Deletion, deletion.id))
        return
    with lease.finish() as session:
        if obstacle := erasure.obstacle(session, deletion, lease.job):
            raise Postponed(obstacle, min(lease.job.attempts, _LONGEST_WAIT))
        erasure.close(session, deletion.id)
