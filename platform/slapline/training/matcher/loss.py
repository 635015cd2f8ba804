"""What the matcher's network is trained for."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from slapline.matching.descriptors import CELL, HARMONICS, LENGTH
from slapline.training.matcher.pairs import SIDE, Pair

_TEMPERATURE = 0.1
_LEAST_LENGTH = 0.05
"""A descriptor of blank paper is zero, and scaling it to unit length would give a gradient without bound."""
_SPREAD_WEIGHT = 10
_TWIN_WEIGHT = 3
_SAME_SKIN = 1.6 * CELL / (SIDE / 2)
"""Cells closer than this show the same skin, and need not be told apart."""
_INSIDE = 1 - CELL / SIDE
"""The place of the outermost descriptors."""


def reduced_precision() -> torch.autocast:
    """A context in which torch multiplies in 16 bits, if this processor is the quicker for it."""
    return torch.autocast("cpu", torch.bfloat16, enabled=torch.backends.cpu.get_cpu_capability() == "AVX512")


def losses(output: Tensor, pairs: Sequence[Pair], twins: int) -> dict[str, Tensor]:
    """`output` is the network's for the pairs' images, in order. The first `twins` times two pairs are twins.

    `descriptor`: a cell must find its own skin in the other view, among the cells of the whole batch.
    `twin`: skin with the same flow and other minutiae must not be alike. `spread`: all numbers must be of use.
    `clarity`: the product of two cells' clarities is the probability that it does. `flow`: the ridges' angle.
    """
    places, flow, shared = (
        torch.from_numpy(np.stack([getattr(pair, name) for pair in pairs])) for name in ("places", "flow", "shared")
    )
    turn = torch.tensor([pair.turn for pair in pairs])[:, None]
    inside = places.abs().amax(2) < _INSIDE
    shared = shared.bool() & inside

    output = torch.cat([functional.normalize(output[:, :LENGTH], eps=_LEAST_LENGTH), output[:, LENGTH:]], 1)
    first = functional.grid_sample(output[0::2], places[:, None], align_corners=False)[:, :, 0].transpose(1, 2)
    second = output[1::2].flatten(2).transpose(1, 2)

    # With all ridges turned level, their direction cannot tell one cell from another. It does not in a comparison.
    angle = torch.atan2(flow[..., 1], flow[..., 0]) / 2
    firsts, seconds = _turned(first, -(angle + turn)), _turned(second, -angle)
    one, other = slice(0, 2 * twins, 2), slice(1, 2 * twins, 2)
    twin_likeness = (_turned(first[one], -(angle + turn)[other]) * seconds[other]).sum(2)[shared[one] & shared[other]]

    surprise = _surprise(firsts, seconds, places, shared)
    seconds = seconds[shared]

    found = torch.zeros(shared.shape).masked_scatter(shared, (-surprise.detach() / 2).exp())
    expected = first[..., -1].sigmoid() * second[..., -1].sigmoid()
    return {
        "descriptor": surprise.mean(),
        "twin": _TWIN_WEIGHT * twin_likeness.square().sum() / max(len(twin_likeness), 1),
        "spread": _SPREAD_WEIGHT * (seconds.T @ seconds / len(seconds)).square().sum(),
        "clarity": functional.binary_cross_entropy(expected[inside], found[inside]),
        "flow": 2 * functional.mse_loss(second[..., LENGTH:-1][shared], flow[shared]),
    }


def _surprise(firsts: Tensor, seconds: Tensor, places: Tensor, shared: Tensor) -> Tensor:
    """For each shared cell, the cross-entropy of finding its own skin among the other views' cells, both ways.

    The odds are worked out once for both ways, in 16 bits where those are quick, as they would take a third of a step.
    """
    with reduced_precision():
        odds = (firsts[shared] / _TEMPERATURE @ seconds[shared].T).exp()
    views = [view[shown] for view, shown in zip(places, shared, strict=True)]
    same_skin = torch.block_diag(*(torch.cdist(view, view) < _SAME_SKIN for view in views))  # type: ignore[no-untyped-call]
    odds = odds.masked_fill(same_skin, 0)
    own = (firsts * seconds).sum(2)[shared] / _TEMPERATURE
    totals = torch.stack([odds.sum(0), odds.sum(1)]).float() + own.exp()
    return totals.log().mean(0) - own


def _turned(cells: Tensor, angles: Tensor) -> Tensor:
    """As `descriptors.turned`, with gradients and at unit length."""
    phases = angles[..., None] * torch.from_numpy(HARMONICS)
    numbers = torch.view_as_complex(torch.unflatten(cells[..., :LENGTH], -1, (-1, 2)).contiguous())
    turned = torch.view_as_real(numbers * torch.complex(phases.cos(), phases.sin()))
    return functional.normalize(turned.flatten(-2), dim=-1, eps=_LEAST_LENGTH)
