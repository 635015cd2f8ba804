"""The input files under the paths that a user names."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from slapline.formats.archives import InputFile, unpack
from slapline.formats.names import clean_name, is_litter
from slapline.results import Reason


def find_files(paths: Iterable[Path], skip: Iterable[Path] = ()) -> list[tuple[str, Path]]:
    """Each file once, with its name: its path from the deepest folder that holds all of `paths`.

    What is in `skip` is left out of folders. A folder that cannot be listed counts as a file, so that it gets a result.
    """
    given = [Path(os.path.abspath(path)) for path in paths]  # noqa: PTH100  # `resolve` would rename links.
    if not given:
        return []
    root = os.path.commonpath([path if path.is_dir() else path.parent for path in given])
    skipped = {identity for path in skip if (identity := _identity(path))}
    files = dict.fromkeys(file for path in given for file in _walk(path, skipped))
    return [(clean_name(str(file)[len(root) :]), file) for file in files]


def _identity(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _walk(path: Path, skipped: set[tuple[int, int]]) -> Iterator[Path]:
    if is_litter(path.name):
        return
    try:
        children = sorted(path.iterdir())
    except OSError:
        yield path
        return
    if identity := _identity(path):
        skipped = skipped | {identity}  # A link back to a folder above would never end.
    for child in children:
        if _identity(child) not in skipped:
            yield from _walk(child, skipped)


def read_files(found: Iterable[tuple[str, Path]]) -> Iterator[InputFile]:
    """The contents of these files, with each archive's files in its place."""
    for name, path in found:
        try:
            if path.is_fifo() or path.is_char_device():
                yield InputFile(name, error=Reason("not_a_file", "The path is a pipe or a device."))
                continue
            with path.open("rb") as file:
                yield from unpack(name, file)
        except OSError as error:
            yield InputFile(name, error=Reason("unreadable", f"The file cannot be read: {error.strerror}."))
