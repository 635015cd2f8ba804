"""WSQ files from the `wsq` package, which wraps NIST's encoder."""

import _wsq
import numpy as np

from slapline.geometry import Grey


def encode_wsq(pixels: Grey, ppi: float) -> bytes:
    """A crop of under 64 pixels a side, which the encoder cannot take, is padded with white."""
    pixels = np.pad(pixels, [(0, max(0, 64 - side)) for side in pixels.shape], constant_values=255)
    # The package's Pillow plugin passes pixels through a Python list, so its C function is called directly.
    data: bytes = _wsq.compress(pixels.tobytes(), *pixels.shape, 12)
    # It always writes 500 ppi into NIST's comment, which is the first segment.
    end = 4 + int.from_bytes(data[4:6])
    comment = data[6:end].replace(b"\nPPI 500\n", b"\nPPI %d\n" % round(ppi))
    return data[:4] + (len(comment) + 2).to_bytes(2) + comment + data[end:]
