"""Where the files of a multipart request wait until its view has read them."""

import io
from contextlib import ExitStack
from functools import cached_property
from tempfile import TemporaryFile
from typing import IO, Any, cast

from flask import Request

from slapline.services.ingest import buffers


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


class _Section(io.RawIOBase):
    """A part at the end of a shared file, since a request may have more parts than a process may open files."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._start = file.seek(0, io.SEEK_END)
        self._size = 0
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        """Append. Each part is whole before the next begins."""
        self._size += len(data)
        return self._file.write(data)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._size}
        self._position = origins[whence] + offset
        return self._position

    def read(self, size: int = -1) -> bytes:
        rest = max(self._size - self._position, 0)
        self._file.seek(self._start + self._position)
        data = self._file.read(rest if size < 0 else min(size, rest))
        self._position += len(data)
        return data
