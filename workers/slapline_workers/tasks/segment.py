"""Segment a chunk of a batch's slaps."""

import hashlib
import logging
import threading
import time
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cache

from slapline.segmentation.pipeline import DEFAULT_THRESHOLD, segment_slaps
from sqlalchemy import select
from sqlalchemy.orm import Session

from slapline.models.detector import Detector
from slapline.results import InputError, Reason, Result
from slapline.services import backlog, outcomes, serving, slaps
from slapline.services.leases import Lease, LeaseLost, Postponed
from slapline.services.outcomes import Outcome
from slapline.slaps import Slap
from slapline.store.database import transaction
from slapline.store.objects import MissingObject
from slapline.store.tables.accounts import Agency
from slapline.store.tables.batches import Batch
from slapline.store.tables.jobs import Job, Worker
from slapline.store.tables.slaps import StoredSlap
from slapline_workers.attempt import OUTAGES
from slapline_workers.watchdog import watched

# Slaps in a group, and groups under way at once. While one group has the model, others are fetched, decoded or cut.
_GROUP = {"cpu": 1, "cuda": 4}
_THREADS = {"cpu": 2, "cuda": 8}
_SAVE_SECONDS = 3

_model_in_use = threading.Lock()
log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class _Method:
    detector: Detector
    model: str
    threshold: float
    ppi: float | None

    def basis(self, row: StoredSlap) -> str:
        inputs = f"{self.model} {self.threshold} {self.ppi} {row.record} {row.declared_hand} {row.absent}"
        return hashlib.blake2b(inputs.encode(), digest_size=8).hexdigest()


def run(lease: Lease) -> None:
    job = lease.job
    with transaction() as session:
        rows = backlog.owed(session, job)
        if not rows:
            return
        batch = session.get_one(Batch, job.batch_id)
        threshold = session.scalar(select(Agency.review_threshold).where(Agency.id == job.agency_id))
        model = batch.model or serving.in_service(session)
    if job.strikes > 0 and len(rows) > 1:
        with lease.finish() as session:
            backlog.split(session, job, backlog.owed(session, job))
        return
    method = _Method(_load(lease, model), model, DEFAULT_THRESHOLD if threshold is None else threshold, batch.ppi)

    files = {row.file_id for row in rows}
    # A duplicate of a file in this very chunk goes last, when there is a result for it to take over.
    repeats = [row for row in rows if row.file.duplicate_of_id in files]
    _segment(lease, method, [row for row in rows if row not in repeats], last=not repeats)
    if repeats:
        _segment(lease, method, repeats, last=True)


def give_up(session: Session, job: Job, reason: Reason) -> None:
    outcomes.abandon(session, [row.id for row in backlog.owed(session, job)], reason)


def warm_up(worker: Worker) -> None:
    """Load the model in service, so that the first slap does not wait for it."""
    try:
        with transaction() as session:
            model = serving.in_service(session)
        serving.detector(model, worker.device)
        worker.model = model
    except Exception as error:
        log.warning("the model could not be loaded yet", extra={"error": type(error).__name__})


def _load(lease: Lease, model: str) -> Detector:
    """A model that does not load is no fault of the slaps, so they wait for a worker that can load it."""
    try:
        if model == lease.worker.model:
            return serving.detector(model, lease.worker.device)
        with lease.blameless():
            detector = serving.detector(model, lease.worker.device)
    except (*OUTAGES, LeaseLost):
        raise
    except Exception as error:
        log.exception("the model could not be loaded", extra={"model": model})
        raise Postponed(f"A worker could not load the model {model} ({type(error).__name__}).") from error
    lease.worker.model = model
    return detector


def _segment(lease: Lease, method: _Method, rows: Sequence[StoredSlap], *, last: bool) -> None:
    """Saves every few seconds, so that a slow model shows progress and a shutdown loses little."""
    done: list[Outcome] = []
    left, saved_at = len(rows), time.monotonic()
    with closing(_outcomes(method, rows, lease.worker.device)) as stream:
        for group in stream:
            done += group
            left -= len(group)
            if left and time.monotonic() - saved_at < _SAVE_SECONDS:
                continue
            with lease.staging() as staged:
                staged.put({key: content for outcome in done for key, content in outcome.objects.items()})
                with lease.finish() if last and not left else lease.transaction() as session:
                    staged.keep(session)
                    outcomes.save(session, done, job_id=lease.job.id)
            done, saved_at = [], time.monotonic()
            if left:
                lease.check()


def _outcomes(method: _Method, rows: Sequence[StoredSlap], device: str) -> Generator[list[Outcome], None, None]:
    twins = _twins(method, rows)
    groups = [rows[start : start + _GROUP[device]] for start in range(0, len(rows), _GROUP[device])]
    pool = _pool(device)
    futures = [pool.submit(_process, method, group, twins) for group in groups]
    try:
        for future in futures:
            yield future.result()
    finally:
        for future in futures:
            future.cancel()


@cache
def _pool(device: str) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_THREADS[device])


def _twins(method: _Method, rows: Sequence[StoredSlap]) -> dict[int, StoredSlap]:
    """For each slap, by id, one that was segmented from the same bytes in the same way."""
    wanted = {row.id: (row.file.duplicate_of_id, method.basis(row)) for row in rows if row.file.duplicate_of_id}
    if not wanted:
        return {}
    with transaction() as session:
        found = session.scalars(select(StoredSlap).where(StoredSlap.file_id.in_([file for file, _ in wanted.values()])))
        candidates = {(twin.file_id, twin.basis): twin for twin in found}
    return {slap_id: candidates[key] for slap_id, key in wanted.items() if key in candidates}


def _process(method: _Method, rows: Sequence[StoredSlap], twins: dict[int, StoredSlap]) -> list[Outcome]:
    done: list[Outcome] = []
    decoded: list[tuple[StoredSlap, Slap]] = []
    for row in rows:
        with suppress(MissingObject):  # The twin may have been corrected or deleted since.
            if row.id in twins:
                done.append(outcomes.copy(row, twins[row.id]))
                continue
        try:
            data = slaps.original(row)
            with watched():
                decoded.append((row, slaps.decode(row, data, method.ppi)))
        except InputError as error:
            done.append(Outcome(row, Result.failed(error.reason)))
    if not decoded:
        return done
    with _model_in_use, watched():
        results = segment_slaps([slap for _, slap in decoded], method.detector, method.threshold)
    for (row, slap), result in zip(decoded, results, strict=True):
        done.append(outcomes.prepare(row, slap, result))
        done[-1].basis = method.basis(row)
    return done
