"""Fingertips from a trained R-CNN."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from detectron2.data.transforms import ResizeShortestEdge
from detectron2.layers import nms, nms_rotated
from detectron2.structures import RotatedBoxes
from numpy.typing import NDArray
from PIL import Image

from slapline.geometry import Box, Grey, wrap
from slapline.models.bundle import Bundle
from slapline.models.detector import Detection
from slapline.models.rcnn import network
from slapline.models.rcnn.inference import RegionNetwork
from slapline.models.rcnn.settings import Settings
from slapline.models.runtime import Runtime
from slapline.resampling import paper_grey, resized, scale_of
from slapline.slaps import STANDARD_PPI, Slap

_MAX_OVERLAP = 0.2
_SHORT_SIDE, _MAX_LONG_SIDE = 800, 1333
"""The size in pixels at which the authors' network sees an image."""


class _Regions(NamedTuple):
    """What the box head says of each proposal of one image."""

    boxes: torch.Tensor
    logits: torch.Tensor
    """Of positions 1 to 10, and of the background."""

    @classmethod
    def of(cls, boxes: NDArray[np.float32], logits: NDArray[np.float32]) -> Self:
        """From the network's rows, without those that hold no box."""
        kept = np.isfinite(boxes).all(axis=1)
        return cls(torch.from_numpy(boxes[kept]), torch.from_numpy(logits[kept]))

    @property
    def scores(self) -> torch.Tensor:
        """The probability that each region is a fingertip of any position."""
        return 1 - self.logits.softmax(dim=1)[:, -1]


class Rcnn:
    """A network of ours, which sees every slap at its recipe's resolution."""

    def __init__(self, bundle: Bundle, runtime: Runtime) -> None:
        self.name, self.device = bundle.name, runtime.device
        self._settings = Settings.of(bundle.recipe)
        self._network = runtime.open(RegionNetwork, bundle, "regions")

    def detect(self, slaps: Sequence[Slap]) -> list[list[Detection]]:
        images = [self._prepared(slap) for slap in slaps]
        # Padding slaps to one size would let a slap's boxes depend on its neighbours in the batch.
        by_shape = defaultdict(list)
        for index, image in enumerate(images):
            by_shape[image.shape].append(index)
        found: dict[int, _Regions] = {}
        for indices in by_shape.values():
            outputs = self._network(np.stack([images[index] for index in indices]))
            for index, boxes, logits in zip(indices, *outputs, strict=True):
                found[index] = _Regions.of(boxes, logits)
        return [self._detections(found[index], images[index], slap) for index, slap in enumerate(slaps)]

    def _prepared(self, slap: Slap) -> Grey:
        small = resized(slap.pixels, self._settings.ppi / STANDARD_PPI / scale_of(slap))
        padding = [(0, -side % network.STRIDE) for side in small.shape]
        return np.pad(small, padding, constant_values=paper_grey(small))

    def _detections(self, regions: _Regions, image: Grey, slap: Slap) -> list[Detection]:
        """The fingertips among the regions of `image`, in the pixels of the slap from which it was prepared."""
        factor = STANDARD_PPI / self._settings.ppi * scale_of(slap)
        return [found.scaled(factor) for found in self._best(regions, ranks=regions.scores)]

    def _best(self, regions: _Regions, ranks: torch.Tensor) -> list[Detection]:
        """The regions that are likely to be fingertips. Of those that overlap, the one of the highest rank stays."""
        scores = regions.scores
        likely = scores >= self._settings.score_threshold
        boxes, scores = regions.boxes[likely], scores[likely]
        positions = regions.logits[likely, :-1].double().softmax(dim=1)
        suppress = nms_rotated if self._settings.rotated else nms
        kept = suppress(boxes, ranks[likely], _MAX_OVERLAP).tolist()
        return [Detection(_box(boxes[i].tolist()), float(scores[i]), positions[i].numpy()) for i in kept]


class AuthorsRcnn(Rcnn):
    """The authors' network, which sees the whole image at one size, as Detectron2's `DefaultPredictor` shows it."""

    def _prepared(self, slap: Slap) -> Grey:
        rows, columns = ResizeShortestEdge.get_output_shape(*slap.pixels.shape, _SHORT_SIDE, _MAX_LONG_SIDE)
        return np.asarray(
            Image.fromarray(slap.pixels).resize((max(columns, 1), max(rows, 1)), Image.Resampling.BILINEAR)
        )

    def _detections(self, regions: _Regions, image: Grey, slap: Slap) -> list[Detection]:
        boxes = RotatedBoxes(regions.boxes.clone())
        boxes.clip(image.shape)
        boxes.scale(slap.pixels.shape[1] / image.shape[1], slap.pixels.shape[0] / image.shape[0])
        best_class = regions.logits.softmax(dim=1)[:, :-1].amax(dim=1)
        found = self._best(_Regions(boxes.tensor, regions.logits), ranks=best_class)
        return [tip for tip in found if tip.box.size.all()]


def _box(row: Sequence[float]) -> Box:
    if len(row) == 5:
        return Box(row[0], row[1], row[2], row[3], wrap(row[4]))
    left, top, right, bottom = row
    return Box((left + right) / 2, (top + bottom) / 2, right - left, bottom - top, 0.0)
