"""What the three networks are asked to get right."""

import torch
from torch import Tensor
from torch.nn import functional

from slapline.models.lite.networks import Networks
from slapline.models.lite.proposals import TYPICAL_SIZE
from slapline.models.lite.views import CELL, OFFSET_UNIT
from slapline.training.lite.batches import Batch
from slapline.training.lite.wear import retoned, worn


def losses(networks: Networks, batch: Batch) -> dict[str, Tensor]:
    *finger_outputs, traits = networks.finger(worn(batch["close_ups"].flatten(0, 1)))
    # An upside-down close-up would give the other hand's traits. Some more are hidden so that geometry is learnt too.
    turn = batch["turn"][:, :4, None]
    usable = (turn == 0) & (torch.rand_like(turn[:, :1], dtype=torch.float32) < 0.8)
    present = batch["positions"] > 0
    traits = traits.unflatten(0, batch["turn"].shape)[:, :4] * usable
    (labels,) = networks.hand(batch["arrangement"], traits, present[..., None].float())
    grey, ridges = batch["overview"].unbind(1)
    overview = torch.stack([retoned(grey), ridges * (0.25 * torch.randn_like(ridges[:, :1, :1].float())).exp()], dim=1)
    return (
        _proposal_losses(networks.proposal(overview), batch)
        | _finger_losses(finger_outputs, batch)
        | {"hand": _mean(_label_loss(labels.float(), batch["positions"]), present)}
    )


def _proposal_losses(outputs: tuple[Tensor, ...], batch: Batch) -> dict[str, Tensor]:
    score, box, direction, axis, labels = (output.flatten(1, 2) for output in outputs)
    rows, columns = (torch.arange(count, device=score.device) for count in outputs[0].shape[1:3])
    cells = (torch.cartesian_prod(rows, columns).flip(1) + 0.5) * CELL

    # Each cell answers for the finger whose centre is nearest, in units of that finger's half size.
    boxes = batch["boxes"][:, None]
    x, y = (cells[None, :, None] - boxes[..., :2]).unbind(3)
    sin, cos = boxes[..., 4].deg2rad().sin(), boxes[..., 4].deg2rad().cos()
    half = (boxes[..., 2:4] / 2).clamp(min=1.5 * CELL)
    reach, owner = torch.hypot((x * cos - y * sin) / half[..., 0], (x * sin + y * cos) / half[..., 1]).min(dim=2)
    truth = batch["boxes"].gather(1, owner[..., None].expand(-1, -1, 5))
    centre, weight = reach < 0.5, (1 - reach).clamp(min=0)

    presence = functional.binary_cross_entropy_with_logits(score[..., 0], centre.float(), reduction="none")
    sizes = torch.stack([truth[..., 2] / TYPICAL_SIZE[0], truth[..., 3] / TYPICAL_SIZE[1]], dim=2).log()
    off_centre = (box[..., :2] - (truth[..., :2] - cells) / CELL).abs().sum(2)
    angle = truth[..., 4].deg2rad()
    return {
        "proposal": 2 * (presence * (centre | (reach > 0.8))).sum() / centre.sum().clamp(min=1),
        "proposal_box": _mean(off_centre + 2 * (box[..., 2:] - sizes).abs().sum(2), weight),
        "proposal_angle": _mean(
            (direction - _unit(angle)).square().sum(2) + (axis - _unit(2 * angle)).abs().sum(2), weight
        ),
        "proposal_label": _mean(_label_loss(labels, batch["positions"].gather(1, owner)), weight),
    }


def _finger_losses(outputs: list[Tensor], batch: Batch) -> dict[str, Tensor]:
    score, offsets, expected_errors, turns = outputs
    fingertip, turn = batch["fingertip"].flatten(), batch["turn"].flatten()
    upright = fingertip * (turn == 0)
    x, y, width, height, angle = (offsets - batch["offsets"].flatten(0, 1)).unbind(1)
    errors = torch.stack([height / 2 - y, width / 2 + x, height / 2 + y, width / 2 - x, angle], 1).abs() * OFFSET_UNIT
    # Least where the expected error is the mean error.
    surprise = (errors.detach() + 0.1) * (-expected_errors).exp() + expected_errors
    return {
        "finger": functional.binary_cross_entropy_with_logits(score[:, 0], fingertip),
        "finger_sides": _mean(errors[:, :4].mean(1), upright) / 2.5,
        "finger_angle": _mean(errors[:, 4], upright) / 3,
        "finger_turn": 2 * _mean(functional.cross_entropy(turns, turn, reduction="none"), fingertip),
        "finger_error": _mean(surprise.mean(1), upright) / 2,
    }


def _label_loss(logits: Tensor, positions: Tensor) -> Tensor:
    return -logits.log_softmax(-1).gather(-1, (positions - 1).clamp(min=0)[..., None])[..., 0]


def _unit(radians: Tensor) -> Tensor:
    return torch.stack([radians.sin(), radians.cos()], dim=-1)


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum() / weights.sum().clamp(min=1)
