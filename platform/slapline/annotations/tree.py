"""A folder as another tool leaves it, and what the readers of all formats need to find their way in it."""

import posixpath
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Self

from slapline.annotations.annotation import Annotation
from slapline.formats import limits
from slapline.formats.manifest import parse_positions, tidy_path
from slapline.formats.paths import FileIndex, Fit, folder_of, folders_above
from slapline.inputs.folders import find_files
from slapline.results import InputError, Reason


@dataclass(frozen=True, slots=True)
class Fault(Reason):
    """Why an annotation cannot be used."""

    image: str | None = None
    """The image that it is for, if that was found."""


Entry = Annotation | Fault

_NOT_IMAGES = {".txt", ".xml", ".json", ".jsonl", ".csv", ".tsv", ".xlsx", ".yaml", ".yml", ".toml", ".md", ".cache"}
_IMAGE_FOLDERS = ("images", "JPEGImages")
_ANNOTATION_FOLDER = re.compile(r"annotations?|labels?|xmls?", re.IGNORECASE)


class Tree:
    """The names of a folder's files, and a function that reads one. They may lie on disk or in the object store."""

    def __init__(self, files: Sequence[str], read: Callable[[str], bytes]) -> None:
        self.files, self.read = files, read
        self.images = [file for file in self.files if PurePosixPath(file).suffix.lower() not in _NOT_IMAGES]
        self._index = FileIndex(self.images)
        self._exact = set(self.images)

    @classmethod
    def of(cls, root: Path) -> Self:
        if not root.is_dir():
            raise InputError("no_annotations", f"{root} is not a folder.")
        root = root.resolve()
        files = [path.relative_to(root).as_posix() for _, path in find_files([root]) if path.is_file()]
        return cls(files, lambda file: read_bytes(root / file))

    def ending(self, *suffixes: str) -> list[str]:
        return [file for file in self.files if file.lower().endswith(suffixes)]

    def image(self, name: str, beside: str) -> str:
        """The image that the annotation file `beside` means by `name`, by the rule in `slapline.formats.paths`.

        Tools keep a set's images in a folder of their own, and name them from there, so that folder is tried too.
        """
        folder, path = described_folder(beside), tidy_path(name)
        near = posixpath.normpath(posixpath.join(folder_of(beside), path))
        if near in self._exact and folder in folders_above(near):
            return near
        fits: dict[str, Fit] = {}
        for place in (folder, *(posixpath.join(folder, images) for images in _IMAGE_FOLDERS)):
            if not any(fit.whole for fit in fits.values()):
                fits |= self._index.fitting(path, place)
        if not fits:
            raise ValueError(f"the image {name} is not in the folder")
        strongest = max(fit.strength for fit in fits.values())
        first, *others = sorted(file for file, fit in fits.items() if fit.strength == strongest)
        if others:
            raise ValueError(f"{name} could be {first} or {others[0]}")
        return first


def described_folder(annotation_file: str) -> str:
    """The folder whose images an annotation file describes: its own, or the one that holds its `labels` folder."""
    for folder in folders_above(annotation_file):
        if _ANNOTATION_FOLDER.fullmatch(folder.rpartition("/")[2]):
            return folder_of(folder)
    return folder_of(annotation_file)


def read_bytes(path: Path) -> bytes:
    limits.check_file_size(path.stat().st_size)
    return path.read_bytes()


def attempt(where: str, find_image: Callable[[], str], read: Callable[[str], Annotation]) -> Entry:
    """Find an entry's image, and `read` its annotation. One bad entry does not spoil the others."""
    image = None
    try:
        image = find_image()
        return read(image)
    except InputError as error:
        return Fault(error.reason.code, f"{where}: {error}", image)
    except KeyError as error:
        return Fault("bad_annotation", f"{where}: {error} is missing.", image)
    except (ArithmeticError, AttributeError, IndexError, OSError, SyntaxError, TypeError, ValueError) as error:
        return Fault("bad_annotation", f"{where}: {error}.", image)


def position_of(label: object) -> int:
    """From "2", "right index", "Right-Index" or "right_index_finger"."""
    words = re.sub(r"(?<=[a-z])[\s_-]*(?=thumb|index|middle|ring|little|pinky)|_", " ", str(label).casefold())
    try:
        (position,) = parse_positions(words.replace("pinky", "little").removesuffix(" finger"))
    except ValueError as error:
        raise ValueError(f'the label {label!r} is no finger: write "right index" or its position, 2') from error
    return position
