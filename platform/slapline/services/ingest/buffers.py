"""Bounds the memory that uploads take in one web process, however many clients send at once."""

import io
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from tempfile import TemporaryFile
from typing import IO

from slapline.store.objects import StoreDown

_ARRIVING_BYTES = 9 << 20
"""Room for one full request of our clients. Others wait on the disk, which costs little."""
_STORING_BYTES = 17 << 20
"""Room for two, so that one is read while the other waits for the store. Each is held twice: as files and as a pack."""
_LONGEST_WAIT_SECONDS = 30


class _Budget:
    """A number of bytes that threads share."""

    def __init__(self, size: int) -> None:
        self._free = size
        self._changed = threading.Condition()

    @contextmanager
    def taking(self, size: int, seconds: float) -> Iterator[bool]:
        """Hold `size` bytes if they come free within `seconds`, and say whether they did."""
        with self._changed:
            taken = size if self._changed.wait_for(lambda: self._free >= size, seconds) else 0
            self._free -= taken
        try:
            yield taken == size
        finally:
            with self._changed:
                self._free += taken
                self._changed.notify_all()


_arriving = _Budget(_ARRIVING_BYTES)
_storing = _Budget(_STORING_BYTES)


def room_in_memory(size: int) -> AbstractContextManager[bool]:
    """Whether so many bytes may arrive in memory. It never waits, since a silent client may be holding the room."""
    return _arriving.taking(size, 0)


@contextmanager
def buffer(size: int) -> Iterator[IO[bytes]]:
    """A place for up to `size` bytes that a client is sending: memory if there is room, or else a nameless file."""
    with room_in_memory(size) as has_room, io.BytesIO() if has_room else TemporaryFile() as file:
        yield file


@contextmanager
def storing(size: int) -> Iterator[None]:
    """Wait for the turn to read so many bytes that have arrived, and to store them."""
    with _storing.taking(size, _LONGEST_WAIT_SECONDS) as has_turn:
        if not has_turn:
            raise StoreDown("The object store does not keep up with the uploads.")
        yield
