"""Delete the objects that no row names."""

from slapline.settings import settings
from slapline.store import collection

SECONDS = settings().sweep_seconds


def run() -> None:
    while collection.collect():
        pass
