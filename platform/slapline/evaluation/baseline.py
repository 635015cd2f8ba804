"""Another tool's boxes from a file, to score beside our models."""

import json
from pathlib import Path

from slapline.fingers import Finger
from slapline.formats.annotations.exchange import read_entries
from slapline.formats.annotations.folder import AnnotatedFolder
from slapline.formats.annotations.tree import Tree
from slapline.formats.records import from_record
from slapline.results import InputError, Reason

SUFFIXES = (".jsonl", ".json", ".csv")


def read_boxes(path: Path, folder: AnnotatedFolder) -> dict[str, tuple[Finger, ...]]:
    """By image, the fingers in a results.jsonl, a labels.json, a COCO file or a SlapSeg CSV."""
    tree, source = Tree(folder.root), str(path.resolve())
    boxes = {}
    try:
        if path.suffix.lower() == ".jsonl":
            for record in map(json.loads, filter(bytes.strip, tree.read(source).splitlines())):
                if fingers := from_record(record).fingers:
                    boxes[tree.image(record["source"], "")] = fingers
            return boxes
        is_coco = b'"categories"' in tree.read(source)
        format = "slapseg" if path.suffix.lower() == ".csv" else "coco" if is_coco else "slapline"
        for entry in read_entries(tree, format, [source]):
            if isinstance(entry, Reason):
                raise ValueError(entry.message)
            boxes[entry.file] = entry.fingers
    except (KeyError, OSError, TypeError, ValueError) as error:
        raise InputError("bad_boxes", f"The boxes in {path.name} cannot be used: {error}") from error
    return boxes
