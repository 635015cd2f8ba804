"""Turns an ONNX graph's convolutions into 8-bit integer arithmetic, which a CPU runs about three times as fast."""

import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import onnx
from numpy.typing import NDArray
from onnxruntime.quantization import CalibrationDataReader, QuantType, quant_pre_process, quantize_static


class _Samples(CalibrationDataReader):  # type: ignore[misc]  # ONNX Runtime has no type hints.
    """The inputs from which the quantiser learns the range of each layer's values."""

    def __init__(self, name: str, samples: Iterable[NDArray[Any]]) -> None:
        self._inputs = ({name: sample} for sample in samples)

    def get_next(self) -> dict[str, NDArray[Any]] | None:
        return next(self._inputs, None)


def quantised(graph: bytes, samples: Iterable[NDArray[Any]], precise_layers: int = 0) -> bytes:
    """The graph, which has one input, calibrated on `samples`. Its last `precise_layers` convolutions keep floats."""
    with tempfile.TemporaryDirectory() as folder:
        folded, result = Path(folder, "folded.onnx"), Path(folder, "quantised.onnx")
        # Only plain filters can be quantised, so constants and batch normalisation are worked into them first.
        quant_pre_process(onnx.load_from_string(graph), folded, skip_symbolic_shape=True)
        plain = onnx.load(folded).graph
        nodes = list(plain.node)
        convolutions = [index for index, node in enumerate(nodes) if node.op_type == "Conv"]
        # The node after the last convolution is its activation.
        end = convolutions[-precise_layers] if precise_layers else convolutions[-1] + 2
        quantize_static(
            folded,
            result,
            _Samples(plain.input[0].name, samples),
            nodes_to_quantize=[node.name for node in nodes[convolutions[0] : end]],
            activation_type=QuantType.QUInt8,
            per_channel=True,
            reduce_range=True,  # Weights of 7 bits cannot overflow on processors without VNNI.
        )
        return result.read_bytes()
