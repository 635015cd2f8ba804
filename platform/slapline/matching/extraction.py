"""From the image of one finger to its template."""

from collections.abc import Callable
from functools import cache
from operator import attrgetter
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from slapline.geometry import Grey
from slapline.matching.descriptors import CELL, LENGTH, network_input
from slapline.matching.skin import LARGEST_SIDE, Skin, find_skin
from slapline.matching.template import CELL_RECORD, Template
from slapline.models.backends import Network, on_cpu, on_torch
from slapline.models.bundle import Bundle
from slapline.models.runtime import CPU, Runtime
from slapline.resampling import resized
from slapline.slaps import STANDARD_PPI

KIND = "matcher"
BUNDLED = Path(__file__).with_name("matcher.zip")

_LEAST_CLARITY = 0.12
_SURROUNDINGS = 1.3
"""The deviation, in cells, of the surroundings from which a descriptor is set apart."""
_ANY_PERIOD = (2.9, 26.0)
_CHILDS_PERIOD = (3.2, 6.0)
_ILLEGIBLE = 0.4
"""The clarity below which another size is worth trying."""
_FINEST_PERIOD = 7.3
"""Pixels from ridge to ridge at 500 ppi. Finer ridges are a child's, and are enlarged to this."""
_COARSEST_PERIOD = 14.5
"""No finger has coarser ridges, so the image has twice the resolution that was assumed."""
_SLIGHT_ZOOM = 1.2
"""A greater change of size is kept only if the network finds the ridges clearer for it."""
_BATCHED_STEP = 64
"""A network server joins only inputs of one shape, so for it their sides are filled up to multiples of this."""


class Extractor:
    """A trained network, which makes templates."""

    def __init__(self, bundle: Bundle, runtime: Runtime = CPU) -> None:
        self.name = bundle.name
        self._network = runtime.open(_load_network, bundle, KIND)
        self._input_step = _BATCHED_STEP if runtime.server else 1

    def template(self, pixels: Grey, ppi: float = STANDARD_PPI, enlargement: float | None = None) -> Template:
        """`pixels` show one finger at any angle, with dark ridges. An image with no ridges gives an empty template.

        `enlargement` is the factor that gives the print an adult's ridges. By default it follows from their spacing.
        """
        zoom = STANDARD_PPI / ppi
        skin = find_skin(resized(pixels, zoom))
        if skin is None:
            return Template(self.name, np.empty(0, CELL_RECORD), (0, 0), 1 / zoom)
        left, top = skin.origin

        def enlarged(factor: float) -> Template:
            return self._described(resized(skin.pixels, factor), (left / zoom, top / zoom), zoom * factor)

        return enlarged(enlargement) if enlargement else _at_likeliest_size(skin, enlarged)

    def _described(self, skin: Grey, origin: tuple[float, float], zoom: float) -> Template:
        skin = skin[:LARGEST_SIDE, :LARGEST_SIDE]
        whole_cells = cv2.copyMakeBorder(skin, 0, -skin.shape[0] % CELL, 0, -skin.shape[1] % CELL, cv2.BORDER_REPLICATE)
        output = self._network_output(np.asarray(whole_cells, np.uint8))
        clarity = (1 + np.tanh(output[-1] / 2)) / 2
        rows, columns = np.nonzero(clarity > _LEAST_CLARITY)
        cells = output[:, rows, columns].T
        descriptors = _sharpened(output[:LENGTH], clarity)[rows, columns]
        records = np.empty(len(cells), CELL_RECORD)
        records["column"], records["row"] = columns, rows
        records["clarity"] = np.round(255 * clarity[rows, columns])
        records["flow"] = np.round(np.arctan2(cells[:, LENGTH + 1], cells[:, LENGTH]) * 128 / np.pi) % 256
        records["descriptor"] = np.round(descriptors * (127 / np.abs(descriptors).max(axis=1, keepdims=True)))
        return Template(self.name, records, origin, 1 / zoom)

    def _network_output(self, whole_cells: Grey) -> NDArray[np.float32]:
        """Shape (channels, rows, columns), as `network.Network` describes it."""
        ridges = network_input(whole_cells)
        below, beside = (-side % self._input_step for side in ridges.shape)
        filled = cv2.copyMakeBorder(ridges, 0, below, 0, beside, cv2.BORDER_CONSTANT)
        [outputs] = self._network(filled[None, None])
        rows, columns = (side // CELL for side in whole_cells.shape)
        return outputs[0, :, :rows, :columns]


def _load_network(bundle: Bundle, name: str, device: str) -> Network:
    if device == "cpu":
        return on_cpu(bundle, name)
    from slapline.matching.network import serving_network  # It imports torch.

    return on_torch(serving_network(bundle), device, bundle, name)


def _sharpened(channels: NDArray[np.float32], clarity: NDArray[np.float32]) -> NDArray[np.float32]:
    """Descriptors of shape (rows, columns, LENGTH), less what they share with their surroundings.

    Training leaves some of the ridges' flow in them, which is fair evidence for one cell but not for hundreds.
    """
    descriptors = np.ascontiguousarray((channels / (np.linalg.norm(channels, axis=0) + 1e-6)).transpose(1, 2, 0))
    shared = cv2.GaussianBlur(descriptors * clarity[..., None], (5, 5), _SURROUNDINGS)
    weight = cv2.GaussianBlur(clarity, (5, 5), _SURROUNDINGS) + 1e-3
    return np.asarray(descriptors - shared / weight[..., None], np.float32)


def bundled_extractor(runtime: Runtime = CPU) -> Extractor:
    """The matcher that ships in the package. Each process loads it once."""
    return _load_bundled(runtime)


# It has no default, since `cache` would tell a call that leaves the runtime out from one that names the CPU.
@cache
def _load_bundled(runtime: Runtime) -> Extractor:
    return Extractor(Bundle.read(BUNDLED), runtime)


def _at_likeliest_size(skin: Skin, enlarged: Callable[[float], Template]) -> Template:
    """The spectrum proposes an enlargement. If that is large or gives unclear ridges, others are tried beside it."""
    factor = _enlargement_for(skin.period(*_ANY_PERIOD))
    proposed = best = enlarged(factor)
    if not 1 / _SLIGHT_ZOOM < factor < _SLIGHT_ZOOM:
        best = max(proposed, enlarged(1), key=attrgetter("clarity"))
    if factor < _SLIGHT_ZOOM and (best is not proposed or best.clarity < _ILLEGIBLE):
        # Wrinkles, flakes or handwriting can outweigh a child's fine ridges in the spectrum.
        as_childs = enlarged(_enlargement_for(skin.period(*_CHILDS_PERIOD)))
        best = max(best, as_childs, key=attrgetter("clarity"))
    return best


def _enlargement_for(period: float) -> float:
    if period > _COARSEST_PERIOD:
        return 0.5
    return max(_FINEST_PERIOD / period, 1)
