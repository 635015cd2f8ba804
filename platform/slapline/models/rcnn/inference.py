"""The part of an R-CNN that runs on the device: from images to regions."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from slapline.geometry import Grey
from slapline.models.bundle import Bundle
from slapline.models.rcnn import network
from slapline.models.rcnn.settings import Settings
from slapline.positions import FINGERS

_BATCH_ON_CUDA = 8


class RegionNetwork:
    """Takes images of one size. Gives each one's boxes and their logits, in rows that NaN fills up to one number."""

    def __init__(self, bundle: Bundle, name: str, device: str) -> None:
        self._settings = Settings.of(bundle.recipe)
        self._network = network.build(self._settings, torch.device(device)).eval()
        network.load_weights(self._network, bundle)
        self.batch_size = _BATCH_ON_CUDA if device == "cuda" else 1
        """It is halved whenever the device runs out of memory."""

    def __call__(self, images: Grey) -> list[NDArray[Any]]:
        found: list[tuple[torch.Tensor, torch.Tensor]] = []
        # With TF32, another of two near-equal boxes could win on a GPU than on a CPU.
        with torch.inference_mode(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False), _one_thread():
            while len(found) < len(images):
                try:
                    found += self._run(list(images[len(found) : len(found) + self.batch_size]))
                except torch.OutOfMemoryError:
                    if self.batch_size == 1:
                        raise
                    self.batch_size //= 2
        return [np.stack([self._filled_up(rows) for rows in tables]) for tables in zip(*found, strict=True)]

    def _run(self, images: Sequence[Grey]) -> list[tuple[torch.Tensor, torch.Tensor]]:
        """Detectron2's own inference keeps only the best class, but the labelling needs all ten probabilities."""
        batch, pyramid = network.features(self._network, images)
        proposals, _ = self._network.proposal_generator(batch, pyramid)
        heads = self._network.roi_heads
        levels = [pyramid[name] for name in heads.box_in_features]
        boxes = [regions.proposal_boxes.tensor for regions in proposals]
        counts = [len(rows) for rows in boxes]
        for _ in range(self._settings.passes):
            pooled = heads.box_pooler(levels, [network.as_boxes(rows) for rows in boxes])
            logits, deltas = heads.box_predictor(heads.box_head(pooled))
            starts = torch.cat(boxes)
            deltas = deltas.unflatten(1, (-1, starts.shape[1])).expand(-1, len(FINGERS), -1)
            best = deltas[torch.arange(len(starts)), logits[:, :-1].argmax(dim=1)]
            boxes = list(heads.box_predictor.box2box_transform.apply_deltas(best, starts).split(counts))
        return list(zip(boxes, logits.split(counts), strict=True))

    def _filled_up(self, rows: torch.Tensor) -> NDArray[np.float32]:
        missing = self._settings.proposals - len(rows)
        return np.pad(rows.cpu().numpy(), [(0, missing), (0, 0)], constant_values=np.nan)


@contextmanager
def _one_thread() -> Iterator[None]:
    """Segmentation runs a process on each core. Training, later in the same process, wants its threads back."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
