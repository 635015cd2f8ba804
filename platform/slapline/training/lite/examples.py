"""One training example from one slap: an overview and five close-ups, each with its right answer."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.random import Generator

from slapline.fingers import Finger
from slapline.geometry import Box, Floats, rotation, wrap
from slapline.models.lite.views import (
    ARRANGEMENT_FEATURES,
    OVERVIEW_SHRINK,
    TURNS,
    Pyramid,
    arrangement,
    offsets_to,
)
from slapline.positions import mirrored_position
from slapline.slaps import STANDARD_PPI, AnnotatedSlap

CLOSE_UPS = 5
"""The first ones show the hand's fingers in order. The rest show one of them again, or no fingertip."""

_MIRROR = np.array([[-1.0, 0, 0], [0, 1, 0]])


@dataclass(frozen=True, slots=True, eq=False)
class Source:
    """A slap that is ready to be shown many times. Its fingers are in pixels at 500 ppi."""

    pyramid: Pyramid
    fingers: tuple[Finger, ...]

    @classmethod
    def of(cls, annotated: AnnotatedSlap, ppi: float) -> Self:
        fingers = tuple(replace(f, box=f.box.scaled(STANDARD_PPI / ppi)) for f in annotated.fingers[:4])
        return cls(Pyramid.of(annotated.slap.pixels, ppi), fingers)

    @property
    def size(self) -> Floats:
        return np.array(self.pyramid.grey.shape[::-1], dtype=np.float64) * 4


def draw_example(rng: Generator, source: Source, canvas: tuple[int, int], squeeze: bool) -> dict[str, Any] | None:
    """The slap turned and mirrored at random, as the networks' inputs and their right answers.

    None if the hand does not fit a canvas of this many rows and columns, unless `squeeze` shrinks it to fit.
    """
    mirror = rng.random() < 0.5
    placement = _place(rng, source, canvas, mirror, squeeze)
    if placement is None:
        return None
    # Tools fill the corners of a turned image with the paper's grey, white or black.
    pyramid = replace(source.pyramid, paper=int(rng.choice([source.pyramid.paper, 255, 0], p=[0.85, 0.1, 0.05])))
    boxes, positions = np.tile(np.array([-1e4, -1e4, 100, 100, 0]), (4, 1)), np.zeros(4, np.int64)
    for index, finger in enumerate(source.fingers):
        box = finger.box.mapped(placement)
        boxes[index] = box.cx, box.cy, box.width, box.height, box.angle
        positions[index] = mirrored_position(finger.position) if mirror else finger.position

    places = np.zeros((4, ARRANGEMENT_FEATURES), np.float32)
    if seen := [_jittered(rng, f.box.mapped(_MIRROR) if mirror else f.box, 0.55) for f in source.fingers]:
        places[: len(seen)] = arrangement(seen)
    close_ups = [_close_up(rng, source, pyramid, slot, mirror) for slot in range(CLOSE_UPS)]
    return {
        "overview": pyramid.overview(placement, canvas),
        "boxes": boxes.astype(np.float32),
        "positions": positions,
        "arrangement": places,
    } | {key: np.array([close_up[key] for close_up in close_ups]) for key in close_ups[0]}


def _place(rng: Generator, source: Source, canvas: tuple[int, int], mirror: bool, squeeze: bool) -> Floats | None:
    angle = rng.choice([0, 90 * rng.integers(4), rng.uniform(-180, 180)], p=[0.15, 0.25, 0.6])
    linear = rotation(float(angle)) @ np.diag([-1 if mirror else 1, 1]) * rng.uniform(0.94, 1.06)
    room = np.array(canvas[::-1]) * OVERVIEW_SHRINK
    # The whole image if it fits, as in service. Otherwise the fingers, which may overhang as they do a platen.
    points = Box.at(source.size / 2, source.size, 0).corners() @ linear.T
    if (np.ptp(points, axis=0) > room).any():
        boxes = [finger.box.grown(-25) for finger in source.fingers] or [Box.at(source.size / 2, (600, 600), 0)]
        points = np.concatenate([box.corners() for box in boxes]) @ linear.T
    fit = (room / np.ptp(points, axis=0)).min()
    if fit < 1:
        if not squeeze:
            return None
        linear, points = linear * fit, points * fit
    return np.column_stack([linear, rng.random(2) * (room - np.ptp(points, axis=0)) - points.min(axis=0)])


def _close_up(rng: Generator, source: Source, pyramid: Pyramid, slot: int, mirror: bool) -> dict[str, Any]:
    own = slot < len(source.fingers)
    fingertip = own or (bool(source.fingers) and rng.random() < 0.45)
    if fingertip:
        truth = source.fingers[slot if own else rng.integers(len(source.fingers))].box
        proposal = _jittered(rng, truth, float(rng.choice([0.5, 1, 2.2], p=[0.35, 0.45, 0.2])))
        if rng.random() < (0.17 if own else 0.85):
            turn = 180 if rng.random() < 0.6 else rng.uniform(-180, 180)
            proposal = replace(proposal, angle=wrap(proposal.angle + turn))
    else:
        truth = proposal = _decoy(rng, source)
    view = pyramid.close_up(proposal)
    if mirror:
        view, truth, proposal = view[:, ::-1], truth.mapped(_MIRROR), proposal.mapped(_MIRROR)
    return {
        "close_ups": view,
        "fingertip": np.float32(fingertip),
        "offsets": offsets_to(truth, proposal).astype(np.float32),
        "turn": round(wrap(truth.angle - proposal.angle) * TURNS / 360) % TURNS,
    }


def _jittered(rng: Generator, box: Box, amount: float) -> Box:
    """The box, off by about as much as a proposal is, which is most at the crease."""
    top, right, bottom, left = rng.normal(0, amount * box.size.max() * np.array([0.03, 0.025, 0.06, 0.025]))
    cx, cy = box.to_image([(right - left) / 2, (bottom - top) / 2])
    width, height = max(box.width + left + right, 30), max(box.height + top + bottom, 30)
    return Box(cx, cy, width, height, wrap(box.angle + rng.normal(0, 4.5 * amount)))


def _decoy(rng: Generator, source: Source) -> Box:
    """A box on no fingertip, where a wrong proposal is likeliest: on the joint below one, or on other ink."""
    while True:
        if source.fingers and rng.random() < 0.45:
            finger = source.fingers[rng.integers(len(source.fingers))].box
            below = finger.to_image([rng.normal(0, 20), finger.height / 2 + finger.width * rng.uniform(0.55, 2.4)])
            angle = finger.angle + 180 * (rng.random() < 0.3)
            decoy = _jittered(rng, Box.at(below, (finger.width * 0.9, finger.width * rng.uniform(1, 1.6)), angle), 2)
        else:
            width = rng.uniform(140, 360 if source.fingers else 600)
            angle = rng.uniform(-180, 180) if rng.random() < 0.5 else rng.normal(0, 15)
            decoy = Box.at(_inked_point(rng, source), (width, min(width * rng.uniform(0.7, 1.6), 620)), angle)
        if not any(f.box.grown(60).holds(decoy.centre) for f in source.fingers) or rng.random() < 0.001:
            return decoy


def _inked_point(rng: Generator, source: Source) -> Floats:
    """Of a few random points, the one where the image is roughest."""
    points = rng.uniform(0, source.size, (4, 2))
    columns, rows = (points // 4).astype(int).T
    roughness = source.pyramid.ridges[rows, columns]
    return np.asarray(points[roughness.argmax()])
