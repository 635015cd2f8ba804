"""NFIQ 2, NIST's measure of a fingerprint's quality, from the optional package nbis-py."""

import importlib.util
import threading
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import Any

import cv2
import numpy as np

from slapline.formats.images import encode_image
from slapline.formats.records import Origin, Record, to_record
from slapline.geometry import Grey
from slapline.positions import position_name
from slapline.results import Doubt, Reason, Result, Status
from slapline.slaps import STANDARD_PPI

_SHORTEST_SIDE = 128
"""nbis-py crashes the process on a much smaller image."""
_ONE_AT_A_TIME = threading.Lock()


def nfiq2_available() -> bool:
    return importlib.util.find_spec("nbis") is not None


def nfiq2(crop: Grey, ppi: float) -> int | None:
    """From 0 (useless) to 100 for an upright finger, or None where NFIQ 2 cannot score it."""
    import nbis

    height, width = (max(1, round(side * STANDARD_PPI / ppi)) for side in crop.shape)
    pixels = np.asarray(cv2.resize(crop, (width, height), interpolation=cv2.INTER_AREA), np.uint8)
    pixels = np.pad(pixels, [(0, max(0, _SHORTEST_SIDE - side)) for side in pixels.shape], constant_values=255)
    try:
        with _ONE_AT_A_TIME:
            return int(_extractor().extract_minutiae(encode_image(pixels, STANDARD_PPI)).quality().score)
    except nbis.NbisError:
        return None


@cache
def _extractor() -> Any:
    import nbis

    settings = nbis.NbisExtractorSettings(
        min_quality=0.0, get_center=False, check_fingerprint=False, compute_nfiq2=True, ppi=None
    )
    return nbis.new_nbis_extractor(settings)


def scored_record(result: Result, origin: Origin, crops: Mapping[int, Grey], least: int | None) -> Record:
    """A slap's record with the score of each finger. It is in review if one is under `least`."""
    scores = {position: nfiq2(crop, result.ppi or STANDARD_PPI) for position, crop in crops.items()}
    record = to_record(with_quality_checked(result, scores, least or 0), origin)
    for finger in record["fingers"]:
        finger["nfiq2"] = scores[finger["position"]]
    return record


def with_quality_checked(result: Result, scores: Mapping[int, int | None], least: int) -> Result:
    """The result, sent to review if a finger's NFIQ 2 score is under `least`. One that could not be scored is too."""
    poor = [position for position, score in sorted(scores.items()) if (score or 0) < least]
    if not poor or any(reason.code == Doubt.LOW_QUALITY for reason in result.reasons):
        return result
    names = " and the ".join(map(position_name, poor))
    reason = Reason(Doubt.LOW_QUALITY, f"The NFIQ 2 score is under {least} for the {names}.")
    return replace(result, status=Status.REVIEW, reasons=(*result.reasons, reason))
