"""Trained networks as a bundle: weights to fine-tune and to serve on CUDA, and 8-bit ONNX graphs for the CPU."""

import io
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from slapline.geometry import Grey
from slapline.models.bundle import Bundle
from slapline.models.lite.networks import WEIGHTS, Networks
from slapline.models.lite.views import ARRANGEMENT_FEATURES, CLOSE_UP
from slapline.models.quantising import quantised


class _FoldedStem(nn.Module):
    """A strided convolution, rearranged to take each `stride` neighbouring columns as channels. It gives the same.

    ONNX Runtime's quick integer convolution needs four input channels, and is six times slower with one or two.
    """

    def __init__(self, stem: nn.Conv2d) -> None:
        super().__init__()
        self._stride, self._padding = stem.stride[0], int(stem.padding[0])
        # Zeros widen the filter to three groups of columns.
        left = self._stride - self._padding
        right = 3 * self._stride - left - stem.kernel_size[1]
        self.weight = nn.Parameter(self._folded(functional.pad(stem.weight, (left, right))))

    def forward(self, images: Tensor) -> Tensor:
        return functional.conv2d(self._folded(images), self.weight, None, (self._stride, 1), (self._padding, 1))

    def _folded(self, images: Tensor) -> Tensor:
        count, channels, rows, columns = images.shape
        groups = images.reshape(count, channels, rows, columns // self._stride, self._stride)
        return groups.permute(0, 2, 3, 1, 4).flatten(3).permute(0, 3, 1, 2)


def to_bundle(
    trained: Networks, recipe: Mapping[str, Any], overviews: Sequence[Grey], close_ups: Sequence[Grey]
) -> Bundle:
    """`overviews` and `close_ups` are batches of typical inputs, on which the graphs are quantised."""
    # Half precision for the large tensors keeps the bundle under 10 MB.
    state = {name: tensor.cpu().contiguous() for name, tensor in trained.state_dict().items()}
    arrays: dict[str, Any] = {name: (t.half() if t.dim() > 1 else t).numpy() for name, t in state.items()}
    weights = io.BytesIO()
    np.savez(weights, **arrays)
    networks = Networks().eval()
    networks.load_state_dict({name: torch.from_numpy(array) for name, array in arrays.items()})
    for stem in ("proposal.fine.0.0", "finger.features.0.0"):
        networks.set_submodule(stem, _FoldedStem(cast(nn.Conv2d, networks.get_submodule(stem))))

    blanks = torch.zeros(3, *CLOSE_UP, dtype=torch.uint8)
    hand = (torch.zeros(1, 3, ARRANGEMENT_FEATURES), networks.finger(blanks)[-1][None], torch.ones(1, 3, 1))
    proposal = _graph(networks.proposal, (torch.zeros(1, 2, 64, 96, dtype=torch.uint8),), [0, 2, 3])
    files = {
        WEIGHTS: weights.getvalue(),
        "proposal.onnx": quantised(proposal, overviews, precise_layers=1),
        "finger.onnx": quantised(_graph(networks.finger, (blanks,), [0]), close_ups),
        "hand.onnx": _graph(networks.hand, hand, [0, 1]),
    }
    return Bundle("crfseg-lite", recipe, files)


def _graph(network: torch.nn.Module, inputs: tuple[torch.Tensor, ...], free_axes: list[int]) -> bytes:
    names = [f"input{index}" for index in range(len(inputs))]
    axes = {name: {axis: f"axis{axis}" for axis in free_axes} for name in names}
    exported: Any = io.BytesIO()
    with warnings.catch_warnings():
        # The tracing exporter is deprecated, but it takes a second where its successor takes twenty.
        warnings.simplefilter("ignore")
        torch.onnx.export(network, inputs, exported, input_names=names, dynamic_axes=axes, dynamo=False)
    return bytes(exported.getvalue())
