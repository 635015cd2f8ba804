"""What the two tasks that score models share."""

import time

from slapline.models.detector import Detector
from slapline.models.loading import load_detector
from slapline.services.learning import evaluations
from slapline.services.work import serving
from slapline.services.work.leases import Lease
from slapline.store.tables.runs import NFSEG, Evaluation

_REPORT_SECONDS = 2


def detector_named(lease: Lease, name: str) -> Detector:
    return load_detector(name) if name == NFSEG else serving.detector(name, lease.runtime)


class ProgressReporter:
    """Stores an evaluation's progress every few seconds. Each call raises if the job was cancelled or has moved on."""

    def __init__(self, lease: Lease, evaluation: Evaluation, passes: int = 1, passes_done: int = 0) -> None:
        self._lease = lease
        self._evaluation_id = evaluation.id
        self._passes = passes
        self._passes_done = passes_done
        self._reported = time.monotonic()

    def __call__(self, share_of_pass: float) -> None:
        self._lease.check()
        if time.monotonic() - self._reported > _REPORT_SECONDS:
            done = (self._passes_done + share_of_pass) / self._passes
            with self._lease.transaction() as session:
                evaluations.record_progress(session, self._evaluation_id, done)
            self._reported = time.monotonic()
