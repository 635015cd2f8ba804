"""Postgres, Redis and MinIO as child processes: on loopback, behind a password, with their data in one folder."""

import os
import pwd
import random
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import psycopg2
import redis
import urllib3

from slapline.local import StartError, programs
from slapline.local.process import Process

LOOPBACK = "127.0.0.1"
ACCOUNT = "slapline"
APPLICATION_ROLE = "slapline_app"
# A process reaches its working folder by this path even when a parent folder, such as /root, is closed to its user.
_OWN_FOLDER = "/proc/self/cwd"
_TRASH_AT_A_TIME = 1000
# Below Linux's range for outgoing connections, one of which could take a port while its server restarts.
_PORTS = range(20_000, 32_000)

_reservations: list[socket.socket] = []


@dataclass(frozen=True)
class Server:
    process: Process
    url: str


def free_port() -> int:
    """A port that nothing listens on, and that no other Slapline process is given while this one lives."""
    while True:
        port = random.SystemRandom().choice(_PORTS)
        if is_free(LOOPBACK, port) and _reserve(port):
            return port


def _reserve(port: int) -> bool:
    """Take a name in Linux's abstract socket namespace, which serves as a lock that ends with the process."""
    reservation = socket.socket(socket.AF_UNIX)
    try:
        reservation.bind(f"\0slapline-port-{port}")
    except OSError:
        reservation.close()
        return False
    _reservations.append(reservation)
    return True


def is_free(host: str, port: int) -> bool:
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError:
        return False
    return True


def address_of(host: str, port: int) -> str:
    """The URL by which this machine reaches a web server that listens on `host`."""
    host = {"0.0.0.0": LOOPBACK, "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def answers_ok(url: str, ca_file: Path | None = None) -> bool:
    try:
        with urllib3.PoolManager(ca_certs=ca_file, retries=False, timeout=10) as http:
            return http.request("GET", url).status == 200
    except urllib3.exceptions.HTTPError:
        return False


def redis_answers(url: str) -> bool:
    try:
        with redis.Redis.from_url(url, socket_timeout=10) as client:
            return bool(client.ping())
    except redis.RedisError:
        return False


def postgres_server(data: Path, password: str) -> Server:
    folder, port = data / "postgres", free_port()
    user = _postgres_user(folder)
    binaries = programs.program_folder(programs.POSTGRES, user)
    if not folder.exists():
        _create_cluster(binaries, folder, password, user)
    address = f"{ACCOUNT}:{password}@{LOOPBACK}:{port}/postgres"

    def answers() -> bool:
        try:
            psycopg2.connect(f"postgresql://{address}", connect_timeout=10).close()
        except psycopg2.OperationalError:
            return False
        return True

    options = [f"--port={port}", f"--listen-addresses={LOOPBACK}", "--unix-socket-directories="]
    options.append(f"--max-connections={200 + 5 * (os.cpu_count() or 1)}")  # each core has a worker
    # By default a failed statement is logged with its values, which may be names or a password's hash.
    options += ["--log-min-error-statement=panic", "--log-error-verbosity=terse"]
    process = Process(
        "postgres",
        [binaries / "postgres", "-D", _OWN_FOLDER, *options],
        data / "logs/postgres.log",
        cwd=folder,
        user=user,
        answers=answers,
        stop_signal=signal.SIGINT,  # SIGTERM would wait for every client to leave
    )
    return Server(process, f"postgresql+psycopg2://{address}")


def redis_server(data: Path, password: str) -> Server:
    folder, port = data / "redis", free_port()
    folder.mkdir(mode=0o700, exist_ok=True)
    # The password goes in a file because any user can read a command line.
    (folder / "redis.conf").write_text(
        f'bind {LOOPBACK}\nport {port}\nrequirepass {password}\nappendonly yes\nsave ""\n'
    )
    url = f"redis://:{password}@{LOOPBACK}:{port}/0"
    command: list[str | Path] = [programs.program_folder(programs.REDIS) / "redis-server", "redis.conf"]
    process = Process("redis", command, data / "logs/redis.log", cwd=folder, answers=lambda: redis_answers(url))
    return Server(process, url)


def minio_server(data: Path, password: str) -> Server:
    folder, address = data / "minio", f"{LOOPBACK}:{free_port()}"
    folder.mkdir(mode=0o700, exist_ok=True)
    minio = programs.program_folder(programs.MINIO) / "minio"
    process = Process(
        "minio",
        # --no-compat spares the MD5 of each object, which nothing here reads. Requests are checked by their SHA-256.
        [minio, "server", "--quiet", "--no-compat", "--address", address, "--certs-dir", "certs", "objects"],
        data / "logs/minio.log",
        env={
            "MINIO_ROOT_USER": ACCOUNT,
            "MINIO_ROOT_PASSWORD": password,
            "MINIO_BROWSER": "off",
            "MINIO_UPDATE": "off",
        },
        cwd=folder,
        answers=lambda: answers_ok(f"http://{address}/minio/health/cluster"),
        housekeeping=lambda: _empty_trash(folder / "objects/.minio.sys/tmp/.trash"),
    )
    return Server(process, f"http://{ACCOUNT}:{password}@{address}/slapline")


def _empty_trash(trash: Path) -> None:
    """Remove deleted objects from MinIO's trash folder, where it would keep them for up to five minutes."""
    with suppress(OSError), os.scandir(trash) as entries:
        for entry in islice(entries, _TRASH_AT_A_TIME):
            if entry.is_dir():
                shutil.rmtree(entry, ignore_errors=True)
            else:
                Path(entry).unlink(missing_ok=True)


def _postgres_user(folder: Path) -> pwd.struct_passwd | None:
    """The user to run Postgres as if we are root, which Postgres refuses to run as."""
    if os.geteuid() != 0:
        return None
    if folder.exists() and folder.stat().st_uid != 0:
        return pwd.getpwuid(folder.stat().st_uid)
    try:
        return pwd.getpwnam("postgres")
    except KeyError:
        return pwd.getpwnam("nobody")


def _create_cluster(binaries: Path, folder: Path, password: str, user: pwd.struct_passwd | None) -> None:
    """Run initdb. It works in a draft folder, so that an interrupted first start leaves no half-made database."""
    draft = folder.with_suffix(".draft")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(mode=0o700)
    with tempfile.TemporaryFile("w") as secret:
        secret.write(password)
        secret.flush()
        if user:
            os.chown(draft, user.pw_uid, user.pw_gid)
            os.fchown(secret.fileno(), user.pw_uid, user.pw_gid)
        options = [f"--username={ACCOUNT}", f"--pwfile=/proc/self/fd/{secret.fileno()}", "--auth=scram-sha-256"]
        # Postgres's own locale, so that neither an absent nor an upgraded one of the system's can matter.
        options += ["--encoding=UTF8", "--locale=C", "--locale-provider=builtin", "--builtin-locale=C.UTF-8"]
        done = subprocess.run(
            [binaries / "initdb", "-D", _OWN_FOLDER, *options],
            cwd=draft,
            pass_fds=[secret.fileno()],
            capture_output=True,
            text=True,
            **programs.as_user(user),
        )
    if done.returncode:
        raise StartError(f"Could not create the database in {folder}:\n{done.stderr}")
    draft.rename(folder)
