"""WSQ files to pixels."""

import _wsq
import numpy as np

from slapline.geometry import Grey
from slapline.results import InputError


def decode_wsq(data: bytes) -> tuple[Grey, int]:
    try:
        pixels, width, height, ppi = _wsq.decompress(data)
    except Exception as error:
        raise InputError("damaged", "The WSQ image is cut short or damaged.") from error
    return np.frombuffer(pixels, np.uint8).reshape(height, width), ppi
