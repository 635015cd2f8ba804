"""crfseg-lite as a Detector: propose on the overview, correct each finger in close-up, then label the hand."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike

from slapline.geometry import MAX_ANGLE_ERROR, TOLERANCE, Box, Floats, wrap
from slapline.models.backends import Network, on_cpu, on_torch
from slapline.models.bundle import Bundle
from slapline.models.detector import Detection
from slapline.models.lite.proposals import Proposal, propose
from slapline.models.lite.views import (
    ARRANGEMENT_FEATURES,
    TURNS,
    Pyramid,
    arrangement,
    close_up_zoom,
    corrected,
)
from slapline.models.runtime import Runtime
from slapline.resampling import scale_of
from slapline.slaps import STANDARD_PPI, Slap

_MAX_CLOSE_UPS = 3
"""For each candidate."""
_NEUTRAL_LOGIT = 2
_CLOSE_UP_EFFECT = (-4, 1)
"""How far a close-up's logit, less the neutral one, may lower and raise the overview's."""
_HAND_SCORE = 0.3
"""A candidate with a lower score is not shown to the hand network."""
_HOPELESS_SCORE = 0.05
"""A candidate with a lower score gets no further close-up."""
_SETTLED_MOVE, _SETTLED_TURN = 0.1, 7
"""A box has settled once a close-up moves it by less than this share of its size, and this many degrees."""
_UNSETTLED_FIT = 0.7
"""The factor by which a box that never settled is trusted less."""
_FREE_SPLAY, _SPLAY_SPREAD = 25, 18
"""Degrees by which a finger may leave its hand's direction at no cost, and the scale of the cost beyond."""
_TAIL = 5
"""The shape of the Lomax distribution that a box's errors follow on synthetic slaps."""
_TURN_ANGLES = np.arange(TURNS) * 360 / TURNS


@dataclass(slots=True, eq=False)
class _Candidate:
    """A proposal, and what the latest close-up showed of it."""

    proposal: Proposal
    box: Box
    settled: bool = False
    logit: float = 0.0
    fit: float = 0.0
    direction: float = 0.0
    turns: list[Floats] = field(default_factory=list)
    """For each close-up so far, the log probabilities of the tip lying in each direction from the box's."""
    offsets: Floats = field(init=False)
    traits: Floats = field(init=False)

    @property
    def score(self) -> float:
        """The probability that this is a fingertip."""
        # A close-up can refute a fingertip, but only the overview tells this hand's from a neighbour's.
        lowest, highest = _CLOSE_UP_EFFECT
        return _sigmoid(self.proposal.logit + min(max(self.logit - _NEUTRAL_LOGIT, lowest), highest))

    def to_detection(self, second_opinion: Floats | None) -> Detection:
        """The finished candidate. `second_opinion` is the hand network's logits of the positions."""
        labels = self.proposal.labels
        if second_opinion is not None:
            labels = (labels + second_opinion) / 2
        fit = self.fit if self.settled else self.fit * _UNSETTLED_FIT
        return Detection(self.box, self.score, _softmax(labels), self.direction, fit)

    def turn_evidence(self) -> Floats:
        """For each direction from the box's, the log probability of the tip lying there, by all views so far."""
        angles = np.radians(self.box.angle + _TURN_ANGLES)
        overview = self.proposal.heading @ [np.sin(angles), np.cos(angles)]
        return np.asarray(np.mean(self.turns, axis=0) + overview)


class LiteDetector:
    """The three networks of crfseg-lite, on the CPU or on CUDA."""

    def __init__(self, bundle: Bundle, runtime: Runtime) -> None:
        self.name, self.device = bundle.name, runtime.device
        self._proposal = runtime.open(_load_network, bundle, "proposal")
        self._finger = runtime.open(_load_network, bundle, "finger")
        # This one is so small that a GPU would take longer.
        self._hand = on_cpu(bundle, "hand")

    def detect(self, slaps: Sequence[Slap]) -> list[list[Detection]]:
        if len(slaps) > 1 and self.device == "cpu":
            # One slap at a time stays within a core's cache.
            return [self.detect([slap])[0] for slap in slaps]
        pyramids = [Pyramid.of(slap.pixels, slap.ppi or STANDARD_PPI) for slap in slaps]
        hands = [[_Candidate(found, found.box) for found in proposals] for proposals in self._propose(pyramids)]
        for _ in range(_MAX_CLOSE_UPS):
            self._take_close_ups(pyramids, hands)
            for hand in hands:
                _correct(hand)
        labelled = zip(slaps, self._label(hands), strict=True)
        return [[found.scaled(scale_of(slap)) for found in detections] for slap, detections in labelled]

    def _propose(self, pyramids: list[Pyramid]) -> list[list[Proposal]]:
        """Runs the proposal network, on the overviews of each shape as one batch."""
        overviews = [pyramid.centred_overview() for pyramid in pyramids]
        by_shape = defaultdict(list)
        for index, (view, _) in enumerate(overviews):
            by_shape[view.shape].append(index)
        found = {}
        for indexes in by_shape.values():
            outputs = self._proposal(np.stack([overviews[index][0] for index in indexes]))
            for row, index in enumerate(indexes):
                found[index] = propose([output[row] for output in outputs], overviews[index][1])
        return [found[index] for index in range(len(pyramids))]

    def _take_close_ups(self, pyramids: list[Pyramid], hands: list[list[_Candidate]]) -> None:
        """Runs the finger network on a close-up of each candidate that has not settled."""
        unsettled = [(pyramid, c) for pyramid, hand in zip(pyramids, hands, strict=True) for c in hand if not c.settled]
        if not unsettled:
            return
        outputs = self._finger(np.stack([pyramid.close_up(candidate.box) for pyramid, candidate in unsettled]))
        for (_, candidate), logit, offsets, errors, turns, traits in zip(unsettled, *outputs, strict=True):
            candidate.logit = float(logit[0])
            candidate.fit = _fit(np.exp(errors.clip(max=6)), close_up_zoom(candidate.box))
            candidate.offsets, candidate.traits = offsets, traits
            candidate.turns.append(np.log(_softmax(turns) + 1e-3))

    def _label(self, hands: list[list[_Candidate]]) -> list[list[Detection]]:
        """Runs the hand network on each slap's likeliest fingers."""
        hands = [_distinct(hand) for hand in hands]
        likely = [[c for c in hand[:4] if c.score > _HAND_SCORE] for hand in hands]
        second_opinion: dict[_Candidate, Floats] = {}
        if shown := [hand for hand in likely if hand]:
            places = np.zeros((len(shown), 4, ARRANGEMENT_FEATURES), np.float32)
            traits = np.zeros((len(shown), 4, len(shown[0][0].traits)), np.float32)
            present = np.zeros((len(shown), 4, 1), np.float32)
            for row, hand in enumerate(shown):
                places[row, : len(hand)] = arrangement([c.box for c in hand])
                traits[row, : len(hand)] = [c.traits for c in hand]
                present[row, : len(hand)] = 1
            for hand, labels in zip(shown, self._hand(places, traits, present)[0], strict=True):
                second_opinion.update(zip(hand, labels, strict=False))

        return [[candidate.to_detection(second_opinion.get(candidate)) for candidate in hand] for hand in hands]


def _load_network(bundle: Bundle, name: str, device: str) -> Network:
    if device == "cpu":
        return on_cpu(bundle, name)
    from slapline.models.lite.networks import Networks  # It imports torch.

    networks = Networks()
    networks.load(bundle)
    return on_torch(networks.get_submodule(name), device, bundle, name)


def _correct(hand: list[_Candidate]) -> None:
    """Turns or adjusts each unsettled box. A hand's fingers point the same way, so they choose that way together."""
    if all(candidate.settled for candidate in hand):
        return
    headings = hand[0].box.angle + _TURN_ANGLES
    # For each finger, heading of the hand and turn of the finger: how well these go with what was seen.
    support = np.array([c.turn_evidence() + _splay_cost(c.box.angle + _TURN_ANGLES - headings[:, None]) for c in hand])
    probabilities = _softmax(np.array([c.score for c in hand]) @ support.max(axis=2))
    heading = int(probabilities.argmax())
    for candidate, turn in zip(hand, support[:, heading].argmax(axis=1).tolist(), strict=True):
        box = candidate.box
        candidate.direction = float(probabilities[[heading - 1, heading, (heading + 1) % TURNS]].sum())
        if turn:
            candidate.box, candidate.settled = replace(box, angle=wrap(box.angle + _TURN_ANGLES[turn])), False
            candidate.turns = [np.roll(look, -turn) for look in candidate.turns]
        elif not candidate.settled:
            candidate.box = corrected(box, candidate.offsets)
            moved = np.abs(candidate.box.side_errors(box).mean(axis=1)).max() / box.size.max()
            near = moved < _SETTLED_MOVE and abs(wrap(candidate.box.angle - box.angle)) < _SETTLED_TURN
            candidate.settled = near or candidate.score < _HOPELESS_SCORE


def _splay_cost(degrees: Floats) -> Floats:
    """The log probability of a finger leaving its hand's direction by this much."""
    splay = np.abs((degrees + 180) % 360 - 180)
    return np.asarray(-np.square(np.maximum(splay - _FREE_SPLAY, 0) / _SPLAY_SPREAD))


def _fit(expected_errors: Floats, zoom: float) -> float:
    """The probability that the four sides and the angle are within tolerance, given their expected mean errors."""
    limits = np.vstack([np.divide(TOLERANCE, zoom), [MAX_ANGLE_ERROR, MAX_ANGLE_ERROR]])
    beyond = (1 + limits / expected_errors[:, None] / (_TAIL - 1)) ** -_TAIL
    return float(np.prod(1 - beyond.mean(axis=1)))


def _distinct(hand: list[_Candidate]) -> list[_Candidate]:
    """The candidates by falling score, without those that ended on the same finger as a better one."""
    kept: list[_Candidate] = []
    for candidate in sorted(hand, key=lambda c: -c.score):
        if not any(better.box.holds(candidate.box.centre) for better in kept):
            kept.append(candidate)
    return kept


def _sigmoid(logit: float) -> float:
    return (math.tanh(logit / 2) + 1) / 2


def _softmax(logits: ArrayLike) -> Floats:
    values = np.asarray(logits, dtype=np.float64)
    weights = np.exp(values - values.max())
    return np.asarray(weights / weights.sum())
