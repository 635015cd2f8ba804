"""CRFSEG: Faster R-CNN with oriented proposals and rotated boxes, on Detectron2."""

from slapline.models.bundle import Bundle
from slapline.models.detector import Detector
from slapline.models.rcnn.detector import Rcnn


def load(bundle: Bundle, device: str) -> Detector:
    return Rcnn(bundle, device)
