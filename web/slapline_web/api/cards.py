"""Ten-print cards: an agency's forms, the pages of scans, and the boxes of a card."""

from dataclasses import asdict
from functools import partial
from operator import itemgetter
from typing import Any

from flask import Response
from flask_smorest import Blueprint
from marshmallow import Schema, fields, validate

from slapline.cards import layout
from slapline.formats import limits
from slapline.geometry import Box, wrap
from slapline.positions import position_name
from slapline.results import InputError
from slapline.services.ingest import card_forms, scans
from slapline.services.results import card_boxes
from slapline.services.results.card_boxes import StoredCard
from slapline.store.tables.accounts import Role
from slapline.store.tables.cards import CardForm
from slapline_web.access import allow, caller, own_batch
from slapline_web.api.fields import BINARY
from slapline_web.context import commit_early, db
from slapline_web.paging import Page, PageQuery, page_of, paged
from slapline_web.viewing import record_view

blueprint = Blueprint("api_cards", __name__, description="Scans of ten-print cards, and the forms that they are of.")

_POSITION = validate.OneOf(layout.POSITIONS)
_COORDINATE = validate.Range(-limits.SIDE, 2 * limits.SIDE)


class FormBoxSchema(Schema):
    """In inches from the top left of the sheet."""

    position = fields.Integer(required=True, validate=_POSITION)
    left = fields.Float(required=True)
    top = fields.Float(required=True)
    width = fields.Float(required=True)
    height = fields.Float(required=True)


class LayoutSchema(Schema):
    """A layout file."""

    format = fields.Integer(load_default=layout.FORMAT)
    name = fields.String(required=True)
    width = fields.Float(required=True, metadata={"description": "Of the sheet, in inches."})
    height = fields.Float(required=True)
    boxes = fields.List(fields.Nested(FormBoxSchema), required=True)


class CardFormSchema(Schema):
    id = fields.Integer(required=True)
    layout = fields.Nested(LayoutSchema, required=True)


class CardFormsSchema(Schema):
    items = fields.List(fields.Nested(CardFormSchema), required=True)


class PassedOverSchema(Schema):
    """A line of passed_over.jsonl."""

    source = fields.String(required=True)
    page = fields.Integer(allow_none=True, metadata={"description": "From 0. Null if the file has one page."})
    code = fields.String(required=True)
    message = fields.String(required=True)


class SheetSchema(Schema):
    page = fields.Integer(required=True, metadata={"description": "From 0."})
    finding = fields.Dict(required=True, metadata={"description": "Its one key is card, refused or passed_over."})


class SheetsSchema(Schema):
    items = fields.List(fields.Nested(SheetSchema), required=True)


class CardBoxSchema(Schema):
    """In the pixels of the page."""

    position = fields.Integer(required=True, validate=_POSITION)
    name = fields.String(dump_only=True)
    cx = fields.Float(required=True, validate=_COORDINATE)
    cy = fields.Float(required=True, validate=_COORDINATE)
    width = fields.Float(required=True, validate=_COORDINATE)
    height = fields.Float(required=True, validate=_COORDINATE)
    angle = fields.Float(required=True, validate=validate.Range(-360, 360))
    empty = fields.Boolean(load_default=False, metadata={"description": "Whether the box holds no print."})
    amputated = fields.Boolean(load_default=False, metadata={"description": "Whether it is empty for that reason."})


class CardMoveSchema(Schema):
    revision = fields.Integer(required=True, metadata={"description": "The one that was read."})
    boxes = fields.List(fields.Nested(CardBoxSchema), required=True, metadata={"description": "The others stay."})


class CardSchema(CardMoveSchema):
    form = fields.String(required=True)
    ppi = fields.Float(required=True)
    page_width = fields.Integer(required=True)
    page_height = fields.Integer(required=True)
    doubt = fields.String(allow_none=True, metadata={"description": "Why the boxes may be misplaced."})


def _describe(stored: StoredCard) -> dict[str, Any]:
    card = stored.card
    boxes = [
        {
            "position": code,
            "name": position_name(code),
            "empty": code in card.empty,
            "amputated": code in card.amputated,
            **asdict(region),
        }
        for code, region in sorted(card.regions.items())
    ]
    return {
        "revision": stored.sheet.revision,
        "form": card.form,
        "ppi": card.ppi,
        "page_width": card.page_size[0],
        "page_height": card.page_size[1],
        "doubt": card.doubt and card.doubt.message,
        "boxes": boxes,
    }


@blueprint.route("/forms")
@allow(Role.UPLOADER)
@blueprint.response(200, CardFormsSchema)
def forms() -> dict[str, Any]:
    """List the forms that the agency has added to FD-258"""
    return {"items": card_forms.of_agency(db(), caller().agency_id)}


@blueprint.route("/forms", methods=["POST"])
@allow(Role.AGENCY_ADMIN)
@blueprint.arguments(LayoutSchema)
@blueprint.response(201, CardFormSchema)
def add_form(record: dict[str, Any]) -> CardForm:
    """Add a form

    Scans that are read from now on are compared with it.
    """
    return card_forms.add(db(), caller(), layout.layout_from_record(record))


@blueprint.route("/forms/<int:form_id>/layout")
@allow(Role.UPLOADER)
@blueprint.response(200, LayoutSchema)
def form_layout(form_id: int) -> dict[str, Any]:
    """Get a form's layout, as `slapline segment --layout` takes it"""
    return card_forms.get(db(), caller().agency_id, form_id).layout


@blueprint.route("/forms/<int:form_id>", methods=["DELETE"])
@allow(Role.AGENCY_ADMIN)
@blueprint.response(204)
def remove_form(form_id: int) -> None:
    """Remove a form

    The cards that were read with it keep their boxes.
    """
    card_forms.remove(db(), caller(), form_id)


@blueprint.route("/batches/<int:batch_id>/passed-over")
@allow(Role.UPLOADER)
@blueprint.arguments(PageQuery, location="query", as_kwargs=True)
@blueprint.response(200, page_of(PassedOverSchema))
def passed_over(batch_id: int, after: int | None, limit: int) -> Page[dict[str, Any]]:
    """List the backs of cards and the blank pages in a batch"""
    return paged(partial(scans.passed_over_pages, db(), own_batch(batch_id).id), after, limit, key=itemgetter("id"))


@blueprint.route("/files/<int:file_id>/sheets")
@allow(Role.UPLOADER)
@blueprint.response(200, SheetsSchema)
def sheets(file_id: int) -> dict[str, Any]:
    """List the pages of a file that are no slaps, with what was found on each"""
    return {"items": scans.sheets_of(db(), caller().agency_id, file_id)}


@blueprint.route("/tenprints/<int:tenprint_id>/card")
@allow(Role.EXAMINER)
@blueprint.response(200, CardSchema)
def card(tenprint_id: int) -> dict[str, Any]:
    """Get the boxes of a card"""
    return _describe(card_boxes.get(db(), caller().agency_id, tenprint_id))


@blueprint.route("/tenprints/<int:tenprint_id>/card", methods=["PUT"])
@allow(Role.EXAMINER)
@blueprint.arguments(CardMoveSchema)
@blueprint.response(200, CardSchema)
def move_boxes(move: dict[str, Any], tenprint_id: int) -> dict[str, Any]:
    """Move the boxes of a card

    A slap whose box has moved is replaced by a new one, which is segmented. The tenprint is checked again.
    """
    given = {box["position"]: box for box in move["boxes"]}
    if len(given) < len(move["boxes"]):
        raise InputError("bad_box", "A position has two boxes.")
    regions = {
        code: Box(box["cx"], box["cy"], box["width"], box["height"], wrap(box["angle"])) for code, box in given.items()
    }
    empty = frozenset(code for code, box in given.items() if box["empty"])
    amputated = frozenset(code for code, box in given.items() if box["amputated"])
    return _describe(card_boxes.move(db(), caller(), tenprint_id, move["revision"], regions, empty, amputated))


@blueprint.route("/tenprints/<int:tenprint_id>/card/image")
@allow(Role.EXAMINER)
@blueprint.response(200, BINARY, content_type="image/jpeg")
def card_image(tenprint_id: int) -> Response:
    """A small picture of a card's page, blurred outside its boxes"""
    stored = card_boxes.get(db(), caller().agency_id, tenprint_id)
    record_view(f"tenprint:{tenprint_id}")
    commit_early()
    return Response(card_boxes.picture(stored), mimetype="image/jpeg")
