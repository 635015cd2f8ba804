"""The folder that `slapline segment` and `slapline submit` write."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from slapline.output.tables import RESULTS, TABLES, UNFINISHED
from slapline.results import InputError

SEGMENT_JOURNAL, SUBMIT_JOURNAL = ".slapline-segment", ".slapline-submit"
"""Where each command keeps what it needs to go on after an interruption."""
_LOCK = ".slapline-lock"
_FOLDERS = ("crops", "overlays", "transactions")


def output_paths(folder: Path) -> list[Path]:
    """What a run writes, and so must not take as input when `folder` lies among the inputs."""
    names = (*TABLES, *map(UNFINISHED.format, TABLES), *_FOLDERS, SEGMENT_JOURNAL, SUBMIT_JOURNAL, _LOCK)
    return [folder / name for name in names]


def is_output(folder: Path) -> bool:
    """Whether a run, finished or not, has written into the folder."""
    return any((folder / name).exists() for name in (RESULTS, SEGMENT_JOURNAL, SUBMIT_JOURNAL))


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Makes the folder, and keeps every other run out of it. The system frees the lock however the process ends."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / _LOCK, blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise InputError("busy", f"Another run is writing to {folder}. Wait for it, or choose another --out.") from None
    try:
        yield
    finally:
        lock.release()


def remove_tables(folder: Path) -> None:
    """Removes an earlier run's results. They would name crops that the new run is about to replace."""
    for name in TABLES:
        (folder / name).unlink(missing_ok=True)


def write_file(folder: Path, relative: str, data: bytes) -> None:
    """Writes a file under `folder`. `relative` is a path from `slapline.output.paths`."""
    path = folder / relative
    try:
        file = path.open("xb")
    except (FileExistsError, FileNotFoundError):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)  # Overwriting in place makes ext4 wait for the disk.
        file = path.open("wb")
    with file:
        file.write(data)
