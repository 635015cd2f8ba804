"""Probes for load balancers and orchestrators."""

from collections.abc import Callable

from flask import Blueprint
from flask.typing import ResponseReturnValue

from slapline.services import fleet
from slapline.store import broker, objects
from slapline.store.tables.jobs import Queue
from slapline_web.access import public
from slapline_web.context import db
from slapline_web.errors import problem_of

blueprint = Blueprint("health", __name__)


@blueprint.get("/livez")
@public
def live() -> ResponseReturnValue:
    return {"status": "ok"}


@blueprint.get("/healthz")
@public
def ready() -> ResponseReturnValue:
    """200 when the platform can take a batch, or 503 with what stands in the way."""
    checks: dict[str, Callable[[], str | None]] = {
        "postgres": _missing_worker,
        "redis": broker.ping,
        "s3": objects.ping,
    }
    down = {}
    for name, check in checks.items():
        try:
            if lack := check():
                down["workers"] = lack
        except Exception as error:
            down[name] = problem_of(error).message
    return {"status": "down" if down else "ok", "down": down}, 503 if down else 200


def _missing_worker() -> str | None:
    workers = fleet.live_workers(db())
    return fleet.lack(workers, Queue.INGEST) or fleet.lack(workers, Queue.SEGMENT)
