"""Start the scans of imported buckets and folders that are due."""

from slapline.services.transfers import sources

SECONDS = 5


def run() -> None:
    sources.start_due()
