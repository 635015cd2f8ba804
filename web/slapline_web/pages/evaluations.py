"""Evaluations and their reports."""

from functools import partial

from flask import Blueprint, Response, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from flask_wtf.file import FileField
from wtforms import IntegerField, SelectChoice, SelectField, SelectMultipleField
from wtforms.validators import InputRequired, NumberRange

from slapline.evaluation import page
from slapline.services.accounts import agencies
from slapline.services.learning import datasets, evaluations, reports, tenprint_scoring
from slapline.services.work import jobs, serving
from slapline.store.tables.accounts import Role
from slapline.store.tables.runs import Evaluation
from slapline.training.splits import Part
from slapline_web.access import allow, caller
from slapline_web.context import db
from slapline_web.pages.datasets import dataset_field
from slapline_web.pages.forms import Form, asked_page, submitted
from slapline_web.protection import takes_bytes

blueprint = Blueprint("evaluations", __name__)


def other_models() -> list[str]:
    """What can be scored beside the model in service."""
    current = serving.in_service(db())
    return [name for name in [*serving.names(db()), *evaluations.baselines(db())] if name != current]


class ModelsForm(Form):
    models = SelectMultipleField(
        "Beside the model in service", choices=other_models, default=lambda: request.args.getlist("model")
    )


class TenprintsForm(ModelsForm):
    agency = SelectField(
        "Agency",
        choices=lambda: [SelectChoice(str(agency.id), agency.name) for agency in agencies.page(db())],
        coerce=int,
        default=lambda: caller().agency_id,
        description="The report holds only counts and shares, and the agency's audit log records it.",
    )
    tenprints = IntegerField(
        "Tenprints",
        [InputRequired(), NumberRange(1, tenprint_scoring.MOST_TENPRINTS)],
        default=tenprint_scoring.DEFAULT_TENPRINTS,
        description="How many of its newest tenprints with rolled prints to score.",
    )

    def options(self) -> tenprint_scoring.Options:
        return tenprint_scoring.Options(self.agency.data, self.models.data, self.tenprints.data)


class ScoringForm(ModelsForm):
    part = SelectField(
        "Slaps",
        choices=[
            *(SelectChoice(part, f"The {part} part") for part in (Part.TEST, Part.VALIDATION)),
            SelectChoice("", "All parts"),
        ],
        coerce=lambda value: Part(value) if value else None,
        default=Part.TEST,
        description="Subjects that any of the models was trained on are always left out.",
    )


class EvaluationForm(ScoringForm):
    dataset = dataset_field()
    boxes = FileField(
        "Another tool's boxes",
        description="Optional: results.jsonl, labels.json, COCO or SlapSeg III CSV, under the images' uploaded names.",
    )

    def start(self) -> Evaluation:
        dataset = datasets.get_or_freeze(db(), self.dataset.data or None, wait=bool(self.boxes.data))
        evaluation = evaluations.start(db(), dataset, self.models.data, self.part.data)
        if self.boxes.data:
            evaluations.add_tool(db(), evaluation, self.boxes.data.filename, self.boxes.data.read())
        return evaluation


@blueprint.get("/evaluations")
@allow(Role.PLATFORM_ADMIN)
def index() -> ResponseReturnValue:
    return render_template("models/evaluations.html", page=asked_page(partial(evaluations.page, db())))


@blueprint.route("/evaluations/new", methods=["GET", "POST"])
@allow(Role.PLATFORM_ADMIN)
@takes_bytes(evaluations.MOST_BOXES_BYTES)
def new() -> ResponseReturnValue:
    form = EvaluationForm()
    if evaluation := submitted(form, form.start):
        return redirect(url_for(".show", evaluation_id=evaluation.id), 303)
    return render_template("models/new_evaluation.html", form=form, current=serving.in_service(db()))


@blueprint.route("/evaluations/tenprints", methods=["GET", "POST"])
@allow(Role.PLATFORM_ADMIN)
def new_on_tenprints() -> ResponseReturnValue:
    form = TenprintsForm()
    if evaluation := submitted(form, lambda: tenprint_scoring.start(db(), caller(), form.options())):
        return redirect(url_for(".show", evaluation_id=evaluation.id), 303)
    return render_template("models/new_on_tenprints.html", form=form, current=serving.in_service(db()))


@blueprint.get("/evaluations/<int:evaluation_id>")
@allow(Role.PLATFORM_ADMIN)
def show(evaluation_id: int) -> ResponseReturnValue:
    evaluation = evaluations.get(db(), evaluation_id)
    report = evaluation.slaps and page.fragment(
        reports.read(db(), evaluation),
        lambda name: url_for("api_evaluations.show_picture", evaluation_id=evaluation_id, picture=name),
        reports.picture_names(db(), evaluation),
    )
    return render_template("models/report.html", evaluation=evaluation, report=report, current=serving.in_service(db()))


@blueprint.get("/evaluations/report.css")
@allow(Role.PLATFORM_ADMIN)
def style() -> ResponseReturnValue:
    return Response(page.style(), mimetype="text/css")


@blueprint.post("/evaluations/<int:evaluation_id>/cancel")
@allow(Role.PLATFORM_ADMIN)
def cancel(evaluation_id: int) -> ResponseReturnValue:
    jobs.cancel(db(), evaluations.get(db(), evaluation_id).job_id)
    return redirect(url_for(".show", evaluation_id=evaluation_id), 303)
