"""Halts a real worker or web server at an exact step of its work, so that a fault can strike there.

Python imports this file into each process that has its folder on PYTHONPATH. A file ROLE.STEP in $TRAPS is a trap. The
first process of that role to reach that step renames it to ROLE.STEP.PID and sends itself SIGSTOP.
"""

import os
import signal
import sys
import threading
from contextlib import contextmanager, suppress
from pathlib import Path


def set_traps(role):
    from slapline.services.work import leases
    from slapline.store import objects

    def reach(step):
        trap = Path(os.environ["TRAPS"], f"{role}.{step}")
        with suppress(FileNotFoundError):
            trap.rename(f"{trap}.{os.getpid()}")
            signal.pthread_kill(threading.get_ident(), signal.SIGSTOP)

    claim, chunks, put = leases.claim, objects.chunks, objects.put

    def trapped_claim(*arguments):
        if job := claim(*arguments):
            reach("claimed")
        return job

    def trapped_chunks(*arguments):
        reach("reading")
        return chunks(*arguments)

    def trapped_put(*arguments):
        reach("writing")
        put(*arguments)
        reach("written")

    def trapped_transaction(transaction):
        @contextmanager
        def trapped(*arguments):
            with transaction(*arguments) as session:
                yield session
                reach("committing")
            reach("committed")

        return trapped

    leases.claim, objects.chunks, objects.put = trapped_claim, trapped_chunks, trapped_put
    leases.Lease.transaction = trapped_transaction(leases.Lease.transaction)
    leases.Lease.finish = trapped_transaction(leases.Lease.finish)


match sys.orig_argv[2:]:
    case ["-m", "slapline", "web" as role, *_] | ["-m", "slapline", "worker", role]:
        set_traps(role)
