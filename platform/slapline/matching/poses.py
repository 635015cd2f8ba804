"""The first half of a comparison, compiled: finding how two prints might lie on each other.

Places are complex numbers, column + row * 1j, in cells. A turn is a complex number of length 1.
"""

import cmath
import math

import numpy as np
from numpy.typing import NDArray

from slapline.compiling import compiled
from slapline.matching.template import Cells

Reals = NDArray[np.float32]
Indices = NDArray[np.int64]

STRANGERS_LIKENESS = 0.25
"""Only cells that are more alike than this help to align the prints."""

_LEAST_TURN_AGREEMENT = math.cos(math.radians(30))
_SLACK = 1.2
"""Cells by which two pairs of anchors may disagree, plus `_STRAIN` of their distance."""
_STRAIN = 0.2
_PACKING = 1 << 14
"""More than a template has cells."""


@compiled(fastmath=True)
def likely_poses(
    probe: Cells, other: Cells, anchors: Indices, candidates: Indices, even: Reals, odd: Reals, most: int, share: float
) -> list[tuple[int, complex, complex]]:
    """Up to `most` poses that have `share` of the best one's support: a probe cell, its place in the other, the turn.

    `even` and `odd` are the two parts of the likeness of the probe's `anchors` to the other's `candidates`.
    """
    count = len(anchors)
    here, there, turns = np.empty(count, np.complex64), np.empty(count, np.complex64), np.empty(count, np.complex64)
    weights = np.empty(count, np.float32)
    for pair in range(count):
        best_candidate, likeness = _most_alike(even[pair], odd[pair])
        anchor, partner = anchors[pair], candidates[best_candidate]
        here[pair] = probe.places[anchor]
        there[pair] = other.places[partner]
        upright = math.copysign(1, odd[pair, best_candidate])
        turns[pair] = cmath.rect(upright, other.flow[partner] - probe.flow[anchor])
        weights[pair] = max(likeness - STRANGERS_LIKENESS, 0) ** 2 * probe.clarity[anchor] * other.clarity[partner]
    agree = _agreements(here, there, turns)

    poses = []
    most_support = 0.0
    for _ in range(most):
        seed, support = _best_supported(agree, weights)
        if support <= share * most_support:
            break
        most_support = max(most_support, support)
        turn = _common_turn(here, there, turns, agree[seed] * weights, seed)
        poses.append((int(anchors[seed]), complex(there[seed]), turn))
        weights *= 1 - agree[seed]
    return poses


@compiled(fastmath=True)
def _most_alike(even: Reals, odd: Reals) -> tuple[int, float]:
    """The index of the greatest likeness, either way up, and that likeness.

    It is packed above the index into one integer, because the greatest of those is found many at a time.
    """
    best = np.int32(0)
    for index in range(len(even)):
        steps = np.int32((even[index] + abs(odd[index])) * np.float32(_PACKING))
        best = max(best, np.int32(steps * _PACKING + index))
    return int(best % _PACKING), int(best // _PACKING) / _PACKING


@compiled(fastmath=True)
def _agreements(here: NDArray[np.complex64], there: NDArray[np.complex64], turns: NDArray[np.complex64]) -> Reals:
    """1 for every two pairs of cells that fit one pose, and otherwise 0."""
    agree = np.empty((len(here), len(here)), np.float32)
    for one in range(len(here)):
        for two in range(len(here)):
            step = here[two] - here[one]
            miss = there[two] - there[one] - step * (turns[one] + turns[two]) * np.float32(0.5)
            allowed = np.float32(_SLACK**2) + np.float32(_STRAIN**2) * (step.real**2 + step.imag**2)
            same_turn = (turns[one] * turns[two].conjugate()).real > np.float32(_LEAST_TURN_AGREEMENT)
            agree[one, two] = same_turn & (miss.real**2 + miss.imag**2 < allowed)
    return agree


@compiled(fastmath=True)
def _best_supported(agree: Reals, weights: Reals) -> tuple[int, float]:
    """The pair that is strong itself and has the strongest pairs agreeing with it."""
    best, most = 0, 0.0
    for one in range(len(weights)):
        agreeing = np.float32(0)
        for two in range(len(weights)):
            agreeing += agree[one, two] * weights[two]
        support = float(agreeing) * math.sqrt(math.sqrt(weights[one]))
        if support > most:
            best, most = one, support
    return best, most


@compiled(fastmath=True)
def _common_turn(
    here: NDArray[np.complex64], there: NDArray[np.complex64], turns: NDArray[np.complex64], weights: Reals, seed: int
) -> complex:
    """The rotation of agreeing pairs, from their own angles and from their bearings as seen from the seed."""
    total = 0j
    for pair in range(len(here)):
        step = here[pair] - here[seed]
        bearing = (there[pair] - there[seed]) * step.conjugate() / (step.real**2 + step.imag**2 + 9)
        total += weights[pair] * (turns[pair] + bearing)
    return cmath.rect(1.0, cmath.phase(total))
