"""Training examples: two views of one piece of skin, turned, stretched and worn in different ways."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from slapline.geometry import Floats
from slapline.matching.descriptors import CELL, network_input
from slapline.synthesis.fields import Field, as_field
from slapline.training.matcher.skins import Skin
from slapline.training.matcher.wear import reprinted, worn

SIDE = 208
"""Pixels at 500 ppi along a view's side."""

_PIXELS = as_field(np.dstack(np.meshgrid(np.arange(SIDE), np.arange(SIDE))) - (SIDE - 1) / 2)
"""The x and y of a view's pixels, from its centre."""


@dataclass(frozen=True, slots=True, eq=False)
class Pair:
    """Fields that are not images have a row for each cell of the second view."""

    images: Field
    """The network's input for both views."""
    places: Field
    """Where each cell lies in the first view, as x and y from -1 to 1."""
    turn: float
    """The clockwise angle in radians from the second view to the first."""
    flow: Field
    """The cosine and sine of twice the ridges' angle in the second view, times its certainty."""
    shared: Field
    """1 where both views show skin."""


def draw_pair(rng: Generator, impressions: Sequence[Skin], pose_seed: int) -> Pair:
    """`impressions` are of one finger and lie on top of each other. With one alone, both views come from it."""
    chosen = rng.permutation(len(impressions))
    first, second = impressions[chosen[0]], impressions[chosen[-1]]
    poses = np.random.default_rng(pose_seed)
    # Stretching or mirroring both views alike makes a finger that the network has not seen.
    to_skin = _rotation(poses.uniform(0, 2 * np.pi)) @ _stretch(poses, 0.08) * poses.lognormal(0.05, 0.11)
    to_skin[0] *= poses.choice([-1, 1])
    centre = np.array(first.ridges.shape[::-1]) * poses.uniform(0.28, 0.72, 2)
    onto_skin = np.column_stack([to_skin, centre])

    turn = poses.uniform(0, 2 * np.pi)
    distortion = poses.triangular(0.3, 0.9, 2.4)
    to_first = _rotation(turn + poses.normal(0, 0.06)) @ _stretch(poses, 0.06 * distortion) * poses.lognormal(0, 0.05)
    bends = cv2.resize(
        as_field(poses.normal(0, 3.5 * distortion, (4, 4, 2))), (SIDE, SIDE), interpolation=cv2.INTER_CUBIC
    )
    in_first = cv2.transform(_PIXELS, np.column_stack([to_first, poses.normal(0, 12, 2)])) + bends
    first_map, second_map = as_field(cv2.transform(_PIXELS, onto_skin)), as_field(cv2.transform(in_first, onto_skin))

    # Two real impressions differ already.
    least = 0.0 if len(impressions) > 1 else 0.35
    first_image, first_contact = _view(rng, first, first_map, rng.uniform(least, 1))
    second_image, second_contact = _view(rng, second, second_map, rng.uniform(least, 1))

    places, on_skin = _at_cells(as_field(in_first)), _at_cells(second_map)
    guides = [as_field(cv2.remap(skin.guide, on_skin, None, cv2.INTER_LINEAR)) for skin in (first, second)]
    touched = as_field(cv2.remap(first_contact, places + (SIDE - 1) / 2, None, cv2.INTER_LINEAR))
    shared = touched * _at_cells(second_contact) * guides[0][..., 2] * guides[1][..., 2] > 0.4
    flow = _flow_in_view((guides[0] + guides[1]).reshape(-1, 3) / 2, to_skin @ to_first)
    images = np.stack([first_image, second_image])
    return Pair(images, places.reshape(-1, 2) / (SIDE / 2), turn, flow, as_field(shared.ravel()))


def _view(rng: Generator, skin: Skin, onto_skin: Field, severity: float) -> tuple[Field, Field]:
    if skin.ink is not None and rng.random() < 0.5:
        ink = as_field(cv2.remap(skin.ink, onto_skin, None, cv2.INTER_LINEAR))
    else:
        ridges = as_field(cv2.remap(skin.ridges, onto_skin, None, cv2.INTER_LINEAR, borderValue=(-4,)))
        ink = reprinted(rng, ridges, severity)
    light, contact = worn(rng, ink, severity)
    return network_input(light), contact


def _flow_in_view(guide: Field, to_skin: Floats) -> Field:
    angle = np.arctan2(guide[:, 1], guide[:, 0]) / 2
    x, y = np.linalg.solve(to_skin, np.stack([np.cos(angle), np.sin(angle)]))
    doubled = 2 * np.arctan2(y, x)
    return as_field(np.column_stack([np.cos(doubled), np.sin(doubled)]) * np.hypot(guide[:, :1], guide[:, 1:2]))


def _at_cells(field: Field) -> Field:
    before, after = slice(CELL // 2 - 1, None, CELL), slice(CELL // 2, None, CELL)
    return (field[before, before] + field[after, after]) / 2


def _rotation(angle: float) -> Floats:
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])


def _stretch(rng: Generator, spread: float) -> Floats:
    along, shear = rng.normal(0, spread * 0.7, 2)
    return np.array([[1 + along, shear], [shear, 1 - along]])
