"""Telling a negative, which has light ridges on a dark ground, from a positive."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from slapline.geometry import Box, Grey
from slapline.segmentation import thresholds
from slapline.segmentation.crop import positive
from slapline.slaps import AnnotatedSlap

# Points in widths and heights from a box's centre. Below the centre a finger goes on, so only the upper part counts.
_STEPS = np.linspace(-0.7, 0.7, 17)
_LOWEST_STEP = 0.2
_PLACES = np.stack(np.meshgrid(_STEPS, _STEPS[_STEPS < _LOWEST_STEP]), axis=2).reshape(-1, 2)
_FINGER_RADIUS = 0.38
_GROUND_RADIUS = 0.58
_ON_THE_FINGER = np.hypot(*_PLACES.T) < _FINGER_RADIUS
_AROUND_THE_TIP = np.hypot(*_PLACES.T) > _GROUND_RADIUS
_GROUND_STEP = 16
"""The ground's grey is judged from one pixel in so many, each way."""


def has_dark_ground(pixels: Grey) -> bool:
    """Whether the greys alone suggest a negative. The ground fills most of a slap, so the median is its grey."""
    greys = pixels[::_GROUND_STEP, ::_GROUND_STEP]
    return bool(np.median(greys) < max(greys.mean(), thresholds.DARK_GROUND))


def shows_negative_prints(pixels: Grey, boxes: Sequence[Box]) -> bool:
    """Whether the fingertips in these boxes are lighter than the ground around them, which no ink is."""
    points = np.stack([box.to_image(_PLACES * box.size) for box in boxes])
    columns, rows = np.floor(points).astype(int).transpose(2, 0, 1)
    inside = (columns >= 0) & (columns < pixels.shape[1]) & (rows >= 0) & (rows < pixels.shape[0])
    on_prints, on_ground = inside & _ON_THE_FINGER, inside & _AROUND_THE_TIP
    prints = pixels[rows[on_prints], columns[on_prints]]
    ground = pixels[rows[on_ground], columns[on_ground]]
    if not (prints.size and ground.size):
        return False
    # Neighbouring prints and printing cover part of the ground, but seldom half of it.
    bare_ground = np.sort(ground)[len(ground) // 2]
    return bool(prints.mean() > bare_ground)


def as_positive(annotated: AnnotatedSlap) -> AnnotatedSlap:
    """An annotated slap with dark ridges on a light ground, which is how detectors get every slap."""
    boxes = [finger.box for finger in annotated.fingers]
    if not boxes or not shows_negative_prints(annotated.slap.pixels, boxes):
        return annotated
    return replace(annotated, slap=replace(annotated.slap, pixels=positive(annotated.slap.pixels, negative=True)))
