"""Segment some slaps of a batch."""

import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from itertools import chain
from typing import TypeVar

from sqlalchemy.orm import Session

from slapline.models.detector import Detector
from slapline.results import Reason
from slapline.services.ingest import backlog
from slapline.services.results import outcomes, segmenting
from slapline.services.results.segmenting import Fetched, Group, Method, Segmented
from slapline.services.subjects import due_checks
from slapline.services.work.leases import Lease
from slapline.store.database import transaction
from slapline.store.tables.batches import Batch
from slapline.store.tables.jobs import Job
from slapline_workers import models
from slapline_workers.watchdog import watched

Item = TypeVar("Item")
Done = TypeVar("Done")

_FETCHING_THREADS = 1
_GPU_THREADS = 16
_SAVE_SECONDS = 3


def run(lease: Lease) -> None:
    rows = backlog.take(lease)
    if not rows:
        return
    files = {row.file_id for row in rows}
    # A duplicate of a file in this very job goes last, when there is a result for it to take over.
    repeats = [row for row in rows if row.file.duplicate_of_id in files]
    with transaction() as session:
        method = segmenting.method_of(session, lease.job.batch_id)
        groups = segmenting.groups(session, method, [row for row in rows if row not in repeats])
    with models.using(lease, method.model) as detector:
        _segment(lease, method, detector, groups, finish=not repeats)
        if repeats:
            with transaction() as session:
                groups = segmenting.groups(session, method, repeats)
            _segment(lease, method, detector, groups, finish=True)


def give_up(session: Session, job: Job, reason: Reason) -> None:
    rows = backlog.slaps_of(session, job)
    outcomes.abandon(session, [row.id for row in rows], reason)
    due_checks.request(session, session.get_one(Batch, job.batch_id), {row.impression.tenprint_id for row in rows})


def _segment(lease: Lease, method: Method, detector: Detector, groups: Sequence[Group], *, finish: bool) -> None:
    """Segment and save. It saves every few seconds, so that a slow model shows progress and a shutdown loses little."""
    done: list[Segmented] = []
    saved_at = time.monotonic()
    with closing(_results(lease, method, detector, groups)) as stream:
        for number, result in enumerate(stream, 1):
            done.append(result)
            if number == len(groups):
                _save(lease, done, finish=finish)
            elif time.monotonic() - saved_at > _SAVE_SECONDS:
                _save(lease, done, finish=False)
                done, saved_at = [], time.monotonic()
                lease.check()


def _save(lease: Lease, done: Sequence[Segmented], *, finish: bool) -> None:
    with lease.staging() as staged:
        stored_as = segmenting.stage(staged, done)
        with lease.finish() if finish else lease.transaction() as session:
            staged.keep(session)
            segmenting.save(session, done, stored_as, lease.job.id)


def _results(
    lease: Lease, method: Method, detector: Detector, groups: Sequence[Group]
) -> Generator[Segmented, None, None]:
    def compute(fetched: Fetched) -> Segmented:
        return segmenting.process(fetched, method, detector, watched, lease.runtime.for_matcher())

    fetched = chain.from_iterable(_map_ahead(segmenting.fetch, segmenting.portions(groups), _FETCHING_THREADS))
    if lease.worker.device == "cuda":
        # Some threads decode and cut while the slaps of the others are a batch on the device.
        yield from _map_ahead(compute, fetched, _GPU_THREADS)
    else:
        # All decoding stays on this thread, since the allocator would keep an image's worth of buffers for each.
        yield from map(compute, fetched)


def _map_ahead(work: Callable[[Item], Done], items: Iterable[Item], threads: int) -> Iterator[Done]:
    """Like `map`, but each of the threads works one item ahead of the reader."""
    with ThreadPoolExecutor(threads) as pool:
        started: deque[Future[Done]] = deque()
        for item in items:
            started.append(pool.submit(work, item))
            if len(started) > threads:
                yield started.popleft().result()
        while started:
            yield started.popleft().result()
