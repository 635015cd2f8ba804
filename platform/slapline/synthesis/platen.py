"""Pressing patches of skin onto a platen or a card."""

from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np
from numpy.random import Generator

from slapline.geometry import Box, Floats, Grey, for_opencv
from slapline.synthesis.fields import Field, as_field, grain, smooth, spot

_CELL = 5
"""Pixels at 500 ppi to a cell of the coarse grid on which contact and pressure are drawn."""
_BORDER = 8
"""Cells around a patch."""


@dataclass(frozen=True, slots=True)
class Touch:
    """How skin prints."""

    pressure: float
    """-1 leaves specks, 0 gives ridges as wide as valleys, and 1 fills the valleys."""
    darkness: float
    unevenness: float
    speckle: float
    flaking: float
    """From 0 to 1: how much of the ridges fails to print, in flakes."""
    sharpness: float
    smear: float
    """The grey of the valleys, as a share of the ridges'."""
    fade: float
    """Pixels over which the print dies away at its edge."""
    wrinkles: float
    sweat: float
    halo: float

    @classmethod
    def draw(cls, rng: Generator, card: bool, plain: bool) -> Self:
        """Unless `plain`, two hands in five print faint, dry or very dark."""
        trouble = "" if plain else str(rng.choice(["", "faint", "dry", "dark"], p=[0.58, 0.14, 0.15, 0.13]))
        pressure = {"dry": rng.uniform(-1, -0.5), "dark": rng.uniform(0.5, 1.3)}.get(trouble, rng.normal(0.05, 0.25))
        darkness = {"faint": 0.06 * 6.5 ** rng.random(), "dark": rng.uniform(0.8, 1)}.get(trouble, rng.uniform(0.5, 1))
        return cls(
            pressure=pressure,
            darkness=darkness,
            unevenness=rng.uniform(0.08, 0.4),
            speckle=rng.uniform(0.3, 0.75) if trouble == "dry" else rng.uniform(0.08, 0.45),
            flaking=rng.uniform(0.3, 0.7) if not plain and pressure > -0.55 and rng.random() < 0.15 else 0,
            sharpness=rng.uniform(0.45, 1.0) if card else rng.uniform(0.6, 1.6),
            smear=rng.uniform(0, 0.6) if card or trouble == "dark" else rng.exponential(0.06),
            fade=rng.uniform(4, 40 if card else 25),
            wrinkles=rng.exponential(2) if rng.random() < 0.8 else rng.uniform(8, 35),
            sweat=rng.uniform(0.6, 2.2) if rng.random() < (0.12 if card else 0.35) else 0,
            halo=rng.uniform(0.03, 0.3) if not (card or plain) and rng.random() < 0.12 else 0,
        )

    def varied(self, rng: Generator, lighter: float = 0) -> Self:
        """The same skin on another finger or, `lighter` by up to 1, on a lower joint."""
        return replace(
            self,
            pressure=self.pressure + rng.normal(0, 0.17) - 0.9 * lighter,
            darkness=min(1, self.darkness * rng.lognormal(0, 0.14) * (1 - 0.4 * lighter)),
            smear=self.smear * rng.uniform(0.6, 1.2) * (1 - lighter),
            sweat=self.sweat * rng.uniform(0.6, 1.2) * (rng.random() < 0.75),
        )


@dataclass(frozen=True, slots=True, eq=False)
class Patch:
    """Skin that fills `box`, which is in pixels at 500 ppi."""

    box: Box
    outline: Floats | Grey
    """A polygon in the unit square, or a mask."""
    texture: Field
    texture_size: tuple[float, float] | None = None
    """The width and height that the texture covers, if not the box's."""
    texture_lean: float = 0
    """Degrees by which the texture is turned within the box."""
    printed: bool = False
    """The texture is ink as it once printed, and not a ridge pattern."""
    fingertip: bool = False


class Platen:
    """Gathers ink, from 0 for none to 1 for black."""

    def __init__(self, rng: Generator, width: int, height: int, scale: float) -> None:
        self.rng, self.size, self.scale = rng, (width, height), scale
        self.ink = np.zeros((round(height * scale), round(width * scale)), np.float32)

    def press(self, patch: Patch, touch: Touch) -> tuple[Floats, float]:
        """Print a patch. Returns the points of it that landed on the platen, and their share of the whole."""
        box = patch.box
        depth = self._depth(patch)
        grid = replace(box, width=depth.shape[1] * _CELL, height=depth.shape[0] * _CELL)
        low = np.maximum(grid.corners().min(axis=0) * self.scale, 0).astype(int)
        high = np.minimum(grid.corners().max(axis=0) * self.scale, self.ink.shape[::-1]).astype(int)
        if (high - low < 2).any():
            return np.empty((0, 2)), 0.0

        def lay(field: Field, frame: Box, border: int) -> Field:
            to_platen = frame.scaled(self.scale).upright_map(field.shape[1], field.shape[0])
            to_platen[:, 2] -= low
            return as_field(cv2.warpAffine(field, for_opencv(to_platen), (high - low).tolist(), borderMode=border))

        pressure, darkness, smear = (lay(f, grid, cv2.BORDER_CONSTANT) for f in self._contact(patch, touch, depth))
        width, height = patch.texture_size or (box.width, box.height)
        texture = lay(
            patch.texture, Box(box.cx, box.cy, width, height, box.angle + patch.texture_lean), cv2.BORDER_REFLECT
        )
        speckle = touch.speckle * grain(self.rng, texture.shape, self.rng.uniform(2.5, 7) * self.scale)
        if patch.printed:
            ridges = np.clip(texture * np.clip(1.1 + 0.7 * pressure + 0.4 * speckle, 0, 1.6), 0, 1.1)
        else:
            # Below 500 ppi a hard edge would alias, where a scanner's pixel averages.
            sharpness = touch.sharpness * min(1, 0.3 + self.scale * 0.9)
            ridges = np.clip((texture + pressure + speckle) * sharpness + 0.4, 0, 1)
        self._wrinkle(ridges, box, low, touch)
        fresh = ridges * darkness
        fresh += smear * (1 - ridges)
        if touch.flaking:
            flakes = grain(self.rng, fresh.shape, self.rng.uniform(3, 8) * self.scale)
            fresh *= np.clip((flakes + 0.4 * pressure + 1.5 - 3 * touch.flaking) * 2 + 0.5, 0, 1)
        area = self.ink[low[1] : high[1], low[0] : high[0]]
        np.maximum(area, fresh, out=area)

        # The outermost rim of a fading print does not show.
        rows, columns = np.nonzero(depth > 0.1 * touch.fade)
        points = grid.to_image((np.column_stack([columns, rows]) + 0.5) * _CELL - (grid.width / 2, grid.height / 2))
        landed = ((points >= 0) & (points <= self.size)).all(axis=1)
        return points[landed], float(landed.sum() / max(1, len(landed)))

    def _depth(self, patch: Patch) -> Field:
        """For each cell, how many pixels it lies inside the patch's edge."""
        columns, rows = (max(2, round(side / _CELL)) for side in (patch.box.width, patch.box.height))
        if patch.outline.dtype == np.uint8:
            mask = cv2.resize(patch.outline, (columns, rows), interpolation=cv2.INTER_NEAREST)
        else:
            polygon = np.round(patch.outline * (columns - 1, rows - 1)).astype(np.int32)
            mask = cv2.fillPoly(np.zeros((rows, columns), np.uint8), [polygon], (1,))
        inside = cv2.copyMakeBorder(mask, _BORDER, _BORDER, _BORDER, _BORDER, cv2.BORDER_CONSTANT)
        signed = cv2.distanceTransform(inside, cv2.DIST_L2, 3) - cv2.distanceTransform(1 - inside, cv2.DIST_L2, 3)
        ragged = self.rng.uniform(1, 5 if patch.fingertip else 14) * smooth(self.rng, inside.shape, 9)
        return as_field(cv2.blur(signed, (3, 3))) * _CELL + ragged

    def _contact(self, patch: Patch, touch: Touch, depth: Field) -> tuple[Field, Field, Field]:
        """Pressure, the ridges' grey and the valleys' grey for each cell."""
        rng, (rows, columns) = self.rng, depth.shape
        uneven = smooth(rng, depth.shape, rng.uniform(12, 45))
        pressure = touch.pressure + touch.unevenness * (uneven + 0.35 * smooth(rng, depth.shape, 5))
        if rng.random() < 0.25:
            bare = spot(depth.shape, *rng.uniform(0.2, 0.8, 2) * (columns, rows), *rng.uniform(4, 22, 2))
            pressure -= rng.uniform(0.5, 1.6) * bare
        # A finger presses harder at one end, and most often least near the crease.
        slope = np.linspace(-0.4, 0.6, rows)[:, None] * rng.normal(0.25, 0.45)
        pressure = pressure - slope
        wet = np.zeros_like(depth)
        if touch.sweat:
            # Sweat gathers at the creases, and less often on the pad.
            along = rng.choice([0.88, rng.uniform(0.2, 0.8)] if patch.fingertip else [0.1, 0.88], p=[0.7, 0.3])
            centre = rng.normal(0.5, 0.07) * columns, rng.normal(along, 0.03) * rows
            wet = touch.sweat * spot(depth.shape, *centre, rng.uniform(7, 18), rng.uniform(7, 18))
        edge = np.exp(-np.maximum(depth, 0) / touch.fade) * np.clip(1 - 0.5 * wet, 0.2, 1)
        pressure = pressure + 1.3 * wet - 0.8 * edge
        if patch.fingertip:
            # A box must not claim skin of which nothing shows.
            pressure = np.maximum(pressure, -0.85 - 0.3 * touch.speckle)
        covered = np.clip(depth / _CELL + 0.5, 0, 1)
        tone = touch.darkness * (1 + 0.3 * touch.unevenness * uneven - 0.5 * slope) * (1 - 0.3 * edge)
        darkness = np.clip(tone + 0.3 * wet * touch.darkness, 0.03, 1) * covered
        smear = darkness * np.clip(touch.smear * (1 + 0.8 * pressure) * (1 - edge) + 0.2 * wet, 0, 0.92)
        halo = touch.halo * touch.darkness * np.clip(depth / (_CELL * _BORDER - 8) + 1, 0, 1)
        return as_field(pressure), as_field(np.maximum(darkness, halo)), as_field(np.maximum(smear, halo))

    def _wrinkle(self, ridges: Field, box: Box, origin: Floats, touch: Touch) -> None:
        """White lines: most run across the finger, some along it, and a scar anywhere."""
        count = self.rng.poisson(touch.wrinkles)
        if not count:
            return
        lines = np.zeros(ridges.shape, np.uint8)
        centres = self.rng.uniform((-0.5, -0.35), 0.5, (count, 2)) * (box.width, box.height)
        slopes = self.rng.choice([0, np.pi / 2], count, p=[0.7, 0.3]) + self.rng.standard_t(3, count) * 0.17
        arms = np.column_stack([np.cos(slopes), np.sin(slopes)]) * self.rng.uniform(0.1, 0.55, (count, 1)) * box.width
        paths = np.stack([centres - arms, centres + self.rng.normal(0, 4, (count, 2)), centres + arms], axis=1)
        pixels = np.round(box.to_image(paths) * self.scale - origin).astype(np.int32)
        cv2.polylines(lines, list(pixels), False, (255,), max(1, round(self.rng.uniform(1.5, 5) * self.scale)))
        ridges *= 1 - as_field(cv2.GaussianBlur(lines, (3, 3), self.scale)) * (self.rng.uniform(0.6, 1) / 255)
