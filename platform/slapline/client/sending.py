"""Sends files to a batch: small ones many to a request, large ones in pieces by tus."""

import base64
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from multiprocessing.pool import ThreadPool

from slapline.client.connection import ApiError, Connection
from slapline.client.journal import Journal
from slapline.inputs.folders import Found, open_input, size_of, unreadable
from slapline.results import Reason

PIECE_BYTES = 8 << 20
GROUP_FILES = 32
_NAMES_A_REQUEST = 150
"""So many of the longest names fit in a JSON request."""
_TUS = {"Tus-Resumable": "1.0.0"}


@dataclass(frozen=True, slots=True)
class Uploader:
    """Sends those of the `found` files that the journal does not show as sent."""

    connection: Connection
    batch_id: int
    journal: Journal
    found: Found
    advance: Callable[[int], None]
    """Called with each further number of bytes that has arrived."""

    def send(self) -> dict[int, Reason]:
        """Sends the files. Gives, by their index, those that could not be read or that the server would not take."""
        self._announce_all()
        unread: dict[int, Reason] = {}
        with ThreadPool(self.connection.parallel_requests) as pool:
            for failures in pool.imap_unordered(self._send_group, list(self._groups())):
                unread |= failures
        return unread

    def _announce_all(self) -> None:
        """Lets the batch say what it lacks if this command is stopped."""
        names = [name for index, (name, _) in enumerate(self.found) if not self.journal.is_sent(self.batch_id, index)]
        for start in range(0, len(names), _NAMES_A_REQUEST):
            page = names[start : start + _NAMES_A_REQUEST]
            self.connection.request("POST", f"batches/{self.batch_id}/announcements", json={"names": page})

    def _groups(self) -> Iterator[dict[int, int]]:
        """The files of each request: their sizes, by index."""
        group: dict[int, int] = {}
        for index, (name, path) in enumerate(self.found):
            size = size_of(path)
            if self.journal.is_sent(self.batch_id, index):
                self.advance(size)
            elif _needs_tus(name, size):
                yield {index: size}
            else:
                if len(group) == GROUP_FILES or sum(group.values()) + size > PIECE_BYTES:
                    yield group
                    group = {}
                group[index] = size
        if group:
            yield group

    def _send_group(self, group: dict[int, int]) -> dict[int, Reason]:
        first, size = next(iter(group.items()))
        unread = self._send_large(first, size) if _needs_tus(self.found[first][0], size) else self._send_small(group)
        self.journal.note_sent(self.batch_id, group.keys() - unread.keys())
        return unread

    def _send_small(self, group: dict[int, int]) -> dict[int, Reason]:
        parts, unread = [], {}
        for index in group:
            name, path = self.found[index]
            try:
                with open_input(path) as file:
                    parts.append(("files", (name, file.read(), "application/octet-stream")))
            except ConnectionError:
                raise
            except OSError as error:
                unread[index] = unreadable(error)
        if parts:
            self.connection.request("POST", f"batches/{self.batch_id}/files", fields=parts)
        self.advance(sum(group.values()))
        return unread

    def _send_large(self, index: int, size: int) -> dict[int, Reason]:
        try:
            with open_input(self.found[index][1]) as file:
                location, offset = self._resume(index) or self._create_upload(index, size)
                self.advance(offset)
                while offset < size:
                    file.seek(offset)
                    if not (piece := file.read(min(PIECE_BYTES, size - offset))):
                        self.connection.request("DELETE", location, _TUS)
                        return {index: Reason("unreadable", "The file shrank while it was being sent.")}
                    offset, before = self._append(location, offset, piece), offset
                    self.advance(offset - before)
        except ConnectionError:
            raise
        except OSError as error:
            return {index: unreadable(error)}
        except ApiError as error:
            if error.code != "too_large":
                raise
            return {index: Reason(error.code, str(error))}
        return {}

    def _create_upload(self, index: int, size: int) -> tuple[str, int]:
        name = base64.b64encode(self.found[index][0].encode()).decode()
        headers = {**_TUS, "Upload-Length": str(size), "Upload-Metadata": f"filename {name}"}
        location = self.connection.request("POST", f"batches/{self.batch_id}/uploads", headers).headers["Location"]
        self.journal.note_upload(self.batch_id, index, location)
        return location, 0

    def _resume(self, index: int) -> tuple[str, int] | None:
        location = self.journal.upload(self.batch_id, index)
        try:
            return (location, self._offset(location)) if location else None
        except ApiError as error:
            if error.status != 404:
                raise
            return None

    def _append(self, location: str, offset: int, piece: bytes) -> int:
        headers = {**_TUS, "Upload-Offset": str(offset), "Content-Type": "application/offset+octet-stream"}
        try:
            return int(self.connection.request("PATCH", location, headers, body=piece).headers["Upload-Offset"])
        except ApiError as error:
            # An earlier try got through, in whole or in part.
            if error.code != "wrong_offset":
                raise
            return self._offset(location)

    def _offset(self, location: str) -> int:
        return int(self.connection.request("HEAD", location, _TUS).headers["Upload-Offset"])


def _needs_tus(name: str, size: int) -> bool:
    # In a form, "%22" stands for a quotation mark and cannot stand for itself.
    return size > PIECE_BYTES or "%22" in name
