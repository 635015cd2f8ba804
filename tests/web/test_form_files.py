import io
import os
from contextlib import ExitStack
from pathlib import Path

import pytest
from werkzeug.test import EnvironBuilder

from slapline.services.ingest import buffers
from slapline.store.objects import StoreDown
from slapline_web.form_files import BufferedRequest

PARTS = [os.urandom(200_000), b"", b"short", *(bytes([number]) for number in range(200))]


def request():
    files = [(io.BytesIO(part), f"{number}.png") for number, part in enumerate(PARTS)]
    return EnvironBuilder(method="POST", data={"files": files}).get_request(BufferedRequest)


@pytest.mark.parametrize("others_hold", [0, buffers._ARRIVING_BYTES])
def test_files_are_read_back_from_memory_or_from_one_file_and_then_let_go(others_hold):
    sent = request()
    open_files = len(list(Path("/proc/self/fd").iterdir()))
    with buffers.room_in_memory(others_hold), sent:
        streams = [file.stream for file in sent.files.getlist("files")]
        assert isinstance(streams[0], io.BytesIO) == (not others_hold)
        assert len(list(Path("/proc/self/fd").iterdir())) <= open_files + 1
        assert [stream.read(3) + stream.read() for stream in reversed(streams)] == PARTS[::-1]
        assert [stream.seek(0, io.SEEK_END) for stream in streams] == [len(part) for part in PARTS]
    with buffers.room_in_memory(buffers._ARRIVING_BYTES) as has_room:
        assert has_room


def test_uploads_take_turns_to_be_stored_and_give_up_on_a_store_that_hangs(monkeypatch):
    monkeypatch.setattr(buffers, "_LONGEST_WAIT_SECONDS", 0)
    with ExitStack() as turns:
        for size in (8 << 20, 8 << 20, 400_000):
            turns.enter_context(buffers.storing(size))
        with pytest.raises(StoreDown):
            turns.enter_context(buffers.storing(8 << 20))
    with buffers.storing(8 << 20):
        pass
