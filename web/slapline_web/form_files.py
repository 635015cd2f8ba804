"""Where the files of a multipart request wait until its view has read them."""

import io
from contextlib import ExitStack
from functools import cached_property
from tempfile import TemporaryFile
from typing import IO, Any, cast

from flask import Request

from slapline.services.ingest import buffers
from slapline.store.ranges import RangeReader


class BufferedRequest(Request):
    """Keeps its files in memory while the process has room, and otherwise in one nameless file on the disk.

    Werkzeug would write every slap over 500 kB to the disk, and hold any number of smaller ones in memory.
    """

    def _get_file_stream(self, *args: Any, **kwargs: Any) -> IO[bytes]:
        if self._overflow is None:
            return io.BytesIO()
        return cast(IO[bytes], _Section(self._overflow))

    @cached_property
    def _held(self) -> ExitStack:
        return ExitStack()

    @cached_property
    def _overflow(self) -> IO[bytes] | None:
        """The file for all its parts, or None if they fit in memory."""
        if self.content_length and self._held.enter_context(buffers.room_in_memory(self.content_length)):
            return None
        return self._held.enter_context(TemporaryFile())

    def close(self) -> None:
        with self._held:
            super().close()


class _Section(RangeReader):
    """A part at the end of a shared file, since a request may have more parts than a process may open files."""

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(0, self._read_range)
        self._file = file
        self._start = file.seek(0, io.SEEK_END)

    def write(self, data: Any) -> int:
        """Append. Each part is whole before the next begins."""
        self.size += len(data)
        return self._file.write(data)

    def _read_range(self, start: int, length: int) -> bytes:
        self._file.seek(self._start + start)
        return self._file.read(length)
