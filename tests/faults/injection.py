"""The faults. Each is given a wave and the process that stands still in its work, and returns once the fault is over.

A fault brings back the server that it took away, and repairs nothing else.
"""

import errno
import http.client
import itertools
import os
import random
import re
import secrets
import shutil
import signal
import time
from contextlib import ExitStack, closing, contextmanager, suppress

import urllib3

from slapline.settings import settings
from slapline.store import broker, objects
from slapline.store.staging import staging
from slapline.store.tables.jobs import Queue
from tests.faults.rig import in_transaction, patiently
from tests.instances import wait_for
from tests.proxies import XML, s3_error, serving

_STALLED_UPLOADS = 12
_SHARE_OF_ERRORS = 0.7
_ERRORS_INSIDE_200 = 4
"""One more than the platform tries a request before it gives its job back."""


def kill(wave, pid):
    with suppress(ProcessLookupError):
        os.killpg(os.getpgid(pid), signal.SIGKILL)


def freeze(wave, pid):
    """For long enough that the process wakes with a stale lease."""
    time.sleep(2 * settings().lease_seconds)
    _release(pid)


def kill_with_the_schedulers(wave, pid):
    for machine in wave.rig.machines:
        if scheduler := machine.children().get("scheduler"):
            kill(wave, scheduler)
    kill(wave, pid)


def refuse_the_message(wave, pid):
    wave.agency.refuses_next_message = True
    _release(pid)


def stall_clients(wave, pid):
    """The real client freezes. Others send half of one of its files and fall silent, until the server drops them."""
    batch = in_transaction(wave.find_batch)
    with held(wave.client.pid), ExitStack() as stack:
        _release(pid)
        paths = itertools.islice(itertools.cycle(wave.folder.iterdir()), _STALLED_UPLOADS)
        with suppress(ConnectionError):  # Another fault has killed the server.
            stalled = [stack.enter_context(closing(_send_half(wave, batch, path))) for path in paths]
            for connection in stalled:
                wave.rig.seen[f"stalled uploads answered with {connection.getresponse().status}"] += 1


def _send_half(wave, batch, path):
    body, content_type = urllib3.encode_multipart_formdata({"files": (path.name, path.read_bytes()[: 1 << 16])})
    headers = {"Authorization": f"Bearer {wave.agency.token}", "Content-Type": content_type}
    connection = http.client.HTTPConnection("127.0.0.1", wave.machine.port, timeout=300)
    address = f"/api/v1/batches/{batch.id}/files"
    connection.request("POST", address, body[: len(body) // 2], headers | {"Content-Length": str(len(body))})
    return connection


def double_the_messages(wave, pid):
    """Whatever waits in Redis comes twice, and so does the message of each job that is under way or done."""
    app = broker.new_celery_app()
    with app.connection() as connection:
        client = connection.channel().client
        for queue in Queue:
            for _ in range(4):
                app.send_task(broker.TASK, queue=queue.value, connection=connection)
            if messages := client.lrange(queue.value, 0, -1):
                client.lpush(queue.value, *messages)
    _release(pid)


def empty_redis(wave, pid):
    wave.rig.redis.crash()
    _outage(wave, pid, "redis")
    wave.rig.redis.restart_empty()


def fail_over_redis(wave, pid):
    wave.rig.redis.swap_roles()
    _outage(wave, pid)
    wave.rig.redis.send_clients_to_the_primary()


def crash_postgres(wave, pid):
    wave.rig.postgres.crash()
    _outage(wave, pid, "postgres")
    wave.rig.postgres.restart()


def fail_over_postgres(wave, pid):
    """The primary is lost with its disk. Clients reach the standby for a while before it is promoted."""
    postgres = wave.rig.postgres
    postgres.crash()
    postgres.send_clients_to_the_standby()
    _outage(wave, pid)
    postgres.promote()
    postgres.add_standby()


def crash_the_store(wave, pid):
    wave.rig.store.crash()
    _outage(wave, pid, "s3")
    wave.rig.store.restart()


def fail_store_requests(wave, pid):
    """Most requests get a 500 or a 503, and half of those have been carried out all the same."""

    def answer(request):
        if random.random() > _SHARE_OF_ERRORS:
            return None
        if random.random() < 0.5:
            request.pass_to(wave.rig.store.port)
        status, code = random.choice([(500, "InternalError"), (503, "SlowDown")])
        wave.rig.seen[f"requests to the store answered with {status}"] += 1
        return s3_error(status, code)

    with _proxy_before_the_store(wave.rig.store, answer):
        _outage(wave, pid)


def fail_inside_200(wave, pid):
    """The store joins no parts and deletes nothing, and says so only in the body, as S3 does."""
    failed = []

    def answer(request):
        if request.method != "POST" or len(failed) >= _ERRORS_INSIDE_200:
            return None
        if "uploadId=" in request.path:
            failed.append("multipart uploads")
            return s3_error(200, "InternalError")
        if keys := re.findall(rb"<Key>v1/.*?</Key>", request.body):
            failed.append("deletions")
            errors = b"".join(b"<Error>%b<Code>InternalError</Code></Error>" % key for key in keys)
            return 200, XML, b"<DeleteResult>%b</DeleteResult>" % errors
        return None

    with _proxy_before_the_store(wave.rig.store, answer):
        _release(pid)
        time.sleep(settings().lease_seconds / 2)
        patiently(_abandon_an_object)
        wait_for(lambda: failed)
    wave.rig.seen.update(f"{requests} that failed inside a 200" for requests in failed)


def _abandon_an_object():
    """Gives the scheduler something to delete."""
    with staging() as staged:
        staged.put({f"v1/checkpoints/0-{secrets.token_hex(8)}": b"abandoned"})
    return True


def fill_the_stores_disk(wave, pid):
    store = wave.rig.store
    store.resize_disk(shutil.disk_usage(store.disk).used + (256 << 20))
    with (store.disk / "ballast").open("wb", buffering=0) as ballast:
        wait_for(lambda: _fills(ballast))
        _outage(wave, pid)
    (store.disk / "ballast").unlink()
    store.resize_disk()


def _fills(ballast):
    """Writes until the disk is full, and says whether the store has noticed."""
    try:
        while True:
            ballast.write(bytes(1 << 20))
    except OSError as error:
        assert error.errno == errno.ENOSPC
    try:
        objects.put("probe", bytes(1 << 20))
    except objects.StoreDown:
        return True
    objects.delete(["probe"])
    return False


def _outage(wave, pid, server=None):
    """Lets the process run into it, and waits for `/healthz` to name the `server`. Every other one outlasts a lease."""
    _release(pid)
    leases = 0.3 if wave.number % 2 else 1.25
    ends = time.monotonic() + leases * settings().lease_seconds
    if server:
        wait_for(
            lambda: any(server in _down(machine) for machine in wave.rig.machines), what=f"/healthz to name {server}"
        )
    time.sleep(max(ends - time.monotonic(), 0))


def _down(machine):
    try:
        return urllib3.request("GET", f"{machine.url}/healthz", retries=False, timeout=10).json()["down"]
    except urllib3.exceptions.HTTPError:
        return {}


@contextmanager
def _proxy_before_the_store(store, answer):
    with serving(lambda request: answer(request) or request.pass_to(store.port)) as port:
        store.address.switch(port)
        try:
            yield
        finally:
            store.address.switch(store.port)


def _release(pid):
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGCONT)


@contextmanager
def held(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        _release(pid)
