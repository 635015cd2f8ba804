import os
import re
import signal
import socket
from pathlib import Path

import psycopg2
import pytest
import redis
import urllib3
from dotenv import dotenv_values
from sqlalchemy import text
from sqlalchemy.exc import IntegrityError, ProgrammingError

from slapline.local import StartError
from slapline.local.instance import load_secrets
from slapline.local.process import MAX_LOG_BYTES, Process
from slapline.local.servers import answers_ok, free_port
from slapline.store import objects
from slapline.store.database import transaction
from tests.instances import Instance, descendants, wait_for


def alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def listening_addresses(pids):
    sockets = set()
    for pid in pids:
        for descriptor in Path(f"/proc/{pid}/fd").iterdir():
            try:
                sockets.add(str(descriptor.readlink()))
            except OSError:
                continue
    tables = [path for path in map(Path, ("/proc/net/tcp", "/proc/net/tcp6")) if path.exists()]
    rows = [line.split() for path in tables for line in path.read_text().splitlines()[1:]]
    return [row[1].partition(":")[0] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in sockets]


def test_every_server_listens_on_loopback_only(live):
    addresses = listening_addresses(live.children().values())
    ipv6_loopback = "00000000000000000000000001000000"
    assert [address for address in addresses if address != ipv6_loopback] == ["0100007F"] * 4


def test_every_server_wants_its_password(live):
    ports = {
        name: urllib3.util.parse_url(url).port
        for name, url in dotenv_values(live.data / "instance.env").items()
        if name.endswith("_URL")
    }
    with pytest.raises(psycopg2.OperationalError, match="password authentication failed"):
        psycopg2.connect(host="127.0.0.1", port=ports["SLAPLINE_DATABASE_URL"], user="slapline", password="slapline")
    with pytest.raises(redis.AuthenticationError):
        redis.Redis("127.0.0.1", ports["SLAPLINE_REDIS_URL"]).ping()
    assert urllib3.request("GET", f"http://127.0.0.1:{ports['SLAPLINE_S3_URL']}/slapline").status == 403


def test_secrets_stay_in_files_that_only_the_owner_reads(live):
    secrets = re.findall("[0-9a-f]{48}", (live.data / "secrets.json").read_text())
    assert len(set(secrets)) == 5
    for name in (".", "secrets.json", "instance.env", "logs", "postgres", "redis", "minio"):
        assert (live.data / name).stat().st_mode & 0o077 == 0, name
    children = live.children()
    commands = [Path(f"/proc/{pid}/cmdline").read_text() for pid in children.values()]
    visible = "".join([live.output, *commands, *map(live.log, children)])
    assert not [secret for secret in secrets if secret in visible]


def test_the_values_of_a_failed_statement_stay_out_of_the_databases_log(live_store):
    with pytest.raises(IntegrityError), transaction() as session:
        session.execute(text("INSERT INTO users (name, password_hash) VALUES ('ann', 'hush')"))
    assert "violates not-null" in live_store.log("postgres") and "hush" not in live_store.log("postgres")


def test_the_application_does_not_connect_as_the_owner_of_the_audit_log(live_store):
    with pytest.raises(ProgrammingError, match="must be owner"), transaction() as session:
        session.execute(text("DROP TRIGGER append_only ON audit_events"))


def test_the_secrets_of_an_earlier_release_are_kept_and_completed(tmp_path):
    (tmp_path / "secrets.json").write_text('{"database_url": "old"}')
    first = load_secrets(tmp_path)
    assert (first["database_url"], len(first), load_secrets(tmp_path)) == ("old", 5, first)


def test_a_deleted_object_leaves_the_disk(live_store):
    mark = os.urandom(16)

    def on_disk():
        try:
            return any(mark in path.read_bytes() for path in (live_store.data / "minio").rglob("part.1"))
        except FileNotFoundError:
            return True

    objects.put("marked", mark + bytes(1 << 20))
    assert on_disk()
    objects.delete(["marked"])
    wait_for(lambda: not on_disk(), 60)


def test_a_second_start_in_the_same_folder_is_refused_and_harms_nothing(live):
    second = live.call("up")
    assert second.returncode == 1
    assert "already runs" in second.stderr
    assert "agree" in live.run("check")


def test_a_port_in_use_is_named(tmp_path):
    instance = Instance(tmp_path)
    with socket.create_server(("127.0.0.1", instance.port)):
        refused = instance.call("up", "--port", instance.port)
    assert refused.returncode == 1
    assert f"port {instance.port}" in refused.stderr


def test_a_command_says_when_no_instance_runs(tmp_path):
    refused = Instance(tmp_path).call("check")
    assert refused.returncode == 2
    assert refused.stderr.startswith("No instance runs in")


@pytest.mark.parametrize(
    ("setting", "url", "words"),
    [
        ("database_url", "postgresql://me:hush@{}/any", "Postgres: connection"),
        ("redis_url", "redis://:hush@{}", "Redis: Error"),
        ("s3_url", "http://me:hush@{}/any", "The object store does not answer"),
    ],
)
def test_an_outside_server_that_is_down_is_named_without_its_password(servers, tmp_path, setting, url, words):
    instance = Instance(tmp_path, **servers.urls("any") | {setting: url.format(f"127.0.0.1:{free_port()}")})
    refused = instance.call("up", "--port", instance.port)
    assert (refused.returncode, "hush" in refused.stderr) == (1, False)
    assert refused.stderr.startswith(words) and "refused" in refused.stderr


def test_a_database_whose_secrets_are_lost_gets_no_new_ones(tmp_path):
    (tmp_path / "postgres").mkdir()
    with pytest.raises(StartError, match=r"secrets\.json is missing"):
        load_secrets(tmp_path)


def test_a_log_is_trimmed_even_when_its_copy_cannot_be_written(tmp_path):
    log = tmp_path / "web.log"
    with log.open("wb") as file:
        file.truncate(MAX_LOG_BYTES + 1)
    (tmp_path / "web.log.1").mkdir()
    Process("web", [], log).trim_log()
    assert log.stat().st_size == 0


def test_an_instance_restarts_its_processes_stops_cleanly_and_keeps_its_data(live, tmp_path):
    """`live` runs beside it."""
    instance = Instance(tmp_path, "--workers", "1")
    with instance:
        assert answers_ok(f"{instance.url}/healthz")
        assert f"{instance.url}/password#" in instance.output
        instance.run("agency", "create", "Bureau")
        token = instance.run("token", "create", "--agency", "Bureau")

        before = instance.children()
        web_workers = descendants(before["web"])
        os.kill(before["web"], signal.SIGKILL)
        wait_for(lambda: instance.children().get("web") not in (None, before["web"]))
        wait_for(lambda: answers_ok(f"{instance.url}/healthz"))
        assert not any(map(alive, web_workers))

        family = descendants(instance.process.pid)
        instance.process.send_signal(signal.SIGINT)
        assert instance.process.wait(90) == 0
        assert not any(map(alive, family))
        assert "database system is shut down" in instance.log("postgres")

    with instance:
        batches = urllib3.request("GET", f"{instance.url}/api/v1/batches", headers={"Authorization": f"Bearer {token}"})
        assert batches.status == 200

        family = descendants(instance.process.pid)
        instance.process.kill()
        wait_for(lambda: not any(map(alive, family)))
    assert answers_ok(f"{live.url}/healthz")
