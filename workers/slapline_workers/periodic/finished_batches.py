"""Mark the closed batches that have all their outcomes as finished."""

from slapline.services.ingest import finishing

SECONDS = 1


def run() -> None:
    finishing.note_finished()
