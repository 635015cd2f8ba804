"""The second half of a comparison, compiled: following the overlap of two prints cell by cell, and scoring it.

Places are complex numbers, column + row * 1j, in cells. A turn is a complex number of length 1.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slapline.compiling import compiled
from slapline.matching.descriptors import HARMONICS, LENGTH
from slapline.matching.poses import STRANGERS_LIKENESS, Indices, Reals, likely_poses
from slapline.matching.template import Cells

_POSES = 2
"""Starting poses that are followed."""
_LEAST_SUPPORT = 0.7
"""A pose is followed only if it has this share of the best pose's support."""
_GIVE_UP = 3.0
"""The first walk over an overlap ends once its score has fallen so far below its best."""
_NEVER = 1e9
_WORTH_REFINING = 1.0
"""The score from which an overlap is walked a second time. Most strangers stay below it."""
_LEAST_VOTE = 0.02
"""The weight of a cell that agrees with nothing, in placing its neighbours. One that agrees fully has 1 more."""
_TURN_FOLLOWING = 0.2
"""The share by which the skin's local turn gives way to the ridges' directions at a clear cell."""
_TURN_FOLLOWING_IF_ALIKE = 0.6
"""The further share at a cell that agrees fully."""
_PULL = 1.2
"""How far a cell moves towards the cells that it is like, as a share of the way."""
_FOR_LIKENESS = 1.45
_FOR_OVERLAP = 0.13
_AGAINST_CLARITY = 0.6
_AGAINST_CROSSING = 1.5
"""The weights of `_evidence`, after a logistic regression on people who were held out of the network's training."""
_MOST_CROSSING = 0.12
_USUAL_OVERLAP = 50.0
_OVERLAP_OFFSET = 120.0
"""Strangers' scores spread with the root of the overlap, so a score is scaled to that of two plain prints."""
_BETWEEN_CELLS = 0.6
"""A descriptor that is interpolated a share s of the way to the next cell has the squared length 1 - this s (1 - s)."""
_FIRST_REACH, _SECOND_REACH = 1, 2
"""Cells within which neighbours place a cell, on the first walk and on the second."""
_POWERS = HARMONICS.astype(np.uint8)


class Track(NamedTuple):
    """For each of the probe's cells, what is known so far of where it lies in the other print."""

    places: NDArray[np.complex64]
    turns: NDArray[np.complex64]
    votes: Reals
    """Its weight in placing its neighbours. 0 until it has been placed itself."""


@compiled(fastmath=True)
def best_overlap(
    probe: Cells, other: Cells, anchors: Indices, candidates: Indices, even: Reals, odd: Reals
) -> tuple[float, NDArray[np.complex64], Reals]:
    """The score, each probe cell's place in the other print, and how well it agrees there, from 0 to about 1.

    `even` and `odd` are the two parts of the likeness of the probe's `anchors` to the other's `candidates`.
    """
    best_score, best_seed, best_track = 0.0, 0, _empty_track(probe)
    for seed, place, turn in likely_poses(probe, other, anchors, candidates, even, odd, _POSES, _LEAST_SUPPORT):
        track = _empty_track(probe)
        track.places[seed], track.turns[seed], track.votes[seed] = place, turn, 1
        last, highest = _walk(probe, other, track, seed, _FIRST_REACH, _GIVE_UP)
        # Far from the seed the walk may have lost track of the skin, so its fall from the highest counts by half.
        score = (last + highest) / 2
        if score > best_score:
            best_score, best_seed, best_track = score, seed, track
    if best_score > _WORTH_REFINING:
        # Now each cell is placed by its neighbours on all sides, and not only by those nearer to the seed.
        best_score, _ = _walk(probe, other, best_track, best_seed, _SECOND_REACH, _NEVER)
    agreement = np.maximum(best_track.votes - np.float32(_LEAST_VOTE), np.float32(0))
    return max(best_score, 0.0), best_track.places, agreement


@compiled()
def _empty_track(probe: Cells) -> Track:
    return Track(np.zeros_like(probe.places), np.zeros_like(probe.places), np.zeros_like(probe.clarity))


@compiled(fastmath=True, error_model="numpy")
def _walk(probe: Cells, other: Cells, track: Track, seed: int, reach: int, give_up: float) -> tuple[float, float]:
    """Visits the probe's cells outwards from `seed`, puts each in its place in the `track`, and adds up the score.

    Returns the last score and the highest on the way.
    """
    count = len(probe.places)
    queue, is_queued, queued = np.full(count, seed), np.zeros(count, np.bool_), 1
    is_queued[seed] = True
    descriptor, powers = np.empty(LENGTH, np.float32), np.ones(_POWERS.max() + 1, np.complex64)
    rows, columns = other.grid.shape
    score = best_score = overlap = 0.0
    for head in range(count):
        if head == queued or score < best_score - give_up:
            break
        cell = queue[head]
        expected, turn = _voted_pose(probe, track, cell, reach)
        if not (1 <= expected.real < columns - 2 and 1 <= expected.imag < rows - 2):
            continue
        _turn_descriptor(probe.descriptors, cell, turn, powers, descriptor)
        place, likeness, clarity, flow = _look_around(other, descriptor, expected)
        clarity *= probe.clarity[cell]
        # The angle of this number is twice that at which the two prints' ridges cross.
        crossing = _unit(flow * (probe.doubled_flow[cell] * turn * turn).conjugate())
        score += _evidence(likeness, clarity, (1 - crossing.real) / 2)
        best_score = max(best_score, score)
        overlap += clarity

        agreement = clarity * max(likeness - STRANGERS_LIKENESS, 0) / (1 - STRANGERS_LIKENESS)
        following = _TURN_FOLLOWING * clarity + _TURN_FOLLOWING_IF_ALIKE * agreement
        track.places[cell] = place
        track.turns[cell] = turn * complex(1, following * crossing.imag)
        track.votes[cell] = _LEAST_VOTE + agreement

        column, row = int(probe.places[cell].real), int(probe.places[cell].imag)
        for down in range(-1, 2):
            for across in range(-1, 2):
                neighbour = probe.grid[row + down, column + across]
                if neighbour >= 0 and not is_queued[neighbour]:
                    queue[queued], is_queued[neighbour] = neighbour, True
                    queued += 1
    scale = math.sqrt((_USUAL_OVERLAP + _OVERLAP_OFFSET) / (overlap + _OVERLAP_OFFSET))
    return score * scale, best_score * scale


@compiled(fastmath=True, inline="always")
def _voted_pose(probe: Cells, track: Track, cell: int, reach: int) -> tuple[complex, complex]:
    """Where a cell lies and how the skin is turned there, by the votes of the cells around it that have a place."""
    column, row = int(probe.places[cell].real), int(probe.places[cell].imag)
    place, turn, step, total = 0j, 0j, 0j, 0.0
    for down in range(-reach, reach + 1):
        for across in range(-reach, reach + 1):
            voter = probe.grid[row + down, column + across]
            if voter >= 0:
                vote = track.votes[voter]
                place += complex(vote * track.places[voter].real, vote * track.places[voter].imag)
                turn += complex(vote * track.turns[voter].real, vote * track.turns[voter].imag)
                step += complex(vote * across, vote * down)
                total += vote
    turn = _unit(turn)
    return (place - turn * step) * (1 / total), turn


@compiled(fastmath=True, inline="always")
def _turn_descriptor(descriptors: Reals, cell: int, turn: complex, powers: NDArray[np.complex64], out: Reals) -> None:
    """Writes a cell's descriptor to `out` as `descriptors.turned` would give it. `powers` is room to work in."""
    for power in range(1, len(powers)):
        powers[power] = powers[power - 1] * turn
    for index in range(LENGTH // 2):
        factor, real, imaginary = powers[_POWERS[index]], descriptors[cell, 2 * index], descriptors[cell, 2 * index + 1]
        out[2 * index] = real * factor.real - imaginary * factor.imag
        out[2 * index + 1] = real * factor.imag + imaginary * factor.real


@compiled(fastmath=True, inline="always")
def _look_around(other: Cells, descriptor: Reals, expected: complex) -> tuple[complex, float, float, complex]:
    """Where `descriptor` fits best near `expected`, and the likeness, clarity and doubled flow at `expected`."""
    column, row = int(expected.real + 0.5), int(expected.imag + 0.5)
    x, y = expected.real - column, expected.imag - row
    pull, total = 0j, 1e-9
    likeness, clarity, flow, covered = 0.0, 0.0, 0j, 1e-6
    for down in range(-1, 2):
        for across in range(-1, 2):
            cell = other.grid[row + down, column + across]
            if cell < 0:
                continue
            alike = _likeness(descriptor, other.descriptors, cell)
            share = max(1 - abs(across - x), 0) * max(1 - abs(down - y), 0)
            likeness += share * alike
            clarity += share * other.clarity[cell]
            flow += share * other.doubled_flow[cell]
            covered += share
            weight = _bell(across - x) * _bell(down - y) * max(alike, 0.2) ** 4
            pull += complex(weight * (across - x), weight * (down - y))
            total += weight
    shortened = (1 - _BETWEEN_CELLS * abs(x) * (1 - abs(x))) * (1 - _BETWEEN_CELLS * abs(y) * (1 - abs(y)))
    return expected + pull * (_PULL * covered / total), likeness / (covered * math.sqrt(shortened)), clarity, flow


@compiled(fastmath=True, inline="always")
def _likeness(descriptor: Reals, descriptors: Reals, cell: int) -> float:
    total = np.float32(0)
    for index in range(LENGTH):
        total += descriptor[index] * descriptors[cell, index]
    return float(total)


@compiled(fastmath=True, inline="always")
def _evidence(likeness: float, clarity: float, crossing: float) -> float:
    """What two paired cells add to the score. `crossing` is the squared sine of the angle between their ridges.

    The clearer the cells, the more alike they must be to speak for one finger.
    """
    support = _FOR_OVERLAP + _FOR_LIKENESS * likeness * abs(likeness)
    objection = _AGAINST_CLARITY * clarity + _AGAINST_CROSSING * min(crossing, _MOST_CROSSING)
    return clarity * (support - objection)


@compiled(fastmath=True, inline="always")
def _unit(number: complex) -> complex:
    return number * (1 / math.sqrt(number.real**2 + number.imag**2 + 1e-18))


@compiled(fastmath=True, inline="always")
def _bell(distance: float) -> float:
    """From 1 at no distance down to 0 at 1.6 cells."""
    return max(1 - distance * distance / 2.56, 0) ** 2
