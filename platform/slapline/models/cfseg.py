"""CFSEG: Mask R-CNN with upright boxes, on a slap that is first turned upright.

The paper takes the slap's angle from nfseg, which must be told the hand and is seldom installed. The bundled model
gives that one number here.
"""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from slapline.models.bundle import BUNDLED, Bundle
from slapline.models.detector import Detection, Detector, heading
from slapline.models.lite.detector import LiteDetector
from slapline.models.rcnn.detector import Rcnn
from slapline.models.runtime import Runtime
from slapline.resampling import turned
from slapline.slaps import Slap


class Cfseg:
    def __init__(self, upright: Detector, leveller: Detector) -> None:
        self.name, self.device = upright.name, upright.device
        self._upright, self._leveller = upright, leveller

    def detect(self, slaps: Sequence[Slap]) -> list[list[Detection]]:
        levelled, ways_back = [], []
        for slap, rough in zip(slaps, self._leveller.detect(slaps), strict=True):
            pixels, affine = turned(slap.pixels, -heading(rough))
            levelled.append(replace(slap, pixels=pixels))
            ways_back.append(np.asarray(cv2.invertAffineTransform(affine), dtype=np.float64))
        return [
            [replace(tip, box=tip.box.mapped(back)) for tip in tips]
            for tips, back in zip(self._upright.detect(levelled), ways_back, strict=True)
        ]


def load(bundle: Bundle, runtime: Runtime) -> Detector:
    return Cfseg(Rcnn(bundle, runtime), LiteDetector(Bundle.read(BUNDLED), runtime))
