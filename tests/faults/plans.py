"""Which faults are injected when. A plan has a list of faults for each wave."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

from slapline.training import dispatch
from tests.faults import injection
from tests.faults.servers import CAN_MOUNT, HAS_PGBOUNCER
from tests.faults.traps import STEPS

CAN_TRAIN = not dispatch.missing("crfseg-lite")
OF_SERVERS = [
    injection.double_the_messages,
    injection.empty_redis,
    injection.fail_over_redis,
    injection.crash_postgres,
    injection.crash_the_store,
    injection.fail_store_requests,
    injection.fail_inside_200,
]
if HAS_PGBOUNCER:
    OF_SERVERS.append(injection.fail_over_postgres)
if CAN_MOUNT:
    OF_SERVERS.append(injection.fill_the_stores_disk)


class Fault(NamedTuple):
    inject: Callable
    work: str
    step: str

    def __str__(self):
        return f"{self.inject.__name__} at {self.work} {self.step}"


def long_plan(rng, waves, count):
    """So many faults, shared evenly among the waves. It goes through `_round` as often as that takes."""
    plan = [[] for _ in range(waves)]
    faults = itertools.chain.from_iterable(_round(rng) for _ in itertools.count())
    for fault in itertools.islice(faults, count):
        with_room = [others for others in plan if all(_go_together(fault, other) for other in others)]
        if not with_room:
            raise ValueError(f"{waves} waves are too few for {count} faults.")
        min(with_room, key=len).append(fault)
    return plan


def _round(rng):
    """A kill and a freeze at each step of each kind of work, and each other fault at a few steps."""
    places = [(work, step) for work, steps in STEPS.items() for step in steps if work != "train"]
    faults = [Fault(inject, *place) for inject in (injection.kill, injection.freeze) for place in places]
    for inject in OF_SERVERS:
        # Only an export is large enough to be written in parts.
        chosen = [("export", "writing")] * 3 if inject is injection.fail_inside_200 else rng.sample(places, 3)
        faults += [Fault(inject, *place) for place in chosen]
    faults += [Fault(injection.stall_clients, "web", step) for step in STEPS["web"] * 2]
    faults += [Fault(injection.refuse_the_message, "webhook", "sending")] * 2
    faults.append(Fault(injection.kill_with_the_schedulers, "segment", "written"))
    if CAN_TRAIN:
        faults.append(Fault(rng.choice([injection.kill, injection.freeze]), "train", rng.choice(STEPS["train"])))
    rng.shuffle(faults)
    return faults


def _go_together(one, other):
    """A job is set aside at its third failure, so no work gets two faults. A wave is either uploaded or imported."""
    return one.work != other.work and {one.work, other.work} != {"web", "import_source"}


def short_plan():
    """Each kind of fault once, and a fault in each kind of work."""
    plan = [
        [
            Fault(injection.kill, "web", "written"),
            Fault(injection.crash_the_store, "ingest", "writing"),
            Fault(injection.freeze, "segment", "written"),
            Fault(injection.fail_inside_200, "export", "writing"),
            Fault(injection.kill, "webhook", "sent"),
        ],
        [
            Fault(injection.kill, "import_source", "written"),
            Fault(injection.empty_redis, "ingest", "claimed"),
            Fault(injection.fail_store_requests, "segment", "reading"),
            Fault(injection.kill, "check", "saved"),
            Fault(injection.double_the_messages, "erase", "claimed"),
            Fault(injection.freeze, "export", "committing"),
        ],
        [
            Fault(injection.stall_clients, "web", "writing"),
            Fault(injection.fail_over_redis, "ingest", "committed"),
            Fault(injection.crash_postgres, "segment", "committing"),
            Fault(injection.kill, "collector", "deleted"),
            Fault(injection.refuse_the_message, "webhook", "sending"),
        ],
        [],
    ]
    if HAS_PGBOUNCER:
        plan[-1].append(Fault(injection.fail_over_postgres, "web", "written"))
    if CAN_MOUNT:
        plan[-1].append(Fault(injection.fill_the_stores_disk, "segment", "writing"))
    if CAN_TRAIN:
        plan[-1].append(Fault(injection.kill, "train", "written"))
    return plan
