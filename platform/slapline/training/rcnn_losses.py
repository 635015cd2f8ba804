"""The losses of CRFSEG and CFSEG on a batch of samples."""

from collections.abc import Sequence
from dataclasses import astuple

import cv2
import numpy as np
import torch
from detectron2.structures import BitMasks, Instances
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
            pairs = zip(proposals, targets, strict=True)
            proposals = [Instances.cat([own, _jittered(target, settings.jittered)]) for own, target in pairs]
        _, head_losses = model.roi_heads(images, pyramid, proposals, targets)
    return {name.removeprefix("loss_"): loss for name, loss in (proposal_losses | head_losses).items()}


def _target(sample: Sample, rotated: bool) -> Instances:
    rows = torch.tensor([astuple(finger.box) for finger in sample.fingers], dtype=torch.float32).reshape(-1, 5)
    target = Instances(sample.pixels.shape)
    target.gt_classes = torch.tensor([finger.position - 1 for finger in sample.fingers], dtype=torch.int64)
    if rotated:
        target.gt_boxes = network.as_boxes(rows)
        return target
    centres, halves = rows[:, :2], rows[:, 2:4] / 2
    target.gt_boxes = network.as_boxes(torch.cat([centres - halves, centres + halves], dim=1))
    # Annotations hold no outlines, so a finger's mask is its rotated box.
    masks = np.zeros((len(rows), *sample.pixels.shape), np.uint8)
    for mask, finger in zip(masks, sample.fingers, strict=True):
        cv2.fillConvexPoly(mask, finger.box.corners().astype(np.int32), (1,))
    target.gt_masks = BitMasks(masks)
    return target


def _jittered(target: Instances, copies: int) -> Instances:
    """Near misses of the true boxes. They train the box head from the first step, before any proposal is good."""
    rows = target.gt_boxes.tensor.repeat(copies, 1)
    noise = torch.randn_like(rows) * torch.rand_like(rows[:, :1])
    size = target.gt_boxes.area().sqrt().repeat(copies)[:, None]
    if rows.shape[1] == 5:
        rows = rows + noise * torch.cat([size.expand(-1, 4) * 0.15, torch.full_like(size, 30.0)], dim=1)
    else:
        rows = rows + noise * size * 0.12
    return Instances(target.image_size, proposal_boxes=network.as_boxes(rows), objectness_logits=size[:, 0])
