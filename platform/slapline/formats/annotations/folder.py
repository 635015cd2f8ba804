"""The annotated folder: images, and a labels.json that describes each."""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import overload

import numpy as np

from slapline.formats import limits
from slapline.formats.annotations.annotation import Annotation
from slapline.formats.images import decode_image, encode_image
from slapline.formats.output import write_file
from slapline.geometry import Grey
from slapline.results import InputError
from slapline.slaps import STANDARD_PPI, AnnotatedSlap, Slap

LABELS = "labels.json"
_RAW = re.compile(r"(\d+)x(\d+)[^/]*\.gray$")


@dataclass(frozen=True, slots=True)
class AnnotatedFolder(Sequence[AnnotatedSlap]):
    """Reads an image only when it is asked for."""

    root: Path
    annotations: Sequence[Annotation]

    def __len__(self) -> int:
        return len(self.annotations)

    @overload
    def __getitem__(self, index: int) -> AnnotatedSlap: ...
    @overload
    def __getitem__(self, index: slice) -> "AnnotatedFolder": ...
    def __getitem__(self, index: int | slice) -> "AnnotatedSlap | AnnotatedFolder":
        if isinstance(index, slice):
            return AnnotatedFolder(self.root, self.annotations[index])
        annotation = self.annotations[index]
        pixels, ppi = read_image(self.root, annotation.file)
        return AnnotatedSlap(Slap(pixels, annotation.ppi or ppi), annotation.fingers)

    def where(self, keep: Callable[[Annotation], bool]) -> "AnnotatedFolder":
        return AnnotatedFolder(self.root, [annotation for annotation in self.annotations if keep(annotation)])


def read_image(root: Path, file: str) -> tuple[Grey, float | None]:
    """Also reads SlapSeg III's .gray files, which are bare pixels with their size in the name."""
    try:
        limits.check_file_size((root / file).stat().st_size)
        data = (root / file).read_bytes()
        if size := _RAW.search(file):
            limits.check_image_size(int(size[1]), int(size[2]))
            return np.frombuffer(data, np.uint8).reshape(int(size[2]), int(size[1])), None
        return decode_image(data)
    except (OSError, ValueError) as error:
        raise InputError("bad_image", f"{file} cannot be read: {error}") from error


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
    lines = (f" {json.dumps(annotation.file)}: {json.dumps(annotation.to_json())}" for annotation in annotations)
    write_file(root, LABELS, ("{\n" + ",\n".join(lines) + "\n}\n").encode())
