"""Fingers, and the other skin that turns up in slaps: neighbours' prints, old smudges and palms."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from slapline.fingers import Finger
from slapline.geometry import Box
from slapline.synthesis.fields import Field, as_field
from slapline.synthesis.outlines import fingertip_outline, phalanx_outline
from slapline.synthesis.platen import Patch, Platen, Touch
from slapline.synthesis.prints import Print
from slapline.synthesis.ridges import PERIOD, fingertip_ridges, phalanx_ridges

MARGIN = 6
"""Pixels at 500 ppi between a fingertip and its box."""
_LEAST_SHOWN = 0.1
"""A fingertip with a smaller share on the platen is absent."""


@dataclass(frozen=True, slots=True, eq=False)
class Skin:
    """One person's skin on one platen."""

    platen: Platen
    touch: Touch
    size: float
    prints: Sequence[Print]
    stock: int
    """Chooses the set of ridge patterns to draw from. Growing a pattern costs more than the rest of a slap."""

    def press_fingers(self, fingers: Sequence[Finger], plain: bool) -> tuple[Finger, ...]:
        """Print a hand. Returns each finger that shows, boxed as it printed."""
        rng = self.platen.rng
        flat = rng.random()
        shown = []
        for finger in fingers:
            touch = self.touch.varied(rng)
            if not plain and rng.random() < 0.06:
                touch = touch.varied(rng, rng.uniform(0.4, 1))
            lift = 0.0
            if not plain and rng.random() < 0.35 * (1 - flat) ** 2 + 0.03:
                lift = rng.uniform(0.1, 0.35 if rng.random() < 0.8 else 0.62)
            patch = self._fingertip(_lifted(finger.box, lift), left=finger.position > 5)
            points, share = self.platen.press(patch, touch)
            gap = rng.uniform(-3, 24) if rng.random() < 0.1 + 0.75 * flat else rng.uniform(24, 230)
            gap = gap * self.size + lift * finger.box.height
            if rng.random() < 0.15 + 1.2 * flat:
                self._press_lower_joints(patch.box, finger.box.width, gap, flat)
            if share >= _LEAST_SHOWN:
                # The points are the centres of cells, so the print reaches a little past them.
                box = Box.around(points, patch.box.angle).grown(MARGIN + 2)
                shown.append(Finger(finger.position, box))
        return tuple(sorted(shown, key=lambda finger: finger.position))

    def press_neighbours(self, fingers: Sequence[Finger]) -> None:
        """What reaches into a card's box from the boxes around it: thumbs at the sides and rolled prints above."""
        rng, (width, height) = self.platen.rng, self.platen.size
        for _ in range(rng.integers(1, 4)):
            if rng.random() < 0.5:
                reach, across = rng.uniform(15, 150) * self.size, rng.uniform(260, 400) * self.size
                x = reach - across / 2 if rng.random() < 0.5 else width - reach + across / 2
                box = Box(x, rng.uniform(0.15, 0.95) * height, across, across * 1.55, rng.normal(0, 8))
                patch = self._fingertip(box, left=rng.random() < 0.5)
            else:
                box = Box(
                    rng.uniform(0, width), rng.uniform(10, 130) - 200, rng.uniform(400, 700), 400, rng.normal(0, 6)
                )
                patch = self._lower_joint(box)
            if not any(_crowds(patch.box, finger.box) for finger in fingers):
                self.platen.press(patch, self.touch.varied(rng, rng.uniform(0, 0.3)))

    def press_residue(self) -> None:
        """What earlier hands left on the glass."""
        rng = self.platen.rng
        for _ in range(rng.integers(1, 4)):
            box = Box(*rng.uniform(0, self.platen.size), *rng.uniform((150, 200), (320, 480)), rng.normal(0, 20))
            faint = self.touch.darkness * rng.uniform(0.04, 0.16)
            self.platen.press(self._lower_joint(box), replace(self.touch.varied(rng, 0.5), darkness=faint, sweat=0))

    def press_palm(self) -> None:
        rng, (width, height) = self.platen.rng, self.platen.size
        for _ in range(rng.integers(3, 7)):
            box = Box(*rng.uniform(0.2, 0.8, 2) * (width, height), *rng.uniform(400, 1000, 2), rng.uniform(-180, 180))
            self.platen.press(self._lower_joint(box), self.touch.varied(rng))

    def _fingertip(self, box: Box, left: bool) -> Patch:
        rng = self.platen.rng
        # Without a share of the other hand's patterns, a model would learn a few real prints' hands by heart.
        side = slice(None, None, -1 if left != (rng.random() < 0.12) else 1)
        if not self.prints or rng.random() < 0.35:
            ridges = fingertip_ridges(self.stock * 256 + int(rng.integers(192)))[:, side]
            zoom = self._zoom()
            size = (max(box.width, zoom * ridges.shape[1]), max(box.height, 0.9 * zoom * ridges.shape[0]))
            return Patch(box, fingertip_outline(rng), ridges, size, fingertip=True)
        real = self.prints[rng.integers(len(self.prints))]
        if rng.random() < 0.4:
            size = (box.width * rng.uniform(1.08, 1.25), box.height * rng.uniform(1.04, 1.15))
            return Patch(box, fingertip_outline(rng), self._sampled(real.ridges)[:, side], size, fingertip=True)
        printed = rng.random() < 0.65
        texture = self._sampled(real.ink if printed else real.ridges)[:, side]
        return Patch(box, real.outline[:, side], texture, printed=printed, fingertip=True)

    def _sampled(self, texture: Field) -> Field:
        """A 500 ppi texture, averaged down so that laying it on a coarser platen does not alias."""
        return texture if self.platen.scale > 0.75 else as_field(cv2.blur(texture, (2, 2)))

    def _press_lower_joints(self, above: Box, width: float, gap: float, flat: float) -> None:
        rng = self.platen.rng
        for _ in range(1 + (rng.random() < 0.7)):
            length = self.size * (rng.uniform(270, 480) if rng.random() < 0.75 else rng.uniform(40, 270))
            across = width * rng.uniform(0.45 + 0.35 * flat, 0.85 + 0.4 * flat)
            heading = replace(above, angle=above.angle + rng.normal(0, 3))
            cx, cy = heading.to_image([rng.normal(0, 10), above.height / 2 + gap + length / 2])
            above = Box(cx, cy, across, length, heading.angle)
            touch = self.touch.varied(rng, min(1, abs(rng.normal(0.75 * (1 - flat), 0.3))))
            self.platen.press(self._lower_joint(above), replace(touch, wrinkles=touch.wrinkles + rng.exponential(7)))
            gap = self.size * rng.uniform(8, 160)

    def _lower_joint(self, box: Box) -> Patch:
        rng = self.platen.rng
        if self.prints and rng.random() < 0.55:
            # Were only fingertips real, a model would take any real skin for one. Near the crease both look alike.
            real, printed = self.prints[rng.integers(len(self.prints))], rng.random() < 0.5
            rows, columns = real.outline.shape
            top = int(rows * rng.uniform(0.6, 0.74))
            strip = (real.ink if printed else real.ridges)[top : int(rows * 0.9), columns // 4 : -columns // 4]
            width, height = np.multiply(strip.shape[::-1], self.size * rng.uniform(0.9, 1.15))
            return Patch(box, phalanx_outline(rng), self._sampled(strip), (width, height), printed)
        ridges = phalanx_ridges(self.stock * 256 + int(rng.integers(48)))[:, :: rng.choice([-1, 1])]
        zoom = self._zoom() * 1.08
        return Patch(box, phalanx_outline(rng), ridges, (zoom * ridges.shape[1], zoom * ridges.shape[0]))

    def _zoom(self) -> float:
        """Enlarges grown ridges to this hand's period, which is about 9.4 px for an adult at 500 ppi."""
        return self.platen.rng.uniform(8.4, 10.4) * self.size / PERIOD


def _lifted(box: Box, lift: float) -> Box:
    """The part of a fingertip that prints when the finger is not laid flat."""
    cx, cy = box.to_image([0, -0.4 * lift * box.height])
    return Box(cx, cy, box.width * (1 - 0.75 * lift), box.height * (1 - lift), box.angle)


def _crowds(stray: Box, finger: Box) -> bool:
    return bool((np.abs(finger.to_upright(stray.centre)) < 0.42 * np.add(stray.size, finger.size)).all())
