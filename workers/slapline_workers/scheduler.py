"""The process that runs the upkeep duties. Any number may run: Postgres gives each tick to one."""

import importlib
import logging
import pkgutil
import signal
import threading
from datetime import timedelta
from types import ModuleType

from sqlalchemy import func
from sqlalchemy.dialects.postgresql import insert

from slapline import logs
from slapline.store.database import transaction
from slapline.store.tables.jobs import Upkeep
from slapline_workers import upkeep
from slapline_workers.attempt import outage

_LONGEST_SLEEP = 5

log = logging.getLogger(__name__)


def serve() -> None:
    logs.configure()
    stopping = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stopping.set())
    for found in pkgutil.iter_modules(upkeep.__path__):
        duty = importlib.import_module(f"{upkeep.__name__}.{found.name}")
        # A thread each, so that a slow duty never delays the sweep. Duties are safe to cut short.
        threading.Thread(target=_repeat, args=(found.name, duty, stopping), daemon=True).start()
    stopping.wait()


def take_tick(name: str, seconds: float) -> bool:
    """Whether the duty is due, in which case it is no longer due for anyone else."""
    later = func.now() + timedelta(seconds=seconds)
    tick = insert(Upkeep).values(name=name, due_at=later)
    tick = tick.on_conflict_do_update(
        index_elements=["name"], set_={"due_at": later}, where=Upkeep.due_at <= func.now()
    )
    with transaction() as session:
        return session.scalar(tick.returning(Upkeep.name)) is not None


def _repeat(name: str, duty: ModuleType, stopping: threading.Event) -> None:
    with logs.about(duty=name):
        while not stopping.is_set():
            try:
                if take_tick(name, duty.SECONDS):
                    duty.run()
            except Exception as error:
                why = outage(error)
                log.warning("duty failed", extra={"why": why}, exc_info=not why)
            stopping.wait(min(duty.SECONDS, _LONGEST_SLEEP))
