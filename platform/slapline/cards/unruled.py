"""Fitting a form to the prints alone. A scanner may drop light blue lines, and a printing may have other measures."""

from collections.abc import Mapping

import cv2
import numpy as np

from slapline.cards.grid import PPI_RANGE, Placement, resolution_of
from slapline.cards.layout import Layout
from slapline.cards.prints import BoxPrint, find_prints
from slapline.geometry import Box, Floats, Grey
from slapline.positions import FINGERS

_BARE_RIM = 0.2
"""Inches between the outermost prints and the outer sides of their boxes, on a usual card."""
_MAX_MISFIT = 0.7
"""Inches by which the prints together may be taller or flatter than the boxes."""
_MIN_ROLLED = 7
"""Fewer rolled prints do not show a form's rows."""


def placement_by_prints(page: Grey, ink: Floats, layout: Layout, recorded_ppi: float | None) -> Placement | None:
    """The place at which the form's boxes best hold the prints. `ink` has points all over them, in pixels."""
    trials = [(placement, _rolled_prints(page, placement)) for placement in _around(ink, layout)]
    if not trials:
        return None
    # A form that is upside down has the slaps' small fingertips in boxes for rolled prints.
    placement, rolled = max(trials, key=lambda trial: sum(each.ovals[0].radius for each in trial[1].values()))
    return _centred(placement, rolled, recorded_ppi) if len(rolled) >= _MIN_ROLLED else None


def _around(ink: Floats, layout: Layout) -> list[Placement]:
    """The form laid over the smallest rectangle around the ink, in each quarter turn in which their shapes agree."""
    if not len(ink):
        return []
    _, _, clockwise = cv2.minAreaRect(ink.astype(np.float32))
    inked_area = layout.print_area.grown(-_BARE_RIM)
    placements = []
    for turn in (0, 90, 180, 270):
        around = Box.around(ink, turn - clockwise)
        ppi = around.width / inked_area.width
        if PPI_RANGE[0] < ppi < PPI_RANGE[1] and abs(around.height / ppi - inked_area.height) < _MAX_MISFIT:
            placements.append(_placed(layout, inked_area.centre, around.centre, ppi, around.angle))
    return placements


def _rolled_prints(page: Grey, placement: Placement) -> dict[int, BoxPrint]:
    return {code: each for code, each in find_prints(page, placement).items() if code in FINGERS}


def _centred(placement: Placement, rolled: Mapping[int, BoxPrint], recorded_ppi: float | None) -> Placement:
    """The form moved, turned and scaled so that the prints lie nearest to the middles of their boxes."""
    boxes = [box for box in placement.layout.boxes if box.position in rolled]
    on_sheet = np.array([box.box.centre for box in boxes])
    on_page = placement.to_page(np.array([rolled[box.position].ovals[0].centre for box in boxes]))
    # As complex numbers, turning and scaling are one factor, which least squares gives.
    sheet, page = ((points - points.mean(axis=0)) @ np.array([1, -1j]) for points in (on_sheet, on_page))
    factor = np.vdot(sheet, page) / np.vdot(sheet, sheet)
    ppi, angle = resolution_of(float(abs(factor)), recorded_ppi), float(np.angle(factor, deg=True))
    return _placed(placement.layout, on_sheet.mean(axis=0), on_page.mean(axis=0), ppi, angle)


def _placed(layout: Layout, on_sheet: Floats, on_page: Floats, ppi: float, angle: float) -> Placement:
    """The placement that takes this point of the sheet to that point of the page."""
    x, y = Box.at(on_page, (0, 0), angle).to_image(-on_sheet * ppi).tolist()
    return Placement(layout, ppi, angle, (x, y), coverage=0, head_lines=0)
