"""A CRFSEG or CFSEG model alone: slaps a second on a device, and how far its boxes lie from the CPU's.

python benchmarks/rcnn_devices.py MODEL --device cuda
"""

import time
from pathlib import Path

import numpy as np
import typer

from slapline.fingers import Hand
from slapline.models.loading import load_detector
from slapline.segmentation.pipeline import segment_slaps
from slapline.slaps import Slap
from slapline.synthesis.slap import draw_slap

SHAPE = (1500, 1600)


def on_platen(seed: int) -> Slap:
    pixels = draw_slap(seed, hand=list(Hand)[seed % 3], capture="livescan", angle=0, plain=True).slap.pixels
    pixels = pixels[: SHAPE[0], : SHAPE[1]]
    return Slap(np.pad(pixels, [(0, side) for side in np.subtract(SHAPE, pixels.shape)], mode="edge"), 500)


def main(model: Path, device: str = "auto", count: int = 64, compare: int = 0) -> None:
    slaps, detector = [on_platen(seed) for seed in range(count)], load_detector(model, device)
    detector.detect(slaps[:8])
    began = time.perf_counter()
    detector.detect(slaps)
    print(f"{detector.name} on {device}: {count / (time.perf_counter() - began):.2f} slaps a second")
    if compare:
        here, on_cpu = (segment_slaps(slaps[:compare], each) for each in (detector, load_detector(model, "cpu")))
        labels = [[[finger.position for finger in result.fingers] for result in results] for results in (here, on_cpu)]
        pairs = [pair for a, b in zip(here, on_cpu, strict=True) for pair in zip(a.fingers, b.fingers, strict=False)]
        gaps = sorted(round(float(np.abs(a.box.corners() - b.box.corners()).max()), 2) for a, b in pairs)
        print(f"Same labels as the CPU: {labels[0] == labels[1]}. Each finger's largest gap at a corner, px: {gaps}")


if __name__ == "__main__":
    typer.run(main)
