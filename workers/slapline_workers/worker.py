"""A worker process. Celery wakes it, and it then takes jobs from Postgres until none is left.

It is a single process, which lets a trainer start processes of its own. Whatever runs it restarts it.
"""

import logging
import os
import secrets
import shutil
import signal
import socket
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.util import find_spec

from sqlalchemy.exc import DBAPIError

from slapline import logs
from slapline.memory import keep_freed_memory
from slapline.models.runtime import Runtime
from slapline.services.work import fleet, leases
from slapline.services.work.leases import Lease
from slapline.settings import settings
from slapline.store.database import transaction
from slapline.store.tables.jobs import Queue, Worker
from slapline.training.dispatch import missing
from slapline_workers.attempt import attempt
from slapline_workers.wakeups import Wakeups

_HEARTBEATS_PER_LEASE = 4
_MODEL_QUEUES = {Queue.SEGMENT, Queue.TRAIN, Queue.EVALUATE}

log = logging.getLogger(__name__)


class WorkLoop:
    """One worker process's loop: it claims jobs and attempts them, one at a time."""

    def __init__(self, queues: Sequence[str], runtime: Runtime | None = None) -> None:
        self.queues = [Queue(queue) for queue in queues]
        self.runtime = runtime or Runtime(device_for(queues))
        device = self.runtime.device
        self.worker = Worker(
            name=f"{socket.gethostname()}-{os.getpid()}-{secrets.token_hex(2)}",
            queues=[queue.value for queue in self.queues],
            abilities=_abilities(device),
            device=device,
        )
        self.stopping = threading.Event()
        self.lease: Lease | None = None

    def work(self) -> int:
        """Take jobs from each queue in turn until none is due, and return their number."""
        total = 0
        while True:
            taken = [queue for queue in self.queues if self._take(queue)]
            if not taken:
                return total
            total += len(taken)

    def _take(self, queue: Queue) -> bool:
        """Attempt one job of this queue, and say whether there was one."""
        if self.stopping.is_set():
            return False
        try:
            job = leases.claim(queue, self.worker)
        except DBAPIError:
            log.warning("the database does not answer")
            return False
        if job:
            self.lease = Lease(job, self.worker, self.stopping, self.runtime)
            attempt(self.lease)
            self.lease = None
        return job is not None

    def heartbeat(self) -> None:
        """Tell Postgres that this worker is alive, and renew the lease of the job in hand."""
        lease = self.lease
        try:
            with transaction() as session:
                fleet.record_heartbeat(session, self.worker)
                if lease:
                    lease.renew(session)
        except DBAPIError:
            if lease:
                lease.disconnected = True


def _abilities(device: str) -> list[str]:
    found = {
        "torch": not missing("crfseg-lite"),
        "detectron2": not missing("crfseg"),
        "cuda": device == "cuda",
        "nbis": find_spec("nbis"),
        "nfseg": shutil.which("nfseg"),
    }
    return [ability for ability, present in found.items() if present]


def device_for(queues: Sequence[str]) -> str:
    """The device that a worker of these queues uses."""
    if not _MODEL_QUEUES.intersection(queues):
        return "cpu"
    from slapline.models.loading import choose_device

    return choose_device(settings().device)


def serve(queues: Sequence[str], runtime: Runtime | None = None) -> bool:
    """Work until SIGTERM, which lets the job in hand finish or reach a point where it can stop.

    Returns False if the worker had to stop by itself, as it does when its GPU fails.
    """
    logs.configure()
    loop = WorkLoop(queues, runtime)
    wakeups = Wakeups(loop.worker, loop.stopping)
    asked_to_stop = threading.Event()

    def stop(*_: object) -> None:
        asked_to_stop.set()
        loop.stopping.set()
        wakeups.interrupt()

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, stop)
    if Queue.SEGMENT in loop.queues or Queue.INGEST in loop.queues:
        keep_freed_memory()
    if Queue.SEGMENT in loop.queues:
        from slapline_workers import models

        models.warm_up(loop.worker, loop.runtime)
    with _heartbeats(loop):
        wakeups.listen()
        while not loop.stopping.is_set():
            with wakeups.next():
                loop.work()
    with suppress(DBAPIError), transaction() as session:
        fleet.unregister(session, loop.worker.name)
    return asked_to_stop.is_set()


@contextmanager
def _heartbeats(loop: WorkLoop) -> Iterator[None]:
    ended = threading.Event()

    def repeat() -> None:
        loop.heartbeat()
        while not ended.wait(settings().lease_seconds / _HEARTBEATS_PER_LEASE):
            loop.heartbeat()

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    yield
    ended.set()
    thread.join()
