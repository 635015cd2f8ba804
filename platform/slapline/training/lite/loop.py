"""The training loop. Its schedule follows the clock, so a run uses the minutes that it is given on any hardware."""

import math
import os
from collections.abc import Mapping
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from torch.utils.data import DataLoader

from slapline.models.bundle import Bundle
from slapline.models.lite.export import to_bundle
from slapline.models.lite.networks import Networks
from slapline.models.loading import choose_device
from slapline.synthesis.prints import read_prints
from slapline.training.lite.batches import Batch, Batches, repeated
from slapline.training.lite.losses import losses
from slapline.training.lite.replay import replayed
from slapline.training.pace import Pace
from slapline.training.run import Run

_WARM_UP_STEPS = 100
_DECAY_SHARE = 0.6
_CALIBRATING_SLAPS = 96
"""So many examples show the quantiser the range of each layer's values."""


def train(recipe: Mapping[str, Any], run: Run) -> Bundle:
    """Trains crfseg-lite for the run's minutes, or else the recipe's."""
    device, minutes = choose_device(), run.minutes or recipe["minutes"]
    torch.manual_seed(run.seed)
    networks = Networks()
    if run.start:
        networks.load(run.start)
    networks.to(device=device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    # Small batches would only spoil the statistics that batch normalisation gathered in the long run.
    networks.train(run.start is None or recipe["batch_size"] >= 32)
    optimiser = _optimiser(networks, recipe["weight_decay"])
    pace = Pace(run, networks, optimiser, minutes)
    # A recorded step reads its rate from the device. A checkpoint brings the settings of the device that wrote it.
    rate = torch.zeros((), device=device)
    for group in optimiser.param_groups:
        group.update(lr=rate, capturable=device == "cuda")
    step = partial(_step, networks, optimiser)
    learn = replayed(step) if device == "cuda" else step
    batches = repeated(_loader(recipe, run, device, pace.step), recipe["repeats"], device)
    for batch in pace.over(batches):
        rate.fill_(recipe["learning_rate"] * min((pace.step + 1) / _WARM_UP_STEPS, 1, (1 - pace.done) / _DECAY_SHARE))
        pace.record(learn(batch))
    if run.start:
        _average_with_start(networks, run.start, recipe["start_share"])
    calibrating = list(islice(batches, math.ceil(_CALIBRATING_SLAPS / recipe["batch_size"])))
    return to_bundle(
        networks,
        {**recipe, "prints": Path(recipe["prints"]).name, "minutes": minutes, "steps": pace.step},
        overviews=[batch["overview"].cpu().numpy() for batch in calibrating],
        close_ups=[batch["close_ups"].flatten(0, 1).cpu().numpy() for batch in calibrating],
    )


def _step(networks: Networks, optimiser: torch.optim.Optimizer, batch: Batch) -> dict[str, torch.Tensor]:
    device = batch["overview"].device.type
    half_precision = torch.cuda.is_bf16_supported() if device == "cuda" else torch.cpu._is_avx512_bf16_supported()
    with torch.autocast(device, torch.bfloat16, enabled=half_precision, cache_enabled=False):
        parts = losses(networks, batch)
    torch.autograd.backward(torch.stack(list(parts.values())).sum())
    torch.nn.utils.clip_grad_norm_(networks.parameters(), 10)
    optimiser.step()
    optimiser.zero_grad()
    return {name: part.detach() for name, part in parts.items()}


@torch.no_grad()
def _average_with_start(networks: Networks, start: Bundle, share: float) -> None:
    """Averages the weights with the first ones, which keeps most of what was learnt and restores what was lost."""
    first = Networks()
    first.load(start)
    for tuned, old in zip(networks.state_dict().values(), first.state_dict().values(), strict=True):
        if tuned.is_floating_point():
            tuned.lerp_(old.to(tuned.device), share)


def _optimiser(networks: Networks, weight_decay: float) -> torch.optim.Optimizer:
    matrices, rest = ([p for p in networks.parameters() if (p.dim() > 1) == wanted] for wanted in (True, False))
    groups = [{"params": matrices, "weight_decay": weight_decay}, {"params": rest, "weight_decay": 0.0}]
    return torch.optim.AdamW(groups, betas=(0.9, 0.98), fused=True)


def _loader(recipe: Mapping[str, Any], run: Run, device: str, step: int) -> DataLoader[Any]:
    prints = read_prints(Path(recipe["prints"])) if recipe["prints"] else []
    settings = recipe["batch_size"], recipe["synthetic_share"], recipe["views_per_slap"]
    # On a CPU the networks need every core themselves, and a child process must not share the source of `run.slaps`.
    workers = len(os.sched_getaffinity(0)) - 1 if device == "cuda" and not run.slaps else 0
    batches = Batches(run.slaps, prints, *settings, seed=(run.seed, step))
    return DataLoader(batches, batch_size=None, num_workers=workers, pin_memory=device == "cuda", in_order=not workers)
