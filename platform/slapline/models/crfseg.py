"""CRFSEG: Faster R-CNN with oriented proposals and rotated boxes, on Detectron2."""

from collections.abc import Sequence
from dataclasses import replace

from slapline.geometry import wrap
from slapline.models.bundle import BUNDLED, Bundle
from slapline.models.detector import Detection, Detector, heading
from slapline.models.lite.detector import LiteDetector
from slapline.models.rcnn.detector import AuthorsRcnn, Rcnn
from slapline.models.runtime import Runtime
from slapline.slaps import Slap


class Crfseg:
    """A CRFSEG network together with a second detector, `compass`, that says which way the slap points.

    A network that never saw an upside-down slap takes it for the other hand, upright, and is sure of that. The
    compass changes no box: where the two differ, the slap goes to review.
    """

    def __init__(self, network: Detector, compass: Detector) -> None:
        self.name, self.device = network.name, network.device
        self._network, self._compass = network, compass

    def detect(self, slaps: Sequence[Slap]) -> list[list[Detection]]:
        return [
            [replace(tip, direction=float(not rough or abs(wrap(tip.box.angle - heading(rough))) < 90)) for tip in tips]
            for tips, rough in zip(self._network.detect(slaps), self._compass.detect(slaps), strict=True)
        ]


def load(bundle: Bundle, runtime: Runtime) -> Detector:
    """The bundle's network, with a check of its direction unless it was trained on slaps turned every way."""
    network = AuthorsRcnn(bundle, runtime) if bundle.recipe.get("authors_layout") else Rcnn(bundle, runtime)
    if bundle.recipe["turn"] == 180:
        return network
    return Crfseg(network, LiteDetector(Bundle.read(BUNDLED), runtime))
