"""The layout of a form: where its boxes are printed. All lengths are in inches, from the top left of the sheet."""

import json
from dataclasses import asdict, dataclass
from itertools import combinations
from typing import Any

from slapline.formats.manifest import tidy_text
from slapline.geometry import Box
from slapline.positions import FINGERS, Kind, position_name, position_of
from slapline.results import InputError

FORMAT = 1
POSITIONS = (*FINGERS, 11, 12, 13, 14, 15)
"""The position codes that a box may have."""
LONGEST_NAME = 60
SHEET_SIDE = (4.0, 17.0)
SMALLEST_BOX_SIDE = 0.5
MIN_BOXES = 4
"""Fewer boxes have too few lines to tell a form by."""
_SLACK = 0.1
"""How far a box may overlap another, or overhang the sheet."""


@dataclass(frozen=True, slots=True)
class FormBox:
    """The box that a form has for one impression. Fingers point to the top of the sheet."""

    position: int
    left: float
    top: float
    width: float
    height: float

    @property
    def right(self) -> float:
        return self.left + self.width

    @property
    def bottom(self) -> float:
        return self.top + self.height

    @property
    def is_rolled(self) -> bool:
        return self.position in FINGERS

    @property
    def is_for_one_finger(self) -> bool:
        return len(position_of(self.position).fingers) == 1

    @property
    def box(self) -> Box:
        return Box(self.left + self.width / 2, self.top + self.height / 2, self.width, self.height, 0)


@dataclass(frozen=True, slots=True)
class Layout:
    name: str
    width: float
    height: float
    boxes: tuple[FormBox, ...]

    @property
    def print_area(self) -> Box:
        """The rectangle around all boxes."""
        left, top = min(box.left for box in self.boxes), min(box.top for box in self.boxes)
        right, bottom = max(box.right for box in self.boxes), max(box.bottom for box in self.boxes)
        return Box((left + right) / 2, (top + bottom) / 2, right - left, bottom - top, 0)

    def to_record(self) -> dict[str, Any]:
        """The content of a layout file."""
        boxes = [asdict(box) for box in self.boxes]
        return {"format": FORMAT, "name": self.name, "width": self.width, "height": self.height, "boxes": boxes}


FD_258 = Layout(
    "FD-258",
    8.0,
    8.0,
    (
        *(FormBox(1 + column, round(1.6 * column, 1), 3.0, 1.6, 1.5) for column in range(5)),
        *(FormBox(6 + column, round(1.6 * column, 1), 4.5, 1.6, 1.5) for column in range(5)),
        FormBox(11, 4.0, 6.0, 0.8, 2.0),
        FormBox(12, 3.2, 6.0, 0.8, 2.0),
        FormBox(13, 4.8, 6.0, 3.2, 2.0),
        FormBox(14, 0.0, 6.0, 3.2, 2.0),
    ),
)


def parse_layout(data: bytes) -> Layout:
    """The layout in a file. Raises `InputError`, with what is wrong."""
    try:
        record = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise _refusal(f"it is not JSON ({error})") from error
    return layout_from_record(record)


def layout_from_record(record: Any) -> Layout:
    """The inverse of `Layout.to_record`. Raises `InputError`, with what is wrong."""
    try:
        is_newer = int(record.get("format", FORMAT)) > FORMAT
        boxes = sorted(map(_box_from, record["boxes"]), key=lambda box: box.position)
        layout = Layout(tidy_text(record["name"]), float(record["width"]), float(record["height"]), tuple(boxes))
    except KeyError as error:
        raise _refusal(f"the field {error} is missing") from error
    except (AttributeError, TypeError, ValueError, OverflowError) as error:
        raise _refusal("it needs a name, a width, a height and a list of boxes, with numbers for lengths") from error
    if is_newer:
        raise _refusal("a later release of Slapline wrote it")
    _check_sheet(layout)
    _check_boxes(layout)
    return layout


def _box_from(entry: Any) -> FormBox:
    return FormBox(int(entry["position"]), *(float(entry[name]) for name in ("left", "top", "width", "height")))


def _check_sheet(layout: Layout) -> None:
    if not 0 < len(layout.name) <= LONGEST_NAME or not layout.name.isprintable():
        raise _refusal(f"its name must be 1 to {LONGEST_NAME} printable characters")
    shortest, longest = SHEET_SIDE
    if not (shortest <= layout.width <= longest and shortest <= layout.height <= longest):
        raise _refusal(f"each side of the sheet must be {shortest:g} to {longest:g} inches")


def _check_boxes(layout: Layout) -> None:
    positions = [box.position for box in layout.boxes]
    if not set(positions) <= set(POSITIONS) or len(set(positions)) < len(positions):
        raise _refusal(f"each box needs a position of its own from {POSITIONS[0]} to {POSITIONS[-1]}")
    if len(positions) < MIN_BOXES:
        raise _refusal(f"it needs at least {MIN_BOXES} boxes")
    if not any(position_of(code).kind is Kind.SLAP for code in positions):
        raise _refusal("it needs a box for a plain impression, at one of the positions 11 to 15")
    for box in layout.boxes:
        if not (box.width >= SMALLEST_BOX_SIDE and box.height >= SMALLEST_BOX_SIDE):
            raise _refusal(f"the box of the {position_name(box.position)} has a side under {SMALLEST_BOX_SIDE} inches")
        margins = (box.left, box.top, layout.width - box.right, layout.height - box.bottom)
        if not all(margin >= -_SLACK for margin in margins):
            raise _refusal(f"the box of the {position_name(box.position)} lies off the sheet")
    for one, other in combinations(layout.boxes, 2):
        across = min(one.right, other.right) - max(one.left, other.left)
        down = min(one.bottom, other.bottom) - max(one.top, other.top)
        if min(across, down) > _SLACK:
            names = position_name(one.position), position_name(other.position)
            raise _refusal("the boxes of the {} and the {} overlap".format(*names))


def _refusal(cause: str) -> InputError:
    return InputError("bad_layout", f"The layout cannot be used: {cause}.")
