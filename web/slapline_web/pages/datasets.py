"""Imports of annotated slaps, and frozen datasets."""

from functools import partial
from typing import Any

from flask import Blueprint, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from wtforms import IntegerField, SelectChoice, SelectField, StringField
from wtforms.validators import DataRequired, NumberRange, Optional

from slapline.formats.limits import PPI_RANGE
from slapline.services.accounts import agencies
from slapline.services.ingest import batches
from slapline.services.learning import annotations, datasets
from slapline.store.tables.accounts import Role
from slapline_web.access import allow, caller, own_batch
from slapline_web.context import db
from slapline_web.pages.forms import Form, asked_page, require_valid

blueprint = Blueprint("datasets", __name__)

FORMATS = {"slapline": "Slapline", "coco": "COCO", "yolo": "YOLO OBB", "voc": "VOC XML", "slapseg": "SlapSeg III CSV"}
_IMPORTS_SHOWN = 20


def _asked_dataset() -> int:
    return request.args.get("dataset", 0, type=int)


def _dataset_choices() -> list[SelectChoice]:
    """The latest, and the one that a link has named, however old."""
    offered = list(datasets.page(db()))
    if _asked_dataset() and (asked := datasets.get(db(), _asked_dataset())) not in offered:
        offered.append(asked)
    new = SelectChoice("0", "A new one, of all that is annotated now")
    return [new, *(SelectChoice(str(dataset.id), dataset.name) for dataset in offered)]


def dataset_field() -> Any:
    return SelectField(
        "Dataset",
        choices=_dataset_choices,
        coerce=int,
        default=_asked_dataset,
        validate_choice=False,
        validators=[NumberRange(0, 2**63 - 1)],
    )


class ImportForm(Form):
    name = StringField("Name", [DataRequired()], id="import-name")
    ppi = IntegerField(
        "Resolution, in ppi",
        [Optional(), NumberRange(*PPI_RANGE)],
        description="Empty takes it from each file, or else 500.",
    )


class DatasetForm(Form):
    name = StringField("Name", [DataRequired()])
    batch = SelectField(
        "Slaps",
        choices=lambda: [
            SelectChoice("0", "All that agencies share"),
            *(
                SelectChoice(str(batch.id), f"Only {batch.name}")
                for batch in annotations.imports(db(), caller().agency_id, _IMPORTS_SHOWN)
            ),
        ],
        coerce=int,
        default=0,
    )


@blueprint.get("/datasets")
@allow(Role.AGENCY_ADMIN)
def index() -> ResponseReturnValue:
    context: dict[str, Any] = {
        "agency": agencies.get(db(), caller(), caller().agency_id),
        "imports": annotations.imports(db(), caller().agency_id, _IMPORTS_SHOWN),
        "import_form": ImportForm(),
        "formats": FORMATS,
    }
    if caller().has(Role.PLATFORM_ADMIN):
        context |= {"page": asked_page(partial(datasets.page, db())), "form": DatasetForm()}
    return render_template("datasets/index.html", **context)


@blueprint.post("/datasets")
@allow(Role.PLATFORM_ADMIN)
def freeze() -> ResponseReturnValue:
    require_valid(form := DatasetForm())
    dataset = datasets.freeze(db(), form.name.data, form.batch.data, wait=False)
    how = f"frozen, with {dataset.slaps:,} slaps" if dataset.frozen else "large, so a worker freezes it"
    flash(f"{dataset.name} is {how}.")
    return redirect(url_for(".index"), 303)


@blueprint.post("/datasets/<int:dataset_id>/delete")
@allow(Role.PLATFORM_ADMIN)
def remove(dataset_id: int) -> ResponseReturnValue:
    datasets.remove(db(), datasets.get(db(), dataset_id))
    flash("The dataset is deleted. Its slaps stay in their batches.")
    return redirect(url_for(".index"), 303)


@blueprint.post("/imports")
@allow(Role.AGENCY_ADMIN)
def new_import() -> ResponseReturnValue:
    require_valid(form := ImportForm())
    batch = batches.create(db(), caller().agency_id, form.name.data, ppi=form.ppi.data, annotated=True)
    return redirect(url_for("upload.index", batch=batch.id), 303)


@blueprint.post("/batches/<int:batch_id>/import")
@allow(Role.AGENCY_ADMIN)
def start_import(batch_id: int) -> ResponseReturnValue:
    chosen = request.form.get("format")
    annotations.start_import(db(), own_batch(batch_id), chosen if chosen in FORMATS else None)
    return redirect(url_for("batches.show", batch_id=batch_id), 303)
