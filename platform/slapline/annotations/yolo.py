"""Ultralytics' YOLO OBB: a text file for each image, with a class and four corners a line, as shares of its size.

The format has no angle. The first two corners are taken to be the tip's.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import PurePosixPath

import numpy as np
import yaml

from slapline.annotations.annotation import Annotation
from slapline.annotations.folder import decode_file
from slapline.annotations.tree import Entry, Tree, attempt, described_folder, position_of
from slapline.fingers import Finger
from slapline.formats.paths import folders_above
from slapline.geometry import Box
from slapline.positions import FINGERS, position_name

_LARGEST_SHARE = 3
"""A box may overhang its image, but a larger coordinate is in pixels."""
_NOT_LABELS = re.compile(r"(classes|train|val|valid|test|readme.*|licen[cs]e)\.txt", re.IGNORECASE)


def sources(tree: Tree) -> list[str]:
    """The files that name the classes, one for each folder that has any."""
    described = [file for file in tree.ending(".yaml", ".yml") if b"names" in tree.read(file)]
    found = described or [file for file in tree.files if PurePosixPath(file).name == "classes.txt"]
    return sorted({described_folder(file): file for file in reversed(found)}.values())


def read(tree: Tree, source: str) -> Iterator[Entry]:
    text = tree.read(source).decode("utf-8-sig")
    try:
        names = text.splitlines() if source.endswith(".txt") else yaml.safe_load(text)["names"]
    except yaml.YAMLError as error:
        raise ValueError(error) from error
    classes = {str(key): name for key, name in (names.items() if isinstance(names, dict) else enumerate(names))}
    folders = {described_folder(other) for other in sources(tree)}
    for file in tree.ending(".txt"):
        nearest = next((folder for folder in folders_above(file) if folder in folders), None)
        is_own = nearest == described_folder(source) or len(folders) == 1
        if is_own and not _NOT_LABELS.fullmatch(PurePosixPath(file).name):
            yield attempt(file, partial(tree.image, _image_name(file), file), partial(_annotation, tree, file, classes))


def _image_name(file: str) -> str:
    """`labels/train/a.txt` describes `train/a` in the folder of images, and `a.txt` describes `a`."""
    inside = file[len(described_folder(file)) :].lstrip("/")
    return inside.split("/", 1)[-1][: -len(".txt")]


def _annotation(tree: Tree, file: str, classes: Mapping[str, object], image: str) -> Annotation:
    size = decode_file(image, tree.read(image))[0].shape[::-1]
    fingers = []
    for number, line in enumerate(tree.read(file).decode("utf-8-sig").splitlines(), 1):
        if not (words := line.split()):
            continue
        if len(words) not in (9, 10) or words[0] not in classes:  # a prediction has its confidence at the end
            raise ValueError(f"line {number} is not a known class followed by eight coordinates")
        shares = np.array([float(word) for word in words[1:9]]).reshape(4, 2)
        if np.abs(shares).max() > _LARGEST_SHARE:
            raise ValueError(f"line {number} gives pixels, not shares of the image's width and height")
        fingers.append(Finger(position_of(classes[words[0]]), Box.from_corners(shares * size)))
    return Annotation(image, tuple(fingers))


def write(slaps: Sequence[tuple[Annotation, int, int]]) -> dict[str, str]:
    names = {position - 1: position_name(position) for position in FINGERS}
    files = {"data.yaml": yaml.safe_dump({"train": "images", "val": "images", "names": names})}
    for slap, width, height in slaps:
        path = "labels" / PurePosixPath(slap.file).relative_to("images").with_suffix(".txt")
        files[str(path)] = "".join(_line(finger, width, height) for finger in slap.fingers)
    return files


def _line(finger: Finger, width: int, height: int) -> str:
    shares = finger.box.corners() / (width, height)
    coordinates = " ".join(f"{share:.6f}" for share in shares.flat)
    return f"{finger.position - 1} {coordinates}\n"
