"""The one writer of crops, overlays and transactions, for `slapline segment`, `slapline submit` and exports."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime

import cv2
import numpy as np

from slapline.formats.images import decode_image, encode_image
from slapline.formats.iso_19794 import Quality, encode_finger
from slapline.formats.records import Record, from_record
from slapline.formats.wsq.encoder import require_wsq_encoder
from slapline.geometry import Grey
from slapline.impressions import Impression, Tenprint
from slapline.output import paths
from slapline.output.finger_fields import NFIQ_2_PRODUCT, NOT_SCORED
from slapline.output.options import CropFormat, OutputOptions
from slapline.output.overlays import draw_overlay
from slapline.output.transactions import write_transaction
from slapline.quality import nfiq2, nfiq2_available
from slapline.resampling import at_standard_ppi
from slapline.results import Status
from slapline.segmentation.crop import positive
from slapline.slaps import STANDARD_PPI

_HALVING_KERNEL, _HALVING_SIGMA = (9, 9), 0.8475
"""The Gaussian filter with which NIST SP 500-289 takes a print from 1000 to 500 ppi."""


@dataclass(frozen=True, slots=True)
class EncodedCrop:
    """What `Writer.encode` has made of a crop elsewhere."""

    data: bytes
    added_fields: Record
    """What that added to the finger's entry."""


Crop = Grey | bytes | EncodedCrop
"""A finger's pixels, the PNG file of them that a server keeps, or the finished file."""


def require_encoders(options: OutputOptions) -> None:
    """Raises `InputError`, before any work is done, if the output needs an encoder that is not installed."""
    if options.crops is CropFormat.WSQ or options.type_14:
        require_wsq_encoder()


@dataclass(frozen=True, slots=True)
class Writer:
    """Each method takes a `stem` from `paths.Stems`, which stands for the input file in the paths that it writes."""

    put: Callable[[str, bytes], None]
    """Stores a file under its path in the output."""
    options: OutputOptions
    doubts_folder: str = ""
    """What goes before the path of each crop of a slap that is not `ok`."""

    def write_crops(self, stem: str, record: Record, crops: Mapping[int, Crop]) -> None:
        """Writes a slap's crops, which are given by position, and puts their paths into its record."""
        folder = "" if record["status"] == Status.OK else self.doubts_folder
        for finger in record["fingers"]:
            finger["crop"] = None
            if self.options.crops is not CropFormat.NONE:
                finger["crop"] = folder + paths.crop_path(stem, record["part"], finger["position"], self.options.crops)
                self.put(finger["crop"], self.encode(crops[finger["position"]], record["ppi"] or STANDARD_PPI, finger))

    def write_overlay(self, stem: str, record: Record, pixels: Grey) -> None:
        """Draws a slap's boxes on its pixels, and puts the picture's path into its record."""
        result = from_record(record)
        record["overlay"] = paths.overlay_path(stem, record["part"])
        self.put(record["overlay"], draw_overlay(positive(pixels, result.negative), result.fingers))

    def write_transaction(self, stem: str, tenprint: Tenprint, records: Mapping[Impression, Record]) -> str | None:
        """Writes a tenprint with its slaps' boxes, and gives the path. None if the tenprint gives no transaction."""
        data = write_transaction(tenprint, records, self.options)
        if data is None:
            return None
        path = paths.transaction_path(stem, tenprint)
        self.put(path, data)
        return path

    def encode(self, crop: Crop, ppi: float, finger: Record) -> bytes:
        """A crop as a file in the output's format. The finger's entry may gain its NFIQ 2 score."""
        if isinstance(crop, EncodedCrop):
            finger.update(crop.added_fields)
            return crop.data
        if isinstance(crop, bytes):
            if self.options.crops is CropFormat.PNG:
                return crop
            crop, _ = decode_image(crop)
        if self.options.crops is CropFormat.WSQ:  # WSQ is defined for 500 ppi alone.
            return encode_image(_for_wsq(crop, ppi), STANDARD_PPI, "wsq")
        if self.options.crops is CropFormat.ISO:
            quality = self._iso_quality(crop, ppi, finger)
            return encode_finger(crop, ppi, finger["position"], quality, datetime.now(UTC))
        return encode_image(crop, ppi, self.options.crops)

    def _iso_quality(self, crop: Grey, ppi: float, finger: Record) -> Quality | None:
        """The finger's NFIQ 2 score. If its entry has none and NFIQ 2 is installed, it gets one now."""
        if "nfiq2" not in finger:
            if not nfiq2_available():
                return None
            finger["nfiq2"] = nfiq2(crop, ppi)
        score = NOT_SCORED if finger["nfiq2"] is None else finger["nfiq2"]
        return Quality(score, int(self.options.sender.vendor, 16), NFIQ_2_PRODUCT)


def _for_wsq(crop: Grey, ppi: float) -> Grey:
    """The crop at 500 ppi."""
    if ppi != 2 * STANDARD_PPI:
        return at_standard_ppi(crop, ppi)
    return np.ascontiguousarray(cv2.GaussianBlur(crop, _HALVING_KERNEL, _HALVING_SIGMA)[::2, ::2], np.uint8)
