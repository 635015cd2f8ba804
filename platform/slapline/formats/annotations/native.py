"""Slapline's own labels.json."""

import json
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath
from typing import Any

from slapline.formats.annotations.annotation import Annotation
from slapline.formats.annotations.folder import LABELS, labels_text
from slapline.formats.annotations.tree import Entry, Tree, attempt


def sources(tree: Tree) -> list[str]:
    """Some tools give a COCO file this name too."""
    named = [file for file in tree.files if PurePosixPath(file).name == LABELS]
    return [file for file in named if b'"categories"' not in tree.read(file)]


def read(tree: Tree, source: str) -> Iterator[Entry]:
    for name, entry in json.loads(tree.read(source)).items():
        yield attempt(source, _annotation, tree, source, name, entry)


def _annotation(tree: Tree, source: str, name: str, entry: Any) -> Annotation:
    return Annotation.from_json(tree.image(name, source), entry)


def write(slaps: Sequence[tuple[Annotation, int, int]]) -> dict[str, str]:
    return {LABELS: labels_text(annotation for annotation, _, _ in slaps)}
