"""A segment worker's model. If it does not load or run, the slaps are not at fault, so their job waits."""

import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager

import cv2
import numpy as np

from slapline.formats.images import load_compiled_decoder
from slapline.models.detector import Detector
from slapline.models.runtime import Runtime
from slapline.models.sharing import SharedDetector
from slapline.services.work import fleet, serving
from slapline.services.work.leases import Lease, LeaseLost, Postponed
from slapline.slaps import STANDARD_PPI, Slap
from slapline.store.database import transaction
from slapline.store.tables.jobs import Queue, Worker
from slapline_workers.attempt import outage

_BLANK = Slap(np.full((320, 320), 255, np.uint8), STANDARD_PPI)

log = logging.getLogger(__name__)


def warm_up(worker: Worker, runtime: Runtime) -> None:
    """Load Numba and the model in service, so that the first slap does not wait for them, nor get the blame."""
    cv2.setNumThreads(1)  # There is a worker for each core.
    load_compiled_decoder()
    try:
        with transaction() as session:
            name = serving.in_service(session)
        _load_and_try(worker, runtime, name)
    except Exception as error:
        log.warning("the model is not ready", extra={"error": type(error).__name__})


@contextmanager
def using(lease: Lease, name: str) -> Iterator[Detector]:
    """The named model's detector. On a GPU several threads can share it, and their slaps are detected together."""
    worker = lease.worker
    if name != worker.model:
        with lease.failures_not_counted():
            _load_and_try(worker, lease.runtime, name)
    detector = serving.detector(name, lease.runtime)
    try:
        if worker.device == "cuda":
            with closing(SharedDetector(detector)) as shared:
                yield shared
        else:
            yield detector
    except (LeaseLost, Postponed):
        raise
    except Exception as error:
        if not outage(error):
            # A worker whose GPU has failed would otherwise set aside every slap in the queue.
            try:
                _load_and_try(worker, lease.runtime, name)
            except Postponed:
                lease.stopping.set()  # Only a new process gets a new CUDA context.
                raise
        raise


def _load_and_try(worker: Worker, runtime: Runtime, name: str) -> None:
    """Load a model and run it on a blank image."""
    worker.model = None
    with transaction() as session:
        needs = serving.needs(session, name)
    if fleet.why_no_worker([worker], Queue.SEGMENT, needs):
        raise Postponed(f"The model {name} needs a worker with {' and '.join(needs)}.")
    try:
        serving.detector(name, runtime).detect([_BLANK])
    except Exception as error:
        if outage(error):
            raise
        log.exception("the model does not work", extra={"model": name})
        raise Postponed(f"A worker could not run the model {name} ({type(error).__name__}).") from error
    worker.model = name
