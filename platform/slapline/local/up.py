"""`slapline up`: servers, then the schema, then the roles; and the reverse when it is told to stop."""

import importlib.util
import os
import signal
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

from sqlalchemy import make_url

from slapline.local import StartError, instance, process, servers
from slapline.local.process import Process
from slapline.local.supervisor import Supervisor
from slapline.models.loading import choose_device
from slapline.results import InputError
from slapline.services.accounts import users
from slapline.settings import data_dir, settings
from slapline.store import broker, objects, schema
from slapline.store.database import transaction
from slapline.store.tables.jobs import Queue

SERVERS = {
    "database_url": servers.postgres_server,
    "redis_url": servers.redis_server,
    "s3_url": servers.minio_server,
}
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
# Whoever waits for an answer goes before batches, and batches go before training and evaluation.
_BATCH_NICENESS = 5
_LEARNING_NICENESS = 10
_POLL_SECONDS = 0.2


def run(host: str, port: int, segment_workers: int | None, say: Callable[[str], None]) -> None:
    """Run the platform until Ctrl-C or SIGTERM, and return when every process has ended."""
    data = data_dir()
    for number in STOP_SIGNALS:
        # Under nohup, SIGHUP is ignored and stays so.
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _interrupt)
    with suppress(KeyboardInterrupt), instance.lock_folder(data), ExitStack() as stack:
        if not servers.is_free(host, port):
            raise StartError(f"Cannot listen on port {port} of {host}. If it is in use, choose another with --port.")
        own_servers = _prepare_servers(data)
        device = _device()
        if segment_workers is None:
            segment_workers = len(os.sched_getaffinity(0))
        stack.callback(process.stop, own_servers)
        process.start(own_servers)
        broker.ping()
        objects.create_bucket()
        schema.migrate()

        url = servers.address_of(host, port)
        roles = _roles(data, host, port, segment_commands(segment_workers, device))
        stack.callback(process.stop, roles)
        stack.callback(say, "Stopping.")
        process.start(roles)
        supervisor = Supervisor([*own_servers, *roles], say)
        # With no segment worker of its own, the platform is not healthy until one joins from elsewhere.
        while segment_workers and not servers.answers_ok(f"{url}/healthz"):
            supervisor.poll()
            time.sleep(_POLL_SECONDS)
        _greet(url, data, device, say)
        while True:
            supervisor.poll()
            time.sleep(_POLL_SECONDS)


def _interrupt(number: int, frame: object) -> None:
    """Begin the shutdown. Only the first signal counts, so that a second cannot cut it short."""
    for each in STOP_SIGNALS:
        signal.signal(each, signal.SIG_IGN)
    raise KeyboardInterrupt


def _prepare_servers(data: Path) -> list[Process]:
    """Publish the instance's settings, and return the servers to start: those whose URL the operator has not set."""
    secrets = instance.load_secrets(data)
    variables = {name: value for name, value in os.environ.items() if name.startswith("SLAPLINE_") and value}
    variables.pop("SLAPLINE_TOKEN", None)
    variables.setdefault("SLAPLINE_SECRET_KEY", secrets["secret_key"])
    own_database = "SLAPLINE_DATABASE_URL" not in variables
    own = []
    for setting, make in SERVERS.items():
        name = f"SLAPLINE_{setting.upper()}"
        if name not in variables:
            server = make(data, secrets[setting])
            variables[name] = server.url
            own.append(server.process)
    if own_database:
        variables |= _database_urls(variables["SLAPLINE_DATABASE_URL"], secrets["database_application"])
    instance.publish(variables)
    return own


def _database_urls(owner_url: str, application_password: str) -> dict[str, str]:
    """The settings of the two roles: the owner's for migrations, and one that cannot alter the audit log."""
    application = make_url(owner_url).set(username=servers.APPLICATION_ROLE, password=application_password)
    return {
        "SLAPLINE_DATABASE_OWNER_URL": owner_url,
        "SLAPLINE_DATABASE_URL": application.render_as_string(hide_password=False),
    }


def _device() -> str:
    try:
        return choose_device(settings().device)
    except InputError as error:
        raise StartError(str(error)) from error


def segment_commands(workers: int, device: str) -> list[list[str]]:
    """The arguments of each segment role. On a GPU the workers are one role, so that only one process holds CUDA."""
    if device == "cuda" and workers > 1:
        return [["worker", Queue.SEGMENT, "--processes", str(workers)]]
    return [["worker", Queue.SEGMENT] for _ in range(workers)]


def _roles(data: Path, host: str, port: int, segmenting: list[list[str]]) -> list[Process]:
    """The web server, the scheduler and the workers."""

    def role(name: str, *arguments: str, niceness: int = 0) -> Process:
        command = [sys.executable, "-P", "-m", "slapline", *arguments]
        return Process(name, command, data / f"logs/{name}.log", niceness=niceness)

    web = role("web", "web", "--host", host, "--port", str(port))
    web.answers = lambda: servers.answers_ok(f"{servers.address_of(host, port)}/livez")
    roles = [web, role("scheduler", "scheduler")]
    roles += [role(queue, "worker", queue, niceness=_BATCH_NICENESS) for queue in (Queue.INGEST, Queue.CHORES)]
    for number, arguments in enumerate(segmenting, 1):
        roles.append(role(f"segment-{number}", *arguments, niceness=_BATCH_NICENESS))
    # There is a process for each core, so threads in the libraries would only get in each other's way.
    for each in roles:
        each.env = {"OMP_NUM_THREADS": "1"}
    roles.append(role(Queue.EVALUATE, "worker", Queue.EVALUATE, niceness=_LEARNING_NICENESS))
    if importlib.util.find_spec("torch"):
        roles.append(role(Queue.TRAIN, "worker", Queue.TRAIN, niceness=_LEARNING_NICENESS))
    return roles


def _greet(url: str, data: Path, device: str, say: Callable[[str], None]) -> None:
    with transaction() as session:
        invitation = users.first_admin_link(session)
    say(f"Slapline is ready at {url}\nIts data and logs are in {data}. Ctrl-C stops it.")
    if device == "cuda":
        say("Its workers segment and train on the GPU.")
    if invitation:
        say(f"Nobody can sign in yet. Open this link to become the first admin:\n{url}{invitation}")
