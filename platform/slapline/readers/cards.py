"""Sorts the pages of image and PDF files into cards, slaps, and pages that are passed over."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from slapline.cards.card import Card, impressions_of, without_head
from slapline.cards.layout import FD_258, Layout
from slapline.cards.pages import Content, content_of, may_be_sheet
from slapline.cards.recognition import find_card, find_unruled_card
from slapline.formats.images import Resolution
from slapline.formats.pdf import NO_SCAN
from slapline.formats.records import Record
from slapline.geometry import Grey
from slapline.impressions import ImageSource, Impression, Tenprint
from slapline.readers.images import ImageFile, page_image
from slapline.results import InputError, Reason

Finding = Mapping[str, Any]
"""What a page turned out to be, for storing: `card` with `Card.to_record`, `refused` with a reason, or `passed_over`
with `PassedOver.to_record`."""

_PASSED_OVER = {
    Content.NO_PRINTS: Reason("blank_page", "The page shows no prints."),
    Content.TEXT: Reason("card_back", "The page is full of text, as the back of a card is."),
}
_NO_IMAGE = (0, 0)
"""The size that a PDF file's page is listed with if it holds no scan."""
_BLANK_FORM = Reason("blank_form", "The page shows a form without prints.")
UNKNOWN_FORM = Reason(
    "unknown_form", "The page shows more prints than a slap has, but not the boxes of a known form. Add its layout."
)


@dataclass(frozen=True, slots=True)
class PassedOver:
    """A page that gives no result."""

    page: int | None
    reason: Reason

    def to_record(self, source: str) -> Record:
        """Its line of passed_over.jsonl."""
        return {"source": source, "page": self.page, "code": self.reason.code, "message": self.reason.message}


class LastPage:
    """Holds the page of a file that was decoded last. A card is then decoded once, and a long file is never held."""

    def __init__(self) -> None:
        self.file: ImageSource | None = None
        self.decoded: tuple[Grey, Resolution] | None = None


@dataclass(frozen=True, slots=True, eq=False)
class ScannedPage:
    """A page that has been looked at. If it shows a card, it decodes without the card's head."""

    file: ImageSource
    card: Card | None
    last: LastPage

    def decode(self) -> tuple[Grey, Resolution]:
        if self.last.file is self.file and self.last.decoded:
            return self.last.decoded
        return self.keep(*self.file.decode())

    def keep(self, pixels: Grey, resolution: Resolution) -> tuple[Grey, Resolution]:
        """Takes the page's decoded pixels, and gives what `decode` does."""
        decoded = (without_head(pixels, self.card) if self.card else pixels), resolution
        self.last.file, self.last.decoded = self.file, decoded
        return decoded


@dataclass(frozen=True, slots=True)
class RefusedPage:
    """A page that must not be taken for a slap."""

    reason: Reason

    def decode(self) -> tuple[Grey, Resolution]:
        raise InputError(self.reason.code, self.reason.message)


def needs_sorting(tenprint: Tenprint) -> bool:
    """Whether a tenprint, as a reader listed it, is a page that only its pixels can tell from a slap."""
    image = tenprint.impressions[0].image if tenprint.impressions else None
    return isinstance(image, ImageFile) and (may_be_sheet(image.page) or image.page.size == _NO_IMAGE)


def sort_pages(
    listed: Iterable[Tenprint],
    layouts: Sequence[Layout],
    on_passed_over: Callable[[PassedOver], None],
    last: LastPage | None = None,
) -> Iterator[Tenprint]:
    """One file's tenprints, with each card in the place of its page. `layouts` are the forms besides FD-258.

    A caller that hands over one file in several calls gives each the same `last`.
    """
    last = last or LastPage()
    for tenprint in listed:
        if not needs_sorting(tenprint):
            yield tenprint
            continue
        outcome = _sorted(tenprint, [*layouts, FD_258], last)
        if isinstance(outcome, Reason):
            on_passed_over(PassedOver(tenprint.impressions[0].page, outcome))
        else:
            yield outcome


def card_of(tenprint: Tenprint) -> Card | None:
    """The card that a tenprint was cut from."""
    images = (impression.image for impression in tenprint.impressions)
    return next((image.card for image in images if isinstance(image, ScannedPage)), None)


def finding_of(tenprint: Tenprint) -> Finding | None:
    """What has to be stored of a sorted page to read it again. A slap needs nothing."""
    image = tenprint.impressions[0].image
    if card := card_of(tenprint):
        return {"card": card.to_record()}
    return {"refused": asdict(image.reason)} if isinstance(image, RefusedPage) else None


def as_found(data: bytes, page: int | None, finding: Finding, last: LastPage | None = None) -> Tenprint:
    """The tenprint of a page that was sorted earlier, and not passed over. Nothing is decoded yet."""
    if "card" in finding:
        card = Card.from_record(finding["card"])
        image = ScannedPage(page_image(data, page), card, last or LastPage())
        return Tenprint(impressions_of(card, image, page), amputated=card.amputated_fingers)
    return Tenprint((Impression(RefusedPage(Reason(**finding["refused"])), part=page, page=page),), loose=True)


def sorted_as_found(listed: Iterable[Tenprint], data: bytes, findings: Mapping[int, Finding]) -> Iterator[Tenprint]:
    """What `sort_pages` gave for this file, from its findings by page."""
    last = LastPage()
    for tenprint in listed:
        page = tenprint.impressions[0].page
        finding = findings.get(page or 0)
        if finding is None:
            yield tenprint
        elif "passed_over" not in finding:
            yield as_found(data, page, finding, last)


def _sorted(listed: Tenprint, layouts: Sequence[Layout], last: LastPage) -> Tenprint | Reason:
    """What the page holds, or why it is passed over."""
    [page] = listed.impressions
    assert isinstance(page.image, ImageFile)
    if page.image.page.size == _NO_IMAGE:
        return NO_SCAN
    try:
        pixels, resolution = page.image.decode()
    except InputError as error:
        return _with_image(listed, RefusedPage(error.reason))

    card = find_card(pixels, layouts, resolution.ppi)
    if card is None or card.empty == card.regions.keys():
        content = content_of(pixels, resolution.ppi)
        if content is Content.MANY_PRINTS:
            card = find_unruled_card(pixels, layouts, resolution.ppi)
            if card is None:
                return _with_image(listed, RefusedPage(UNKNOWN_FORM))
        elif card:
            return _BLANK_FORM
        elif content is not Content.SLAP:
            return _PASSED_OVER[content]
    image = ScannedPage(page.image, card, last)
    image.keep(pixels, resolution)
    return Tenprint(impressions_of(card, image, page.page)) if card else _with_image(listed, image)


def _with_image(listed: Tenprint, image: ImageSource) -> Tenprint:
    return replace(listed, impressions=(replace(listed.impressions[0], image=image),))
