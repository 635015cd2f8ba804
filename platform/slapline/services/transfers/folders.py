"""A folder on the workers' machines that the operator has allowed an agency to import."""

import os
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import quote_from_bytes, unquote_to_bytes

from slapline.formats.names import is_system_file
from slapline.results import InputError
from slapline.services.transfers.places import Entry, EntryUnreadable, PlaceUnavailable
from slapline.settings import settings


def allowed(agency_id: int) -> list[Path]:
    """The folders that `SLAPLINE_IMPORT_FOLDERS` gives the agency."""
    pairs = [pair.partition("=") for pair in settings().import_folders.split(",")]
    return [Path(folder) for owner, _, folder in pairs if owner == str(agency_id)]


def parse(agency_id: int, text: str) -> Path:
    """The path of an allowed folder. The disk is not looked at, since a web server need not have the folder."""
    path = Path(os.path.normpath(text.strip()))
    if not text.isprintable() or not any(path.is_relative_to(root) for root in allowed(agency_id)):
        raise InputError("folder_not_allowed", "The operator has not allowed this folder for your agency.")
    return path


def connect(agency_id: int, text: str) -> "OpenFolder":
    """Open a folder. Raises `InputError` unless it is allowed, also once its links have been followed."""
    path = parse(agency_id, text).resolve()
    if not any(path.is_relative_to(root.resolve()) for root in allowed(agency_id)):
        raise InputError("folder_not_allowed", "The folder is a link that leads out of the allowed ones.")
    return OpenFolder(path)


@dataclass(frozen=True, slots=True)
class OpenFolder:
    """A folder as a `Place`. No link in it is followed. Keys are percent-encoded, since a name may be any bytes."""

    root: Path

    def entries(self, after: str = "") -> Iterator[Entry]:
        try:
            yield from self._walk((), tuple(after.split("/")) if after else ())
        except OSError as error:
            raise PlaceUnavailable(f"The folder cannot be listed: {error.strerror}.") from error

    def _walk(self, folder: tuple[str, ...], after: tuple[str, ...]) -> Iterator[Entry]:
        with os.scandir(self.root / _decoded("/".join(folder))) as children:
            named = sorted((quote_from_bytes(os.fsencode(child.name)), child) for child in children)
        for name, child in named:
            parts = (*folder, name)
            was_listed = parts < after[: len(parts)] or parts == after
            if was_listed or is_system_file(child.name):
                continue
            try:
                status = child.stat(follow_symlinks=False)
            except FileNotFoundError:
                continue
            if stat.S_ISDIR(status.st_mode) and os.access(child, os.R_OK | os.X_OK):
                yield from self._walk(parts, after)
            else:
                key = "/".join(parts)
                changed = datetime.fromtimestamp(status.st_ctime, UTC)
                yield Entry(_decoded(key), key, status.st_size, _version(status), changed)

    def read(self, entry: Entry, start: int, length: int) -> bytes:
        path = self.root / entry.name
        try:
            if path.resolve() != path or not path.is_file():
                raise EntryUnreadable("it is a link, a device or a closed folder, or it has gone")
            with os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
                file.seek(start)
                data = file.read(length)
                if _version(os.fstat(file.fileno())) != entry.version:
                    raise EntryUnreadable("it changed while it was being read")
        except OSError as error:
            raise EntryUnreadable(str(error.strerror)) from error
        return data


def _decoded(key: str) -> str:
    return os.fsdecode(unquote_to_bytes(key))


def _version(status: os.stat_result) -> str:
    return f"{status.st_size}-{status.st_mtime_ns}"
