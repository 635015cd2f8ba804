"""Several worker processes on one machine, which share its GPU through one network server.

Each is a whole worker with leases of its own. They decode, judge and crop, and only the server holds CUDA.
"""

import logging
import multiprocessing
import signal
import sys
import threading
from collections.abc import Sequence
from multiprocessing.process import BaseProcess

from slapline import logs
from slapline.models import network_server
from slapline.models.runtime import CPU, Runtime
from slapline.runner.pool import start_process
from slapline_workers import worker

_POLL_SECONDS = 1
_MODEL_FAILED = 3
"""The exit code of a member whose model no longer runs."""

log = logging.getLogger(__name__)


def serve(queues: Sequence[str], processes: int) -> bool:
    """Like `worker.serve`, with so many processes."""
    logs.configure()
    device = worker.device_for(queues)
    if device == "cpu":
        return supervise(queues, processes, CPU)
    with network_server.serving(_start_server) as address:
        return supervise(queues, processes, Runtime(device, address))


def supervise(queues: Sequence[str], processes: int, runtime: Runtime) -> bool:
    """Keep so many members at work until SIGTERM. Returns False if the network server or its GPU has failed."""
    asked_to_stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: asked_to_stop.set())

    members = [_start_member(queues, runtime) for _ in range(processes)]
    while not asked_to_stop.wait(_POLL_SECONDS) and not _has_failed(members, runtime):
        for index, member in enumerate(members):
            if member.exitcode not in (None, _MODEL_FAILED):
                log.warning("a worker process is restarted", extra={"code": member.exitcode})
                members[index] = _start_member(queues, runtime)
    for member in members:
        member.terminate()
    for member in members:
        member.join()
    return asked_to_stop.is_set()


def _has_failed(members: Sequence[BaseProcess], runtime: Runtime) -> bool:
    if runtime.server and not network_server.answers(runtime.server):
        return True
    return any(member.exitcode == _MODEL_FAILED for member in members)


def _start_member(queues: Sequence[str], runtime: Runtime) -> BaseProcess:
    member = multiprocessing.get_context("spawn").Process(target=_work, args=(queues, runtime))
    member.start()
    return member


def _work(queues: Sequence[str], runtime: Runtime) -> None:
    start_process()
    if not worker.serve(queues, runtime):
        sys.exit(_MODEL_FAILED)


def _start_server() -> None:
    start_process()
    # SIGTERM may go to the whole process group, and the members need the server until their jobs are saved.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
