"""Logs as one JSON object a line. They carry ids and counts, never file names, subjects, images or secrets."""

import json
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime

from slapline.settings import settings

_context: ContextVar[dict[str, object]] = ContextVar("log_context")
_BUILT_IN = {*vars(logging.makeLogRecord({})), "message", "asctime"}
# Libraries quote the URL of a service that they cannot reach.
_URL_LOGIN = re.compile(r"(?<=://)[^/\s\"]*@")


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **_context.get({}),
            **{name: value for name, value in vars(record).items() if name not in _BUILT_IN},
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return _URL_LOGIN.sub("***@", json.dumps(line, default=str))


def configure() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    for package in ("slapline", "slapline_web", "slapline_workers"):
        logging.getLogger(package).setLevel(settings().log_level)


@contextmanager
def about(**ids: object) -> Iterator[None]:
    """Add these fields to every line that is logged inside."""
    token = _context.set({**_context.get({}), **ids})
    try:
        yield
    finally:
        _context.reset(token)
