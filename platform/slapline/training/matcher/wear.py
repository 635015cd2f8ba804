"""Printing a piece of skin again, as another day's finger, ink or scanner would."""

import cv2
import numpy as np
from numpy.random import Generator

from slapline.synthesis.fields import Field, as_field, grain

_LETTERS = list("ABCDEFGHIKLMNOPRSTUY0123456789 -.")


def reprinted(rng: Generator, ridges: Field, severity: float) -> Field:
    """Ink from 0 to 1 for a ridge pattern from -1 to 1. With `severity`, from 0 to 1, it gets drier or wetter."""
    shape = ridges.shape
    pressure = severity * (rng.normal(-0.05, 0.62) + rng.uniform(0.1, 0.45) * _uneven(rng, shape, 40, 140))
    speckle = (0.08 + severity * rng.uniform(0, 0.7)) * grain(rng, shape, rng.uniform(2, 7))
    sharpness = 0.45 * 5.5 ** rng.random()
    return as_field(np.clip((ridges + pressure + speckle) * sharpness + 0.5, 0, 1))


def worn(rng: Generator, ink: Field, severity: float) -> tuple[Field, Field]:
    """The grey levels of a scan of this ink, and where the finger touched, from 0 to 1."""
    shape = ink.shape
    is_dry = rng.random() < 0.35 * severity
    if is_dry:
        dryness = rng.uniform(-1.2, 0.7) + 0.6 * _uneven(rng, shape, 40, 120)
        ink = ink * np.clip((grain(rng, shape, rng.uniform(2.5, 7)) - dryness) * 1.5 + 0.5, 0, 1)
    if rng.random() < 0.4 * severity:
        smear = np.clip(rng.uniform(0, 0.7) + rng.uniform(0, 0.4) * _uneven(rng, shape, 25, 90), 0, 0.97)
        ink = ink + (1 - ink) * smear
    if rng.random() < 0.6 * severity:
        ink = ink * (1 - _wrinkles(rng, shape))
    if not is_dry and rng.random() < 0.35 * severity:
        flakes = grain(rng, shape, rng.triangular(3, 5, 13))
        ink = ink * as_field(np.clip((flakes + rng.uniform(-0.5, 1.1)) * 2 + 0.5, 0, 1))
    contact = _contact(rng, shape)
    touched = ink * contact * np.clip(1 + 0.25 * severity * _uneven(rng, shape, 50, 90), 0.1, 1.3)
    if rng.random() < 0.08:
        # An earlier finger's residue on the glass. Any other ridges will do for it.
        touched = np.maximum(touched, ink.T[::-1] * rng.uniform(0.03, 0.25))
    faintest = 0.05 if rng.random() < 0.4 * severity else 0.5
    touched *= faintest ** rng.random()
    if rng.random() < 0.2:
        touched = np.maximum(touched, _printing(rng, shape))
    return _scanned(rng, touched, severity), contact


def _scanned(rng: Generator, ink: Field, severity: float) -> Field:
    light = (1 - np.minimum(ink, 1)) * (255 if rng.random() < 0.6 else rng.uniform(80, 255))
    if rng.random() < 0.35:
        light = cv2.GaussianBlur(light, (9, 9), rng.triangular(0.6, 1, 2.2))
    if rng.random() < 0.6:
        light += grain(rng, ink.shape, rng.uniform(1, 7)) * rng.exponential(1 + 3 * severity)
    return as_field(np.round(light))


def _uneven(rng: Generator, shape: tuple[int, ...], least: int, most: int) -> Field:
    """About standard normal, with features of `least` to `most` pixels. Their few sizes keep `grain`'s stock small."""
    return grain(rng, shape, 10 * int(rng.integers(least // 10, most // 10 + 1)))


def _contact(rng: Generator, shape: tuple[int, ...]) -> Field:
    """A third of all pieces lie at the edge of a print, which fades out or is cut off."""
    if rng.random() < 2 / 3:
        return np.ones(shape, np.float32)
    y, x = (np.arange(side, dtype=np.float32) - side / 2 for side in shape)
    radius, direction = rng.uniform(90, 400), rng.uniform(0, 2 * np.pi)
    away = radius - rng.uniform(0, 100)
    distance = np.sqrt((x - float(away * np.cos(direction))) ** 2 + (y[:, None] - float(away * np.sin(direction))) ** 2)
    depth = radius - distance + rng.uniform(0, 8) * grain(rng, shape, 30)
    return as_field(np.clip(depth / rng.uniform(1, 30) + 0.5, 0, 1))


def _wrinkles(rng: Generator, shape: tuple[int, ...]) -> Field:
    lines, direction = np.zeros(shape, np.uint8), rng.uniform(0, np.pi)
    for _ in range(1 + int(rng.exponential(6))):
        centre, angle = rng.uniform(0, shape), direction + rng.normal(0, 0.5)
        arm = np.array([np.cos(angle), np.sin(angle)]) * rng.uniform(15, 120)
        path = np.array([centre - arm, centre + rng.normal(0, 4, 2), centre + arm], np.int32)
        cv2.polylines(lines, [path], False, (255,), int(rng.integers(1, 6)))
    return as_field(cv2.blur(lines, (3, 3))) * (rng.uniform(0.7, 1) / 255)


def _printing(rng: Generator, shape: tuple[int, ...]) -> Field:
    """A card's rule and a line of its text, or handwriting, in any direction."""
    marks = np.zeros(shape, np.uint8)
    row = int(rng.integers(shape[0]))
    cv2.line(marks, (0, row), (shape[1], row), (255,), int(rng.integers(2, 7)))
    text, origin = "".join(rng.choice(_LETTERS, 12)), (0, int(rng.integers(shape[0])))
    if rng.random() < 0.5:
        cv2.putText(
            marks, text, origin, cv2.FONT_HERSHEY_SIMPLEX, rng.uniform(0.8, 1.8), (255,), int(rng.integers(2, 5))
        )
    else:
        stroke = rng.uniform(0, shape) + np.cumsum(rng.normal(0, 35, (int(rng.integers(3, 12)), 2)), axis=0)
        cv2.polylines(marks, [stroke.astype(np.int32)], False, (255,), int(rng.integers(3, 15)))
    turn = cv2.getRotationMatrix2D((shape[1] / 2, shape[0] / 2), rng.uniform(0, 360), 1)
    return as_field(cv2.warpAffine(marks, turn, shape[::-1])) * (rng.uniform(0.4, 1) / 255)
