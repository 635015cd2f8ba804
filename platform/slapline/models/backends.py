"""Running a bundle's network: on one core with ONNX Runtime, or on CUDA with torch."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from slapline.models.bundle import Bundle

if TYPE_CHECKING:
    import torch

Network = Callable[..., list[NDArray[Any]]]
"""Takes and gives arrays whose first axis is the batch."""


def on_cpu(bundle: Bundle, name: str) -> Network:
    """The bundle's ONNX graph of this name."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    # Memory plans are kept for each input shape, and slaps come in endless shapes.
    options.enable_mem_pattern = False
    session = onnxruntime.InferenceSession(bundle.files[f"{name}.onnx"], options, ["CPUExecutionProvider"])
    names = [entry.name for entry in session.get_inputs()]
    return lambda *inputs: list(session.run(None, dict(zip(names, inputs, strict=True))))


def on_torch(module: "torch.nn.Module", device: str, bundle: Bundle, name: str) -> Network:
    """A torch module. A batch that the device cannot hold is halved, and a single input goes to the bundle's graph."""
    import torch

    module = module.eval().to(device)

    def run(*inputs: NDArray[Any]) -> list[NDArray[Any]]:
        try:
            # TF32 would move boxes by a pixel or more.
            with torch.inference_mode(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
                outputs = module(*(torch.from_numpy(array).to(device) for array in inputs))
                return [output.cpu().numpy() for output in outputs]
        except torch.OutOfMemoryError:
            pass
        torch.cuda.empty_cache()
        half = len(inputs[0]) // 2
        if not half:
            return on_cpu(bundle, name)(*inputs)
        parts = run(*(array[:half] for array in inputs)), run(*(array[half:] for array in inputs))
        return [np.concatenate(pair) for pair in zip(*parts, strict=True)]

    return run
