"""Impressions and tenprints, as the readers list them: described, but not yet decoded."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Protocol

import cv2
import numpy as np

from slapline.cutting.upright import cut_out
from slapline.formats import limits
from slapline.formats.images import Resolution
from slapline.geometry import WHITE, Box, Floats, Grey
from slapline.positions import Kind, position_of
from slapline.results import InputError, Reason
from slapline.slaps import Declaration, Slap


class ImageSource(Protocol):
    def decode(self) -> tuple[Grey, Resolution]:
        """The pixels and the resolution that is recorded with them. Raises `InputError` on a damaged image."""


@dataclass(frozen=True, slots=True)
class DecodedImage:
    """Pixels that are in memory already."""

    pixels: Grey
    ppi: float | None = None

    def decode(self) -> tuple[Grey, Resolution]:
        return self.pixels, Resolution(self.ppi or 0, self.ppi or 0)


@dataclass(frozen=True, slots=True, eq=False)
class Impression:
    """One image of friction ridges: a slap, a plain finger or a rolled finger."""

    image: ImageSource | None
    """None for a record that holds no image, as that of an absent hand."""
    source: str = ""
    """The name of its file."""
    part: int | None = None
    """Its number in the file, such as a transaction's record or a TIFF file's page. None if the file is one image."""
    code: int | None = None
    """The position code, where the file gives one."""
    declared: Declaration = field(default_factory=Declaration)
    ppi: float | None = None
    """The resolution that a user, a record or a card declares, which binds."""
    impression_type: int | None = None
    """How it was taken, in the codes of field 14.003, where the file says so."""
    page: int | None = None
    """The page that it lies on, from 0, in a file of several."""
    region: Box | None = None
    """Where it lies in `image`, if it is only a part of that. The box's top is the impression's."""
    neighbours: tuple[Box, ...] = ()
    """The regions of the page's other impressions, which may overlap its own."""
    foreign: tuple[Floats, ...] = ()
    """Polygons on the page around other fingers' prints. They are whitened, or an AFIS would match them too."""
    doubt: Reason | None = None
    """Why it may have been cut from the wrong place. It then goes to review."""

    @property
    def is_slap(self) -> bool:
        """Whether it is to be segmented. An image without a position code is taken for a slap."""
        return self.code is None or position_of(self.code).kind is Kind.SLAP

    def decode(self) -> Slap:
        """The impression's own pixels: of a region, only that, turned upright. Raises `InputError` if it has none."""
        if self.image is None:
            raise InputError("empty", "The record holds no image.")
        pixels, recorded = self.image.decode()
        if self.region:
            limits.check_image_size(round(self.region.width), round(self.region.height))
            pixels = cut_out(pixels, self.region)
            _whiten(pixels, self.region, self.foreign)
        if self.ppi:
            return Slap(pixels, self.ppi, self.declared, ppi_declared=True)
        is_stretched = recorded.is_credible and recorded.ppi is None
        return Slap(pixels, recorded.ppi, self.declared, stretched=recorded if is_stretched else None)

    def decode_unshared(self) -> Slap:
        """Like `decode`, with white where a neighbour has the same pixels. Those would match as the same finger."""
        slap = self.decode()
        if self.region is None or not self.neighbours:
            return slap
        pixels = slap.pixels.copy()
        _whiten(pixels, self.region, [neighbour.corners() for neighbour in self.neighbours])
        return replace(slap, pixels=pixels)


def _whiten(upright: Grey, region: Box, polygons: Iterable[Floats]) -> None:
    """Paints polygons, given in the pixels of the page, out of the upright picture of a region."""
    for polygon in polygons:
        points = region.to_upright(polygon) + region.size / 2
        cv2.fillPoly(upright, [np.round(points).astype(np.int32)], (WHITE,))


@dataclass(frozen=True, slots=True, eq=False)
class Tenprint:
    """The impressions of one person that belong together. It may lack any finger."""

    impressions: tuple[Impression, ...]
    subject: str | None = None
    transaction: str | None = None
    """The control number, field 1.009."""
    loose: bool = False
    """Whether it is made of bare images, which only their subject ties together."""
    amputated: frozenset[int] = frozenset()
    """The fingers that a record or an examiner calls amputated. Any other without a print was unable to print."""
    descriptions: Mapping[str, str] = field(default_factory=dict, repr=False)
    """The text of a transaction's Type-2 fields, by tag, such as "2.009", or by the name of their XML element."""
    original: bytes | None = field(default=None, repr=False)
    """The file, if it is a transaction in the traditional encoding. Its other records are written back unchanged."""

    @property
    def slaps(self) -> tuple[Impression, ...]:
        return tuple(impression for impression in self.impressions if impression.is_slap)

    @property
    def sources(self) -> list[str]:
        """The names of its files."""
        return list(dict.fromkeys(impression.source for impression in self.impressions))


def join_loose(tenprints: Iterable[Tenprint]) -> Iterator[Tenprint]:
    """The tenprints, with the loose images of each subject joined into one, or into several past the limit."""
    by_subject: dict[str, list[Tenprint]] = {}
    for tenprint in tenprints:
        if tenprint.loose and tenprint.subject:
            by_subject.setdefault(tenprint.subject, []).append(tenprint)
        else:
            yield tenprint
    for loose in by_subject.values():
        impressions = tuple(impression for tenprint in loose for impression in tenprint.impressions)
        for start in range(0, len(impressions), limits.LOOSE_IMAGES):
            yield replace(loose[0], impressions=impressions[start : start + limits.LOOSE_IMAGES])
