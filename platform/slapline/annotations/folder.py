"""The annotated folder: images, and a labels.json that describes each."""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import overload

import numpy as np

from slapline.annotations.annotation import Annotation
from slapline.annotations.tree import read_bytes
from slapline.formats import limits
from slapline.formats.images import decode_image, encode_image
from slapline.geometry import Grey
from slapline.output.folder import write_file
from slapline.results import InputError
from slapline.slaps import STANDARD_PPI, AnnotatedSlap, Slap

LABELS = "labels.json"
_RAW = re.compile(r"(\d+)x(\d+)[^/]*\.gray$")


def decode_file(file: str, data: bytes) -> tuple[Grey, float | None]:
    """An image's pixels and resolution. SlapSeg III's .gray files are bare pixels, with their size in the name."""
    if not (size := _RAW.search(file)):
        return decode_image(data)
    width, height = int(size[1]), int(size[2])
    limits.check_image_size(width, height)
    if len(data) != width * height:
        raise InputError("damaged", f"The file does not hold the {width}x{height} pixels that its name gives.")
    return np.frombuffer(data, np.uint8).reshape(height, width), None


def read_image(root: Path, file: str) -> tuple[Grey, float | None]:
    try:
        return decode_file(file, read_bytes(root / file))
    except (OSError, InputError) as error:
        raise InputError("bad_image", f"{file} cannot be read: {error}") from error


@dataclass(frozen=True, slots=True)
class AnnotatedFolder(Sequence[AnnotatedSlap]):
    """A sequence of annotated slaps, which reads an image only when it is asked for."""

    root: Path
    annotations: Sequence[Annotation]
    read: Callable[[Path, str], tuple[Grey, float | None]] = read_image
    """From the root and a file's name to its pixels and resolution. The platform reads from its object store."""

    def __len__(self) -> int:
        return len(self.annotations)

    @overload
    def __getitem__(self, index: int) -> AnnotatedSlap: ...
    @overload
    def __getitem__(self, index: slice) -> "AnnotatedFolder": ...
    def __getitem__(self, index: int | slice) -> "AnnotatedSlap | AnnotatedFolder":
        if isinstance(index, slice):
            return replace(self, annotations=self.annotations[index])
        annotation = self.annotations[index]
        pixels, ppi = self.read(self.root, annotation.file)
        return AnnotatedSlap(Slap(pixels, annotation.ppi or ppi), annotation.fingers)

    def where(self, keep: Callable[[Annotation], bool]) -> "AnnotatedFolder":
        return replace(self, annotations=[annotation for annotation in self.annotations if keep(annotation)])


def save_slap(
    root: Path,
    file: str,
    annotated: AnnotatedSlap,
    *,
    subject: str | None = None,
    age_group: str | None = None,
    capture: str | None = None,
) -> Annotation:
    """Writes the image as PNG. What it returns goes to `write_labels`."""
    ppi = annotated.slap.ppi
    annotation = Annotation(file, annotated.fingers, subject=subject, age_group=age_group, capture=capture, ppi=ppi)
    write_file(root, file, encode_image(annotated.slap.pixels, ppi or STANDARD_PPI))
    return annotation


def write_labels(root: Path, annotations: Iterable[Annotation]) -> None:
    write_file(root, LABELS, labels_text(annotations).encode())


def labels_text(annotations: Iterable[Annotation]) -> str:
    lines = (f" {json.dumps(annotation.file)}: {json.dumps(annotation.to_json())}" for annotation in annotations)
    return "{\n" + ",\n".join(lines) + "\n}\n"
