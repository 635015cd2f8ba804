"""A Celery worker. Its one task takes jobs from Postgres until none is left.

It is a single process, which suits CUDA and lets a trainer start processes of its own. Whatever runs it restarts it.
"""

import logging
import os
import secrets
import shutil
import socket
import threading
from collections.abc import Sequence
from contextlib import suppress
from importlib.util import find_spec

from celery import signals

from slapline import logs
from slapline.services import fleet, leases
from slapline.services.leases import Lease
from slapline.settings import settings
from slapline.store import broker
from slapline.store.database import transaction
from slapline.store.tables.jobs import Queue, Worker
from slapline.training.dispatch import missing
from slapline_workers.attempt import DATABASE_DOWN, attempt

_BEATS_PER_LEASE = 4
_MODEL_QUEUES = {Queue.SEGMENT, Queue.TRAIN, Queue.EVALUATE}

log = logging.getLogger(__name__)


class Shift:
    """What one worker process is doing."""

    def __init__(self, queues: Sequence[str]) -> None:
        self.queues = [Queue(queue) for queue in queues]
        device = _device() if _MODEL_QUEUES.intersection(self.queues) else "cpu"
        self.worker = Worker(
            name=f"{socket.gethostname()}-{os.getpid()}-{secrets.token_hex(2)}",
            queues=[queue.value for queue in self.queues],
            abilities=_abilities(device),
            device=device,
        )
        self.stopping = threading.Event()
        self.lease: Lease | None = None

    def work(self) -> int:
        """Take jobs from each queue in turn until none is due, and give their number."""
        total = 0
        while taken := sum([self._take(queue) for queue in self.queues]):
            total += taken
        return total

    def _take(self, queue: Queue) -> bool:
        try:
            job = None if self.stopping.is_set() else leases.claim(queue, self.worker)
        except DATABASE_DOWN:
            log.warning("the database does not answer")
            return False
        if job:
            self.lease = Lease(job, self.worker, self.stopping)
            attempt(self.lease)
            self.lease = None
        return job is not None

    def beat(self) -> None:
        lease = self.lease
        try:
            with transaction() as session:
                fleet.report(session, self.worker)
                if lease:
                    lease.renew(session)
        except DATABASE_DOWN:
            if lease:
                lease.cut_off = True


def _abilities(device: str) -> list[str]:
    found = {
        "torch": not missing("crfseg-lite"),
        "detectron2": not missing("crfseg"),
        "cuda": device == "cuda",
        "nbis": find_spec("nbis"),
        "nfseg": shutil.which("nfseg"),
    }
    return [ability for ability, present in found.items() if present]


def _device() -> str:
    from slapline.models.loading import choose_device

    return choose_device(settings().device)


def serve(queues: Sequence[str]) -> None:
    """Work until SIGTERM, which lets the job in hand finish or reach a point where it can stop."""
    logs.configure()
    shift, ended = Shift(queues), threading.Event()
    if Queue.SEGMENT in shift.queues:
        from slapline_workers.tasks.segment import warm_up

        warm_up(shift.worker)

    def keep_beating() -> None:
        shift.beat()
        while not ended.wait(settings().lease_seconds / _BEATS_PER_LEASE):
            shift.beat()

    def work() -> None:
        shift.work()

    heart = threading.Thread(target=keep_beating, daemon=True)
    app = broker.celery_app()
    app.task(name=broker.TASK, shared=False)(work)
    # Having a receiver stops Celery from replacing our log handler.
    signals.setup_logging.connect(lambda **_: None, weak=False)
    signals.worker_ready.connect(lambda **_: heart.start(), weak=False)
    signals.worker_shutting_down.connect(lambda **_: shift.stopping.set(), weak=False)
    try:
        app.Worker(
            hostname=shift.worker.name,
            queues=shift.worker.queues,
            pool="solo",
            concurrency=1,
            quiet=True,
            redirect_stdouts=False,
            without_gossip=True,
            without_mingle=True,
            without_heartbeat=True,
        ).start()
    finally:
        ended.set()
        with suppress(*DATABASE_DOWN), transaction() as session:
            fleet.leave(session, shift.worker.name)
