"""Writes dry, wet and distorted copies of real prints, as a careless hand on a small scanner would leave them.

    python benchmarks/distorted.py PRINTS/training OUT --first-person 30
    python benchmarks/matcher.py OUT

The prints are named <impression a|b><person>_<position>. Each gets several copies, and only copies of different
impressions are compared. The damage shares no code with that of the matcher's training.
"""

from pathlib import Path

import cv2
import numpy as np
import typer
from numpy.random import Generator

from slapline.formats.images import decode_image, encode_image
from slapline.geometry import Grey
from slapline.slaps import STANDARD_PPI
from slapline.synthesis.fields import Field, as_field, smooth

SHAPE = (400, 340)
POINTS = (np.arange(SHAPE[1]) - SHAPE[1] / 2) + 1j * (np.arange(SHAPE[0])[:, None] - SHAPE[0] / 2)
"""Each pixel of a copy as x + y * 1j, from its centre."""


def dragged(rng: Generator, pixels: Grey, force: float) -> Field:
    """The middle of the pad sticks to the glass as the finger is twisted and pushed. The skin around it gives."""
    stuck = POINTS - complex(*rng.normal(0, 25, 2))
    slip = np.clip((np.abs(stuck) - rng.uniform(40, 90)) / rng.uniform(110, 170), 0, 1)
    slip = (1 - np.cos(np.pi * slip)) / 2
    twist, push = force * np.radians(rng.normal(0, 8)), force * complex(*rng.normal(0, 13, 2))
    bent = POINTS + slip * (stuck * (np.exp(1j * twist) - 1) + push)
    centre = complex(*rng.normal(np.divide(pixels.shape[::-1], 2), (22, 35)))
    source = bent * np.exp(1j * rng.normal(0, 0.25)) + centre
    paper = float(np.percentile(pixels, 95))
    greys = cv2.remap(pixels, as_field(source.real), as_field(source.imag), cv2.INTER_CUBIC, borderValue=(paper,))
    return as_field(np.clip((paper - greys) / (paper - np.percentile(pixels, 5)), 0, 1))


def copy_of(rng: Generator, pixels: Grey, force: float) -> Grey:
    """One copy in three is dry, and one in three wet. Only an oval of the finger touches."""
    ink = dragged(rng, pixels, force)
    moisture = rng.choice([-1, 0, 1]) * rng.uniform(0.5, 1)
    level = as_field(cv2.GaussianBlur(ink, (0, 0), 7))
    beads = (0.04 + 0.13 * max(-moisture, 0)) * smooth(rng, SHAPE, 3.5)
    contact = ink - level + 0.17 * moisture + 0.05 * smooth(rng, SHAPE, 70) + beads
    ink = np.clip(0.5 + 3.5 * contact, 0, 1) * np.clip(6 * level - 0.3, 0, 1)
    oval = np.hypot(POINTS.real / rng.uniform(105, 165), POINTS.imag / rng.uniform(140, 200))
    ink *= np.clip(10 * (1 - oval), 0, 1) * rng.uniform(0.4, 1)
    ground = rng.uniform(170, 255) + 6 * smooth(rng, SHAPE, 90)
    greys = cv2.GaussianBlur(as_field(ground * (1 - ink)), (0, 0), 0.8) + 2 * smooth(rng, SHAPE, 2)
    return np.clip(greys, 0, 255).astype(np.uint8)


def main(prints: Path, out: Path, first_person: int = 0, copies: int = 3, force: float = 1, seed: int = 0) -> None:
    """A `force` of 1 twists the pad by 8 degrees and pushes it by 13 pixels each way, as standard deviations."""
    rng = np.random.default_rng(seed)
    out.mkdir(parents=True, exist_ok=True)
    for path in sorted(prints.iterdir()):
        if int(path.stem[1:].split("_")[0]) >= first_person:
            pixels, _ = decode_image(path.read_bytes())
            for copy in range(copies):
                (out / f"{path.stem}-{copy}.png").write_bytes(encode_image(copy_of(rng, pixels, force), STANDARD_PPI))


if __name__ == "__main__":
    typer.run(main)
