"""Which services are down, for the health check and for a notice on every page."""

import time
from collections.abc import Callable
from functools import lru_cache

from flask import g

from slapline.settings import settings
from slapline.store import broker, objects
from slapline_web.errors import problem_of

# Without Postgres a request fails by itself, and says so.
PROBES: dict[str, Callable[[], object]] = {"redis": broker.ping, "s3": objects.ping}
_FRESH_SECONDS = 5


def probe(probes: dict[str, Callable[[], object]]) -> dict[str, str]:
    """A message for each service whose probe fails."""
    down = {}
    for name, ping in probes.items():
        try:
            ping()
        except Exception as error:
            down[name] = problem_of(error).message
    return down


def outages() -> list[str]:
    """As of a few seconds ago."""
    if "outages" not in g:
        g.outages = _outages(settings().redis_url, settings().s3_url, time.monotonic() // _FRESH_SECONDS)
    return list(g.outages)


@lru_cache(maxsize=1)
def _outages(*_key: object) -> list[str]:
    return list(probe(PROBES).values())
