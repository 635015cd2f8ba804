"""A trained matcher as a bundle: weights to serve on CUDA, and an ONNX graph for the CPU."""

import io
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from slapline.geometry import Grey
from slapline.matching.descriptors import CELL, network_input
from slapline.matching.extraction import KIND
from slapline.matching.network import WEIGHTS, Network
from slapline.models.bundle import Bundle
from slapline.models.quantising import quantised

_GRAPH = f"{KIND}.onnx"
_PRECISE_LAYERS = 2
"""The head takes a small difference of large numbers, which 8 bits would blur."""


def to_bundle(network: Network, recipe: Mapping[str, Any]) -> Bundle:
    """The network as it is, in floating point."""
    arrays: dict[str, Any] = {
        name: (tensor.half() if tensor.dim() > 1 else tensor).contiguous().numpy()
        for name, tensor in network.state_dict().items()
    }
    weights = io.BytesIO()
    np.savez(weights, **arrays)
    graph: Any = io.BytesIO()
    with warnings.catch_warnings():
        # The tracing exporter is deprecated, but it takes a second where its successor takes twenty.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            network,
            (torch.zeros(1, 1, 64, 64),),
            graph,
            input_names=["print"],
            dynamic_axes={"print": {2: "rows", 3: "columns"}},
            do_constant_folding=False,
            dynamo=False,
        )
    return Bundle(KIND, recipe, {_GRAPH: graph.getvalue(), WEIGHTS: weights.getvalue()})


def in_integers(bundle: Bundle, prints: Iterable[Grey]) -> Bundle:
    """The bundle with its graph quantised to 8 bits, in which it makes templates sooner. `prints` are typical ones."""
    whole_cells = (pixels[: len(pixels) // CELL * CELL, : pixels.shape[1] // CELL * CELL] for pixels in prints)
    samples = (network_input(pixels)[None, None] for pixels in whole_cells)
    return replace(bundle, files={**bundle.files, _GRAPH: quantised(bundle.files[_GRAPH], samples, _PRECISE_LAYERS)})
