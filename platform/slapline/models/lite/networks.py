"""The three networks of crfseg-lite. This is their only definition: the ONNX graphs are exported from it."""

import io

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from slapline.models.bundle import Bundle
from slapline.models.lite.views import ARRANGEMENT_FEATURES, CLOSE_UP, TURNS

WEIGHTS = "weights.npz"
_TRAITS = 24


def _conv(inputs: int, outputs: int, size: int = 3, stride: int = 1, dilation: int = 1) -> nn.Sequential:
    padding = (dilation * (size - 1) + 2 - stride) // 2
    convolution = nn.Conv2d(inputs, outputs, size, stride, padding, dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class _Residual(nn.Module):
    def __init__(self, channels: int, dilation: int = 1) -> None:
        super().__init__()
        self.first, self.second = _conv(channels, channels), _conv(channels, channels, dilation=dilation)[:2]

    def forward(self, features: Tensor) -> Tensor:
        return functional.relu(features + self.second(self.first(features)))


class ProposalNetwork(nn.Module):
    """A feature pyramid over the overview, which proposes an oriented box and ten labels in every cell."""

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(
            _conv(2, 16, stride=2), _conv(16, 32, stride=2), _conv(32, 48, stride=2), _Residual(48)
        )
        self.middle = nn.Sequential(_conv(48, 80, stride=2), _Residual(80))
        self.whole = nn.Sequential(_conv(80, 112, stride=2), _Residual(112), _Residual(112, dilation=2))
        self.to_middle, self.to_fine = _conv(112, 80, 1), nn.Sequential(_conv(80, 80), _conv(80, 48, 1))
        answers = nn.Conv2d(64, 19, 1)
        answers.get_parameter("bias").data[0] = -4  # Few cells hold a fingertip.
        self.head = nn.Sequential(_conv(48, 64), _conv(64, 64, 1), answers)

    def forward(self, overview: Tensor) -> tuple[Tensor, ...]:
        """For each cell: score (1), centre and log size (4), direction (2), doubled direction (2), labels (10)."""
        grey, ridges = (overview.float() / 255).chunk(2, dim=1)
        fine = self.fine(torch.cat([2 - 2 * grey, 2 * ridges.sqrt()], dim=1))
        middle = self.middle(fine)
        middle = middle + functional.interpolate(self.to_middle(self.whole(middle)), scale_factor=2)
        fine = fine + functional.interpolate(self.to_fine(middle), scale_factor=2)
        cells = self.head[:2](fine)
        with torch.autocast(cells.device.type, enabled=False):
            return tuple(self.head[2](cells.float()).permute(0, 2, 3, 1).split([1, 4, 2, 2, 10], dim=3))


class FingerNetwork(nn.Module):
    """Looks at one proposal closely enough to see the ridge flow and the crease."""

    def __init__(self) -> None:
        super().__init__()
        self.features = nn.Sequential(
            _conv(1, 32, 8, stride=4), _conv(32, 32, stride=2), _Residual(32),
            _conv(32, 64, stride=2), _Residual(64),
            _conv(64, 96, stride=2), _Residual(96), _conv(96, 48, 1),
        )  # fmt: skip
        self.summary = nn.Sequential(nn.Flatten(), nn.Linear(48 * CLOSE_UP[0] * CLOSE_UP[1] // 32**2, 224), nn.ReLU())
        self.head = nn.Sequential(nn.Linear(224, 192), nn.ReLU(), nn.Linear(192, 11 + TURNS + _TRAITS))

    def forward(self, close_ups: Tensor) -> tuple[Tensor, ...]:
        """For each close-up: score (1), offsets (5), log errors of sides and angle (5), turn, and traits."""
        grey = close_ups.float().unsqueeze(1)
        grey = grey - grey.mean((2, 3), keepdim=True)
        features = self.features(grey / ((grey * grey).mean((2, 3), keepdim=True).sqrt() + 8))
        # Half precision would round a side by a pixel or two.
        with torch.autocast(grey.device.type, enabled=False):
            return tuple(self.head(self.summary(features.float())).split([1, 5, 5, TURNS, _TRAITS], dim=1))


class HandNetwork(nn.Module):
    """Labels the corrected fingers from their arrangement and their traits."""

    def __init__(self, width: int = 96) -> None:
        super().__init__()
        self.finger = nn.Linear(ARRANGEMENT_FEATURES + _TRAITS, width)
        self.gap = nn.Linear(ARRANGEMENT_FEATURES, width)
        self.pairs = nn.ModuleList(
            nn.Sequential(nn.Linear(3 * width, width), nn.GELU(), nn.Linear(width, width)) for _ in range(2)
        )
        self.head = nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.Linear(width, 10))

    def forward(self, arrangement: Tensor, traits: Tensor, present: Tensor) -> tuple[Tensor]:
        """Takes shapes (hands, fingers, features), where `present` has one feature. Gives ten labels a finger."""
        fingers = self.finger(torch.cat([arrangement, traits], dim=2))
        gaps = self.gap(arrangement.unsqueeze(1) - arrangement.unsqueeze(2))
        for pair in self.pairs:
            this, other = fingers.unsqueeze(2).expand_as(gaps), fingers.unsqueeze(1).expand_as(gaps)
            fingers = fingers + (pair(torch.cat([this, other, gaps], dim=3)) * present.unsqueeze(1)).sum(2) / 2
        return (self.head(fingers),)


class Networks(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.proposal, self.finger, self.hand = ProposalNetwork(), FingerNetwork(), HandNetwork()

    def load(self, bundle: Bundle) -> None:
        with np.load(io.BytesIO(bundle.files[WEIGHTS]), allow_pickle=False) as arrays:
            self.load_state_dict({name: torch.from_numpy(array) for name, array in arrays.items()})
