"""Postgres, Redis and MinIO as a large agency runs them, with the means to break each.

Each class takes a folder and the `ExitStack` that stops its servers. Linux ends a server with the thread that
started it, so call the methods from threads that last for the whole run.
"""

import os
import secrets
import shutil
import signal
import subprocess
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import psycopg2
import redis

from slapline.local import process
from slapline.local.process import Process
from slapline.local.servers import ACCOUNT, LOOPBACK, free_port, minio_server, postgres_server, redis_server
from tests.instances import wait_for
from tests.web.relay import relay_to_port

HAS_PGBOUNCER = bool(shutil.which("pgbouncer"))
CAN_MOUNT = os.geteuid() == 0


def port_of(server):
    return urlsplit(server.url).port


def _url_at(server, port):
    return server.url.replace(f":{port_of(server)}/", f":{port}/")


class Postgres:
    """A primary with a synchronous standby, behind PgBouncer in transaction mode. Without PgBouncer, a lone server."""

    def __init__(self, folder, stack):
        stack.callback(self._stop)
        self._folder, self._password = folder, secrets.token_hex(16)
        self.primary = self._standby = self._bouncer = None
        self.primary = self._start(self._new_home())
        self.url = self.primary.url
        if HAS_PGBOUNCER:
            self.add_standby()
            self._execute(self.primary, "ALTER SYSTEM SET synchronous_standby_names = '*'")
            self.primary.process.signal(signal.SIGHUP)
            self._start_bouncer()

    def _stop(self):
        for server in filter(None, (self.primary, self._standby)):
            process.stop([server.process], seconds=5)
        if self._bouncer:
            self._bouncer.kill()

    def crash(self):
        """Postgres gives each of its processes a session of its own, so they are killed one by one."""
        pid = self.primary.process.pid
        os.kill(pid, signal.SIGSTOP)
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            os.kill(int(child), signal.SIGKILL)
        self.primary.process.kill()

    def restart(self):
        # Postgres refuses to start until the last of its old processes has gone.
        wait_for(self._try_to_start, what="Postgres to start")

    def _try_to_start(self):
        server = self.primary.process
        server.start()
        wait_for(lambda: server.answers() or not server.running)
        return server.running

    def send_clients_to_the_standby(self):
        """After a crash. The standby refuses to write until it is promoted."""
        shutil.rmtree(self.primary.process.cwd)
        self.primary, self._standby = self._standby, None
        self._configure_bouncer()
        self._bouncer.signal(signal.SIGHUP)

    def promote(self):
        """Its commits then wait for `add_standby`."""
        self._execute(self.primary, "SELECT pg_promote()")

    def add_standby(self):
        home, server = self._new_home(), self.primary.process
        program = Path(server.command[0]).with_name("pg_basebackup")
        options = ["--write-recovery-conf", "--checkpoint=fast", "--no-sync", "--no-manifest"]
        subprocess.run([program, "-d", _plain(self.primary.url), "-D", home / "postgres", *options], check=True)
        if server.user:
            subprocess.run(["chown", "-R", server.user.pw_name, home / "postgres"], check=True)
        self._standby = self._start(home)

    def _new_home(self):
        home = self._folder / f"postgres-{secrets.token_hex(4)}"
        home.mkdir()
        return home

    def _start(self, home):
        server = postgres_server(home, self._password)
        # No fault cuts the power, so what the kernel has is safe.
        server.process.command += ["--fsync=off", "--wal-keep-size=256MB", "--wal-retrieve-retry-interval=500ms"]
        process.start([server.process])
        return server

    def _execute(self, server, statement):
        with closing(psycopg2.connect(_plain(server.url))) as connection:
            connection.autocommit = True
            connection.cursor().execute(statement)

    def _start_bouncer(self):
        home, port = self._folder / "pgbouncer", free_port()
        home.mkdir()
        (home / "users").write_text(f'"{ACCOUNT}" "{self._password}"\n')
        self.url = _url_at(self.primary, port)
        user = self.primary.process.user
        self._bouncer = Process("pgbouncer", ["pgbouncer", "pgbouncer.ini"], home / "log", cwd=home, user=user)
        self._bouncer.answers = lambda: _answers(self.url)
        self._configure_bouncer()
        process.start([self._bouncer])

    def _configure_bouncer(self):
        (self._bouncer.cwd / "pgbouncer.ini").write_text(
            f"[databases]\npostgres = host={LOOPBACK} port={port_of(self.primary)}\n"
            f"[pgbouncer]\nlisten_addr = {LOOPBACK}\nlisten_port = {urlsplit(self.url).port}\nunix_socket_dir =\n"
            "auth_type = scram-sha-256\nauth_file = users\npool_mode = transaction\n"
            "max_client_conn = 1000\ndefault_pool_size = 100\nserver_login_retry = 1\n"
        )


def _plain(url):
    return url.replace("+psycopg2", "")


def _answers(url):
    try:
        psycopg2.connect(_plain(url)).close()
    except psycopg2.OperationalError:
        return False
    return True


class Redis:
    """A primary and its replica, behind one address."""

    def __init__(self, folder, stack):
        password, servers = secrets.token_hex(16), []
        for name in ("redis-1", "redis-2"):
            (folder / name).mkdir()
            servers.append(redis_server(folder / name, password))
            servers[-1].process.command += ["--masterauth", password, "--repl-diskless-sync-delay", "0"]
            stack.callback(servers[-1].process.kill)
        self.primary, self._replica = servers
        process.start([server.process for server in servers])
        self._follow()
        self._address = stack.enter_context(relay_to_port(port_of(self.primary)))
        self.url = _url_at(self.primary, self._address.server_address[1])

    def crash(self):
        self.primary.process.kill()

    def restart_empty(self):
        shutil.rmtree(self.primary.process.cwd / "appendonlydir")
        process.start([self.primary.process])

    def swap_roles(self):
        """The old primary becomes a read-only replica, and keeps the connections that it has."""
        with redis.Redis.from_url(self._replica.url) as replica:
            wait_for(lambda: replica.info("replication")["master_link_status"] == "up")
            replica.replicaof("NO", "ONE")
        self.primary, self._replica = self._replica, self.primary
        self._follow()

    def send_clients_to_the_primary(self):
        self._address.port = port_of(self.primary)

    def _follow(self):
        with redis.Redis.from_url(self._replica.url) as replica:
            replica.replicaof(LOOPBACK, port_of(self.primary))


class Store:
    """MinIO, behind an address that can lead to a proxy instead. As root, its disk is one in memory that can fill."""

    _DISK = "50%"  # of the memory

    def __init__(self, folder, stack):
        self._server = minio_server(folder, secrets.token_hex(16))
        if CAN_MOUNT:
            self._mounter = self._put_on_its_own_disk()
            stack.callback(self._mounter.kill)
        stack.callback(self._server.process.kill)
        process.start([self._server.process])
        self.port = port_of(self._server)
        self.address = stack.enter_context(relay_to_port(self.port))
        self.url = _url_at(self._server, self.address.server_address[1])

    def crash(self):
        self._server.process.kill()

    def restart(self):
        process.start([self._server.process])

    @property
    def disk(self):
        """The path by which this process reaches the disk."""
        return Path(f"/proc/{self._mounter.pid}/cwd")

    def resize_disk(self, size=_DISK):
        inside = ["nsenter", "--mount", "--target", str(self._mounter.pid)]
        subprocess.run([*inside, "mount", "-o", f"remount,size={size}", self._server.process.cwd], check=True)

    def _put_on_its_own_disk(self):
        """Gives the process in whose mount namespace the disk is. The disk goes with it, however the run ends."""
        minio = self._server.process
        script = f'mount -t tmpfs -o size={self._DISK} store "$0" && cd "$0" && touch mounted && exec sleep infinity'
        mounter = Process("disk", ["unshare", "--mount", "sh", "-c", script, minio.cwd], minio.log)
        mounter.answers = lambda: Path(f"/proc/{mounter.pid}/cwd/mounted").exists()
        process.start([mounter])
        minio.command = ["nsenter", "--mount", "--wd", "--target", str(mounter.pid), *minio.command]
        return mounter
