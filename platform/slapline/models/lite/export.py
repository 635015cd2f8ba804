"""Trained networks as a bundle: weights to fine-tune and to serve on CUDA, and ONNX graphs to serve without torch."""

import io
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
import torch
from onnx import numpy_helper

from slapline.models.bundle import Bundle
from slapline.models.lite.networks import WEIGHTS, Networks
from slapline.models.lite.views import ARRANGEMENT_FEATURES, CLOSE_UP


def to_bundle(trained: Networks, recipe: Mapping[str, Any]) -> Bundle:
    # Half precision for the large tensors keeps both forms together under 10 MB.
    state = {name: tensor.cpu().contiguous() for name, tensor in trained.state_dict().items()}
    arrays: dict[str, Any] = {name: (t.half() if t.dim() > 1 else t).numpy() for name, t in state.items()}
    weights = io.BytesIO()
    np.savez(weights, **arrays)
    networks = Networks().eval()
    networks.load_state_dict({name: torch.from_numpy(array) for name, array in arrays.items()})

    close_ups = torch.zeros(3, *CLOSE_UP, dtype=torch.uint8)
    hand = (torch.zeros(1, 3, ARRANGEMENT_FEATURES), networks.finger(close_ups)[-1][None], torch.ones(1, 3, 1))
    files = {
        WEIGHTS: weights.getvalue(),
        "proposal.onnx": _graph(networks.proposal, (torch.zeros(1, 2, 64, 96, dtype=torch.uint8),), [0, 2, 3]),
        "finger.onnx": _graph(networks.finger, (close_ups,), [0]),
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
        # Folding batch normalisation here would round the weights a second time, and part the CPU's boxes from CUDA's.
        torch.onnx.export(
            network, inputs, exported, input_names=names, dynamic_axes=axes, do_constant_folding=False, dynamo=False
        )
    model = onnx.load_from_string(exported.getvalue())
    for weights in model.graph.initializer:
        if weights.data_type == onnx.TensorProto.FLOAT and len(weights.dims) > 1:
            name = weights.name
            weights.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(weights).astype(np.float16), f"{name}.half"))
            model.graph.node.insert(0, onnx.helper.make_node("Cast", [weights.name], [name], to=onnx.TensorProto.FLOAT))
    return bytes(model.SerializeToString())
