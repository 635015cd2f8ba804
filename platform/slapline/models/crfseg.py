"""CRFSEG: Faster R-CNN with oriented proposals and rotated boxes, on Detectron2."""

from slapline.models.bundle import Bundle
from slapline.models.detector import Detector
from slapline.results import InputError


def load(bundle: Bundle, device: str = "auto") -> Detector:
    try:
        from slapline.models.rcnn.detector import Rcnn
    except ModuleNotFoundError as error:
        message = f"{bundle.name} needs {error.name}, which is not installed. `deploy/run slapline` has it."
        raise InputError("missing_package", message) from error
    return Rcnn(bundle, device)
