"""All that the fault run works on: the servers, `slapline up` on one or more "machines", and a webhook receiver."""

import json
import secrets
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

import standardwebhooks
from minio import Minio
from minio.error import MinioException
from sqlalchemy.exc import DBAPIError
from urllib3.exceptions import HTTPError

from slapline.services.accounts import agencies
from slapline.services.accounts.callers import Caller
from slapline.services.transfers.places import PlaceUnavailable
from slapline.services.webhooks import hosts, webhooks
from slapline.settings import settings as current_settings
from slapline.store import database, s3
from slapline.store.objects import StoreDown
from slapline.store.tables.accounts import Role
from slapline.store.tables.webhooks import EventType
from tests.faults.servers import Postgres, Redis, Store
from tests.faults.traps import Traps
from tests.instances import Instance, configured, slapline, wait_for
from tests.proxies import serving

PATIENCE_SECONDS = 900
AGENCIES_BUCKET = "agencies"
"""What the agencies import from. It is in the platform's store, and so meets the same faults."""


@dataclass
class Agency:
    admin: Caller
    token: str
    secret: str
    """Of its webhook."""
    messages: list = field(default_factory=list)
    """The id and the body of each message that its receiver has accepted."""
    refuses_next_message: bool = False

    @property
    def id(self):
        return self.admin.agency_id


@dataclass
class Rig:
    postgres: Postgres
    redis: Redis
    store: Store
    traps: Traps
    servers_thread: ThreadPoolExecutor
    """It injects the servers' faults one at a time, and outlasts the servers that it starts."""
    store_client: Minio | None = None
    machines: list = field(default_factory=list)
    agencies: dict = field(default_factory=dict)
    """By the path of its webhook."""
    seen: Counter = field(default_factory=Counter)
    """What the faults did that cannot be told from their number, such as the errors that the store gave."""

    def receive(self, request):
        agency = self.agencies[request.path]
        if agency.refuses_next_message:
            agency.refuses_next_message = False
            self.seen["messages refused by the receiver"] += 1
            return 500, [], b""
        headers = dict(request.headers)
        standardwebhooks.Webhook(agency.secret).verify(request.body, headers)
        agency.messages.append((headers["webhook-id"], json.loads(request.body)))
        return 204, [], b""


@contextmanager
def running_rig(folder, machines, agency_count, **settings):
    """Also points this process at the servers. There are two segment workers, however many machines share them."""
    with ExitStack() as stack:
        servers_thread = stack.enter_context(ThreadPoolExecutor(1))
        servers = [kind(folder, stack) for kind in (Postgres, Redis, Store)]
        rig = Rig(*servers, Traps(folder / "traps"), servers_thread)
        settings |= {"database_url": rig.postgres.url, "redis_url": rig.redis.url, "s3_url": rig.store.url}
        settings["secret_key"] = secrets.token_hex(24)
        stack.enter_context(configured(**settings))
        stack.callback(database.disconnect)
        rig.store_client = s3.connect(current_settings(), read_seconds=60)
        rig.store_client.make_bucket(AGENCIES_BUCKET)
        for number in range(machines):
            machine = Instance(folder / f"machine-{number + 1}", "--workers", str(2 // machines), **settings)
            machine.env |= rig.traps.env
            rig.machines.append(stack.enter_context(machine))
        receiver = f"http://127.0.0.1:{stack.enter_context(serving(rig.receive))}"
        for number in range(agency_count):
            _add_agency(rig, f"Bureau-{number + 1}", receiver)
        yield rig


def _add_agency(rig, name, receiver):
    slapline("agency", "create", name)
    token = slapline("token", "create", "--agency", name).stdout.strip()
    with database.transaction() as session:
        agency = agencies.named(session, name)
        agency.share_for_training = True
        admin = Caller(agency_id=agency.id, role=Role.PLATFORM_ADMIN, name="fault run")
        hosts.allow(session, admin, receiver)
        hosts.allow(session, admin, rig.store.address.url)
        events = [EventType.BATCH_FINISHED, EventType.EXPORT_READY]
        webhook = webhooks.create(session, admin, f"{receiver}/{name}", events)
    rig.agencies[f"/{name}"] = Agency(admin, token, webhook.secret)


def patiently(attempt, what=None):
    """Calls `attempt` until it gives something true, through any outage."""

    def guarded():
        try:
            return attempt()
        except (DBAPIError, StoreDown, PlaceUnavailable, MinioException, HTTPError):
            return None

    return wait_for(guarded, PATIENCE_SECONDS, what or attempt, pause=0.5)


def in_transaction(attempt, what=None):
    """The same for a function of a session. A commit may fail and hold all the same, so it must bear repeating."""

    def committed():
        with database.transaction() as session:
            return attempt(session)

    return patiently(committed, what or attempt)
