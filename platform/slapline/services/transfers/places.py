"""What a bucket and a folder have in common, for an import."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Protocol

from slapline.results import InputError


@dataclass(frozen=True, slots=True)
class Entry:
    """A file as a bucket or a folder lists it."""

    name: str
    """Its path below the prefix or the folder."""
    key: str
    """The name in a form that Postgres can store, and that `Place.entries` can go on from."""
    size: int
    version: str
    """Changes whenever the file does."""
    modified: datetime

    @property
    def digest(self) -> str:
        """Identifies this version of this file, so that no scan imports it twice."""
        return hashlib.sha256(f"{self.version}/{self.key}".encode()).hexdigest()[:32]


class PlaceUnavailable(InputError):
    """The whole bucket or folder cannot be used at present."""

    def __init__(self, message: str) -> None:
        super().__init__("unavailable", message)


class PlaceDown(PlaceUnavailable):
    """The bucket's server does not answer, or has a fault of its own. That may pass with nothing changed."""


class EntryUnreadable(InputError):
    """One file cannot be read, or is no longer the version that was listed."""

    def __init__(self, cause: str) -> None:
        super().__init__("unreadable", f"The file cannot be read: {cause}.")


class Place(Protocol):
    """A bucket or a folder that is open for reading."""

    def entries(self, after: str = "") -> Iterator[Entry]:
        """The files that follow the key `after`, always in the same order."""

    def read(self, entry: Entry, start: int, length: int) -> bytes:
        """A range of a file's bytes. Raises `EntryUnreadable` if the file has changed since it was listed."""
