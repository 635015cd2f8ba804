"""Training the matcher, on a folder of single prints and on ridges grown along their flow."""

import itertools
from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.random import Generator

from slapline.geometry import Grey
from slapline.matching.extraction import KIND, Extractor
from slapline.matching.network import WEIGHTS, Network, trained_network
from slapline.models.bundle import Bundle
from slapline.results import InputError
from slapline.training.matcher.export import in_integers, to_bundle
from slapline.training.matcher.loss import losses, reduced_precision
from slapline.training.matcher.mates import aligned_mates, read_fingers
from slapline.training.matcher.pairs import Pair, draw_pair
from slapline.training.matcher.skins import Skin, grown_skin, real_skin
from slapline.training.pace import Pace
from slapline.training.run import Progress, Run

_REAL_PAIRS = 8
_TWINS = 2
"""A batch has so many pairs of real skin, and twice so many of grown skin."""
_MATED_SHARE = 0.8
"""Of the real pairs, once mates are aligned. The others are one impression, worn in two ways."""
_FIRST_ALIGNMENT = 400
"""The step after which mates are first aligned. They are aligned anew whenever the steps have doubled."""
_STEPS_PER_NEW_TWINS = 8
_TWINS_KEPT = 64
_FILTER_RATE, _OTHER_RATE = 0.02, 0.004
_LARGEST_GRADIENT = 5.0
"""One huge gradient would rule Muon's momentum for hundreds of steps, and undo the training."""
_WARM_UP_STEPS = 20
_CALIBRATING_PRINTS = 32


class Batches:
    """Draws training pairs from real fingers and from twins, which are grown anew as training goes on."""

    def __init__(self, fingers: Sequence[Sequence[Grey]], rng: Generator) -> None:
        self.rng = rng
        self.singles = [real_skin(impressions[int(rng.integers(len(impressions)))]) for impressions in fingers]
        self.mates: Sequence[tuple[Skin, Skin]] = []
        self.twins: deque[tuple[Skin, Skin]] = deque(maxlen=_TWINS_KEPT)
        for _ in range(_TWINS):
            self.grow_twins()

    def grow_twins(self) -> None:
        model = self.singles[self.rng.integers(len(self.singles))]
        self.twins.append((grown_skin(self.rng, model), grown_skin(self.rng, model)))

    def draw(self) -> list[Pair]:
        """Twins come first, and each two of them are posed alike."""
        rng, pairs = self.rng, []
        for index in rng.choice(len(self.twins), _TWINS, replace=False):
            pose_seed = int(rng.integers(2**63))
            pairs += [draw_pair(rng, [skin], pose_seed) for skin in self.twins[index]]
        mated = min(len(self.mates), int(rng.binomial(_REAL_PAIRS, _MATED_SHARE)))
        real: list[Sequence[Skin]] = [self.mates[i] for i in rng.choice(len(self.mates), mated, replace=False)]
        real += [[self.singles[i]] for i in rng.choice(len(self.singles), _REAL_PAIRS - mated, replace=False)]
        return pairs + [draw_pair(rng, impressions, int(rng.integers(2**63))) for impressions in real]


class Optimisers:
    """Muon for the filters, which it trains in fewer steps than Adam does, and Adam for the rest."""

    def __init__(self, network: Network) -> None:
        filters = [weights for name, weights in network.named_parameters() if name.endswith("filters")]
        others = [weights for name, weights in network.named_parameters() if not name.endswith("filters")]
        self._muon: torch.optim.Optimizer = torch.optim.Muon(filters, weight_decay=0.02)
        self._adam = torch.optim.AdamW(others, weight_decay=0)

    def step(self, share_of_rate: float) -> None:
        for optimiser, rate in ((self._muon, _FILTER_RATE), (self._adam, _OTHER_RATE)):
            optimiser.param_groups[0]["lr"] = rate * share_of_rate
            optimiser.step()
            optimiser.zero_grad()

    def state_dict(self) -> dict[str, Any]:
        return {"muon": self._muon.state_dict(), "adam": self._adam.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._muon.load_state_dict(state["muon"])
        self._adam.load_state_dict(state["adam"])


def train_matcher(
    prints: Path, out: Path, steps: int, seed: int, on_progress: Callable[[Progress], None], start: Bundle | None = None
) -> Bundle:
    """Trains a new matcher, or the matcher `start` further, and writes it to `out`.

    A run that was interrupted resumes from a checkpoint beside `out`.
    """
    if start and (start.kind != KIND or WEIGHTS not in start.files):
        raise InputError("bad_model", f"{start.name} is not a matcher that can be trained further.")
    fingers = read_fingers(prints)
    if len(fingers) < _REAL_PAIRS:
        raise InputError("no_prints", f"{prints} holds prints of {len(fingers)} fingers. Training needs {_REAL_PAIRS}.")
    recipe: dict[str, Any] = {"steps": steps, "seed": seed, "fingers": len(fingers)}
    if start:
        recipe["start"] = start.recipe
    torch.manual_seed(seed)
    network = trained_network(start) if start else Network()
    network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimisers = Optimisers(network)
    out.parent.mkdir(parents=True, exist_ok=True)
    checkpoint = out.with_name(f"{out.name}.{start.name if start else 'new'}-{seed}-{steps}.checkpoint")
    pace = Pace(Run((), None, checkpoint, on_progress=on_progress), network, optimisers, None, steps)

    batches = Batches(fingers, np.random.default_rng([seed, pace.step]))
    next_alignment = 0 if start else _FIRST_ALIGNMENT
    for step in pace.over(itertools.count(pace.step)):
        if step >= next_alignment:
            batches.mates = aligned_mates(fingers, Extractor(to_bundle(network, recipe)))
            next_alignment = 2 * max(step, _FIRST_ALIGNMENT)
        if step % _STEPS_PER_NEW_TWINS == 0 or len(batches.twins) < _TWINS_KEPT:
            batches.grow_twins()
        pace.record(_backward(network, batches.draw()))
        optimisers.step(min((step + 1) / _WARM_UP_STEPS, 1 - pace.done))
    bundle = in_integers(to_bundle(network, recipe), [each[0] for each in fingers[:_CALIBRATING_PRINTS]])
    bundle.write(out)
    checkpoint.unlink(missing_ok=True)
    return bundle


def _backward(network: Network, pairs: Sequence[Pair]) -> dict[str, torch.Tensor]:
    # With the channel last in memory, as the network's are, torch need not copy between layouts.
    images = torch.from_numpy(np.concatenate([pair.images for pair in pairs])).unsqueeze(3).permute(0, 3, 1, 2)
    with reduced_precision():
        output = network(images)
    parts = losses(output, pairs, _TWINS)
    torch.stack(list(parts.values())).sum().backward()  # type: ignore[no-untyped-call]
    torch.nn.utils.clip_grad_norm_(network.parameters(), _LARGEST_GRADIENT)
    return parts
