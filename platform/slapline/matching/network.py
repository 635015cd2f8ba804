"""The matcher's network in torch, for training and for CUDA. On the CPU its exported graph runs without torch."""

import io

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from slapline.matching.descriptors import LENGTH
from slapline.models.bundle import Bundle

WEIGHTS = "weights.npz"
_TURNS = 4


class Layer(nn.Module):
    """A convolution with batch normalisation, in which each filter is used at four quarter turns.

    Ridges look alike in every direction, so sharing the filters lets one example teach four.
    """

    def __init__(self, inputs: int, outputs: int, kernel: int, stride: int = 1) -> None:
        super().__init__()
        input_turns = 1 if inputs == 1 else _TURNS
        self.shape = (outputs // _TURNS, inputs // input_turns, input_turns, kernel, kernel)
        self.stride, self.padding = stride, (kernel - stride) // 2
        fan_in = inputs * kernel * kernel
        self.filters = nn.Parameter(torch.randn(outputs // _TURNS, fan_in) / fan_in**0.5)
        self.norm = nn.BatchNorm2d(outputs)

    def forward(self, features: Tensor) -> Tensor:
        convolved = functional.conv2d(features, self.turned_filters(), None, self.stride, self.padding)
        normalised: Tensor = self.norm(convolved)
        return normalised

    def turned_filters(self) -> Tensor:
        turns = [self.filters.view(self.shape)]
        for _ in range(_TURNS - 1):
            turns.append(turns[-1].roll(1, 2).flip(4).transpose(3, 4))
        return torch.stack(turns, 1).flatten(2, 3).flatten(0, 1)


class Stem(Layer):
    """The first layer. It takes each square of pixels that its stride steps over as channels, which gives the same.

    ONNX Runtime's quick integer convolution needs four input channels.
    """

    def forward(self, features: Tensor) -> Tensor:
        squares = functional.pixel_unshuffle(functional.pad(features, [self.padding] * 4), self.stride)
        filters = functional.pixel_unshuffle(self.turned_filters(), self.stride)
        normalised: Tensor = self.norm(functional.conv2d(squares, filters))
        return normalised


class Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.layer = Layer(channels, channels, 3)

    def forward(self, features: Tensor) -> Tensor:
        return functional.relu(features + self.layer(features))


class Head(nn.Module):
    """Takes from each descriptor the mean of those around it.

    What changes slowly, as the ridges' flow does, is alike in all loops or whorls, and would add up over a whole print
    to a high score between strangers. What remains is mostly the minutiae.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.descriptor = nn.Conv2d(channels, LENGTH, 1, bias=False)
        self.flow_and_clarity = nn.Conv2d(channels, 3, 1)

    def forward(self, features: Tensor) -> Tensor:
        descriptors = self.descriptor(features).float()
        surroundings = functional.avg_pool2d(descriptors, 3, stride=1, padding=1, count_include_pad=False)
        return torch.cat([descriptors - surroundings, self.flow_and_clarity(features).float()], 1)


class Network(nn.Sequential):
    """From `network_input` of shape (n, 1, rows, columns) to (n, LENGTH + 3, rows / 8, columns / 8).

    A cell's channels are its descriptor, the cosine and sine of twice the ridges' angle, and the logit of its clarity.
    """

    def __init__(self) -> None:
        super().__init__(
            Stem(1, 32, 8, stride=2),
            nn.ReLU(inplace=True),
            Layer(32, 64, 4, stride=2),
            nn.ReLU(inplace=True),
            Residual(64),
            Residual(64),
            Layer(64, 128, 4, stride=2),
            nn.ReLU(inplace=True),
            Residual(128),
            Residual(128),
            Layer(128, 192, 1),
            nn.ReLU(inplace=True),
            Head(192),
        )


class _Serving(nn.Module):
    """Gives the network's one output in a tuple, as the ONNX graph does."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor) -> tuple[Tensor]:
        return (self.network(images),)


def trained_network(bundle: Bundle) -> Network:
    network = Network()
    with np.load(io.BytesIO(bundle.files[WEIGHTS]), allow_pickle=False) as arrays:
        network.load_state_dict({name: torch.from_numpy(array) for name, array in arrays.items()})
    return network


def serving_network(bundle: Bundle) -> nn.Module:
    """A bundle's trained network, ready to run."""
    return _Serving(trained_network(bundle)).eval()
