"""The losses of CRFSEG and CFSEG on a batch of samples."""

from collections.abc import Sequence
from dataclasses import astuple

import cv2
import numpy as np
import torch
from detectron2.structures import BitMasks, Boxes, Instances
from detectron2.utils.events import EventStorage

from slapline.models.rcnn import network
from slapline.models.rcnn.settings import Settings
from slapline.training.rcnn_samples import Sample


def losses(
    model: network.Network, samples: Sequence[Sample], settings: Settings, precision: torch.dtype | None
) -> dict[str, torch.Tensor]:
    targets = [_target(sample, settings.rotated).to(model.device) for sample in samples]
    images, pyramid = network.features(model, [sample.pixels for sample in samples], precision)
    with EventStorage():  # Detectron2's heads refuse to train without one
        proposals, proposal_losses = model.proposal_generator(images, pyramid, targets)
        if settings.jittered:
            extras = [_jittered(sample, settings).to(model.device) for sample in samples]
            proposals = [Instances.cat(pair) for pair in zip(proposals, extras, strict=True)]
        _, head_losses = model.roi_heads(images, pyramid, proposals, targets)
    return {name.removeprefix("loss_"): loss for name, loss in (proposal_losses | head_losses).items()}


def _target(sample: Sample, rotated: bool) -> Instances:
    target = Instances(sample.pixels.shape)
    target.gt_classes = torch.tensor([finger.position - 1 for finger in sample.fingers], dtype=torch.int64)
    target.gt_boxes = _boxes(_rows(sample), rotated)
    if not rotated:
        # Annotations hold no outlines, so a finger's mask is its rotated box.
        masks = np.zeros((len(sample.fingers), *sample.pixels.shape), np.uint8)
        for mask, finger in zip(masks, sample.fingers, strict=True):
            cv2.fillConvexPoly(mask, finger.box.corners().astype(np.int32), (1,))
        target.gt_masks = BitMasks(masks)
    return target


def _jittered(sample: Sample, settings: Settings) -> Instances:
    """Near misses of the true boxes. They train the box head from the first step, before any proposal is good."""
    rows = _rows(sample).repeat(settings.jittered, 1)
    noise = torch.randn_like(rows) * torch.rand(len(rows), 1)
    rows[:, :2] += 0.15 * noise[:, :2] * rows[:, 2:4].prod(dim=1, keepdim=True).sqrt()
    rows[:, 2:4] *= (0.18 * noise[:, 2:4]).exp()
    rows[:, 4] += 30 * noise[:, 4]
    boxes = _boxes(rows, settings.rotated)
    return Instances(sample.pixels.shape, proposal_boxes=boxes, objectness_logits=torch.zeros(len(rows)))


def _rows(sample: Sample) -> torch.Tensor:
    return torch.tensor([astuple(finger.box) for finger in sample.fingers], dtype=torch.float32).reshape(-1, 5)


def _boxes(rows: torch.Tensor, rotated: bool) -> Boxes:
    centres, halves = rows[:, :2], rows[:, 2:4] / 2
    return network.as_boxes(rows if rotated else torch.cat([centres - halves, centres + halves], dim=1))
