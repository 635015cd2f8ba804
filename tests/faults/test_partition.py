"""Workers on hosts of their own, which share nothing with the rest but the URLs of the three servers."""

import ctypes
import os
import shutil
import signal
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from sqlalchemy import select

from slapline.local import process
from slapline.local.process import Process
from slapline.services.accounts import agencies
from slapline.store.database import transaction
from slapline.store.tables.jobs import Job, JobState
from tests.faults import audit, slap_files
from tests.faults.traps import Traps
from tests.instances import SLAPLINE, Instance, configured, variables, wait_for
from tests.operations.secure_servers import secure_servers

pytestmark = pytest.mark.skipif(os.geteuid() != 0 or not shutil.which("ip"), reason="needs root and iproute2")

# These addresses exist only inside the test's namespaces, which have no link to the machine's own network.
HUB = "192.0.2.1"
WORKER_HOSTS = {"a": "192.0.2.2", "b": "192.0.2.3"}


def ip(namespace, command):
    subprocess.run(["ip", "-n", namespace, *command.split()], check=True)


@contextmanager
def inside(namespace):
    """This thread, and the processes that it starts, use the namespace's network."""
    libc = ctypes.CDLL(None, use_errno=True)
    with Path("/proc/thread-self/ns/net").open() as home, Path("/run/netns", namespace).open() as away:
        assert libc.setns(away.fileno(), 0) == 0, os.strerror(ctypes.get_errno())
        try:
            yield
        finally:
            assert libc.setns(home.fileno(), 0) == 0


@pytest.fixture
def hosts():
    """The names of three namespaces on one bridge. The test itself runs in the hub."""
    names = {host: f"slapline-{os.getpid()}-{host}" for host in ("hub", *WORKER_HOSTS)}
    with ExitStack() as stack:
        for name in names.values():
            if subprocess.run(["ip", "netns", "add", name]).returncode:
                pytest.skip("this machine allows no network namespaces")
            stack.callback(subprocess.run, ["ip", "netns", "delete", name])
            ip(name, "link set lo up")
        ip(names["hub"], "link add name switch up type bridge")
        ip(names["hub"], f"address add {HUB}/24 dev switch")
        for host, address in WORKER_HOSTS.items():
            ip(names["hub"], f"link add name to-{host} up master switch type veth peer name uplink netns {names[host]}")
            ip(names[host], f"address add {address}/24 dev uplink")
            ip(names[host], "link set uplink up")
        with inside(names["hub"]):
            yield names


def test_a_worker_that_is_cut_off_and_comes_back_with_a_stale_lease_spoils_nothing(hosts, tmp_path):
    traps, timing = Traps(tmp_path / "traps"), {"lease_seconds": 3, "sweep_seconds": 0.5}
    with ExitStack() as stack:
        urls = stack.enter_context(secure_servers(tmp_path / "servers", HUB))
        env = variables(**urls, **timing, data=tmp_path / "nothing") | traps.env
        workers = {
            host: Process(
                host, ["ip", "netns", "exec", hosts[host], *SLAPLINE, "worker", "segment"], tmp_path / host, env
            )
            for host in WORKER_HOSTS
        }
        stack.callback(process.stop, list(workers.values()))
        stack.enter_context(configured(**urls))
        subprocess.run([*SLAPLINE, "migrate"], check=True)
        instance = stack.enter_context(Instance(tmp_path, "--workers", "0", **urls, **timing))
        workers["a"].start()
        instance.run("agency", "create", "Bureau")
        token = instance.run("token", "create", "--agency", "Bureau")
        with transaction() as session:
            agency_id = agencies.named(session, "Bureau").id

        def submit(name):
            return ("submit", tmp_path / name, "--out", tmp_path / f"{name}-results")

        # Worker a has written crops, and is about to commit them, when its cable is pulled.
        sources = slap_files.write_files(tmp_path / "first", 8)
        traps.set(agency_id, "segment", "written")
        client = subprocess.Popen([*SLAPLINE, *submit("first")], env=instance.env | variables(token=token))
        stack.callback(client.kill)
        assert traps.catch(agency_id, "segment", "written", lambda: client.poll() is not None).pid == workers["a"].pid
        with transaction() as session:
            held = session.scalars(select(Job).where(Job.kind == "segment", Job.state == JobState.RUNNING)).one()
        ip(hosts["hub"], "link set to-a nomaster")
        workers["a"].signal(signal.SIGCONT)

        workers["b"].start()
        assert client.wait(300) == 0
        with transaction() as session:
            taken_over = session.get_one(Job, held.id)
        assert (taken_over.state, taken_over.worker == held.worker) == (JobState.DONE, False)

        # SIGTERM ends worker b cleanly, so the second batch shows that worker a is back at work.
        workers["b"].signal(signal.SIGTERM)
        wait_for(lambda: not workers["b"].running)
        ip(hosts["hub"], "link set to-a master switch")
        sources += slap_files.write_files(tmp_path / "second", 4)
        instance.run(*submit("second"), token=token)

        assert "job requeued" in workers["a"].log.read_text()
        damage = audit.audit_slaps(set(sources)) | audit.audit_bucket()
        assert damage == dict.fromkeys(damage, 0)
