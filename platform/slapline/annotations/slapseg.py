"""SlapSeg III's CSV: a row for each finger with its four corners, or NA where it is absent."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import PurePosixPath

from slapline.annotations.annotation import Annotation
from slapline.annotations.tree import Entry, Tree, attempt, position_of
from slapline.fingers import Finger
from slapline.formats.records import csv_cell
from slapline.formats.tables import read_table
from slapline.geometry import Box

_COLUMNS = ("filename", "frgp", "tlx", "tly", "trx", "try", "blx", "bly", "brx", "bry", "theta")
_CORNERS = ("tlx", "tly", "trx", "try", "brx", "bry", "blx", "bly")
_HEADER_BYTES = 4096
_ABSENT = ("NA", "N/A", "#N/A", "")
_NIST_NAME = re.compile(r"(?P<subject>\d+)_[^_]+_(?P<ppi>500|1000)_1[345]_\d+x\d+.*")


def sources(tree: Tree) -> list[str]:
    return [
        file for file in tree.ending(".csv") if b"tlx" in tree.read(file)[:_HEADER_BYTES].replace(b"\0", b"").lower()
    ]


def read(tree: Tree, source: str) -> Iterator[Entry]:
    by_image = defaultdict(list)
    for line, row in read_table(tree.read(source), _COLUMNS[:-1]).rows:
        by_image[row.get("filename", "")].append((line, row))
    for name, rows in by_image.items():
        read_rows = partial(_annotation, name, [row for _, row in rows])
        yield attempt(f"{source}, from line {rows[0][0]}", partial(tree.image, name, source), read_rows)


def _annotation(name: str, rows: Sequence[Mapping[str, str]], image: str) -> Annotation:
    """The corners give the angle: NIST's `theta` is the whole slap's."""
    fingers = tuple(
        Finger(position_of(row["frgp"]), Box.from_corners([float(row[key].replace(",", ".")) for key in _CORNERS]))
        for row in rows
        if any(row.get(key, "").upper() not in _ABSENT for key in _CORNERS)
    )
    nist = _NIST_NAME.fullmatch(PurePosixPath(name).name)
    subject, ppi = (nist["subject"], float(nist["ppi"])) if nist else (None, None)
    return Annotation(image, fingers, subject=subject, ppi=ppi)


def write(slaps: Sequence[tuple[Annotation, int, int]]) -> dict[str, str]:
    text = io.StringIO()
    table = csv.DictWriter(text, _COLUMNS, restval="NA")
    table.writeheader()
    for slap, _, _ in slaps:
        boxes = {finger.position: finger.box for finger in slap.fingers}
        for position in sorted(slap.hand.positions if slap.hand and boxes else ()):
            row = {"filename": csv_cell(slap.file), "frgp": position}
            if box := boxes.get(position):
                values = [*box.corners().flat, box.angle]
                row |= {key: f"{round(value, 2):.10g}" for key, value in zip((*_CORNERS, "theta"), values, strict=True)}
            table.writerow(row)
    return {"segments.csv": text.getvalue()}
