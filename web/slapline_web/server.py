"""The application under gunicorn."""

from flask import Flask
from gunicorn.app.base import BaseApplication

from slapline import logs
from slapline_web.app import create_app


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
    """There is no access log, because the link that sets a password is a secret."""
    logs.configure()
    options = {
        "bind": f"[{host}]:{port}" if ":" in host else f"{host}:{port}",
        "workers": processes,
        # A slow upload holds a thread, and no timeout applies to it.
        "worker_class": "gthread",
        "threads": 16,
        "preload_app": True,
        "graceful_timeout": 10,
        # Its path is the same for all of a user's instances.
        "control_socket_disable": True,
    }
    _Gunicorn(options).run()
