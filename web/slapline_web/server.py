"""The application under gunicorn."""

import socket
import struct
from contextlib import suppress
from typing import Any

from flask import Flask
from gunicorn.app.base import BaseApplication
from gunicorn.util import close_graceful
from gunicorn.workers.gthread import ThreadWorker

from slapline import logs
from slapline.memory import keep_freed_memory, share_one_heap
from slapline.settings import settings
from slapline_web import capacity
from slapline_web.app import create_app

# A proxy must be the one to close an idle connection, or it may send a request just as we close. Caddy waits 120 s.
KEEP_ALIVE_SECONDS = 130


class _Worker(ThreadWorker):  # type: ignore[misc]
    """gunicorn's threaded worker, made proof against clients that fall silent, as sleeping laptops do."""

    def run(self) -> None:
        # gunicorn would wait for such a client for ever. Each connection inherits these timeouts from its listener.
        timeval = struct.pack("ll", settings().silence_seconds, 0)
        for listener in self.sockets:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, timeval)
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, timeval)
        super().run()

    def handle(self, connection: Any) -> Any:
        keep_open = super().handle(connection)
        if not keep_open:
            # gunicorn gives each client 2 s to close, and accepts no request meanwhile. So we wait in this thread.
            with suppress(OSError):
                close_graceful(connection.sock.dup())
                connection.sock.shutdown(socket.SHUT_RD)
        return keep_open


class _Gunicorn(BaseApplication):  # type: ignore[misc]
    def __init__(self, options: dict[str, object]) -> None:
        self._options = options
        super().__init__()

    def load_config(self) -> None:
        for name, value in self._options.items():
            self.cfg.set(name, value)

    def load(self) -> Flask:
        return create_app()


def serve(host: str, port: int, processes: int) -> None:
    """Serve until SIGTERM. There is no access log, because addresses can hold names and subjects."""
    logs.configure()
    share_one_heap()
    keep_freed_memory()
    options = {
        "bind": f"[{host}]:{port}" if ":" in host else f"{host}:{port}",
        "workers": processes,
        "worker_class": _Worker,
        "threads": capacity.THREADS,
        "keepalive": KEEP_ALIVE_SECONDS,
        "preload_app": True,
        "graceful_timeout": 10,
        # Its path is the same for all of a user's instances.
        "control_socket_disable": True,
    }
    _Gunicorn(options).run()
