"""Forget dead workers and abandoned uploads."""

from slapline.services import fleet, uploads
from slapline.store.database import transaction

SECONDS = 600


def run() -> None:
    with transaction() as session:
        fleet.forget_dead(session)
    uploads.expire()
