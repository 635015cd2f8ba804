"""Training runs."""

from functools import partial

from flask import Blueprint, redirect, render_template, url_for
from flask.typing import ResponseReturnValue
from wtforms import FloatField, IntegerField, SelectChoice, SelectField, TextAreaField
from wtforms.validators import NumberRange, Optional
from wtforms.widgets import NumberInput

from slapline.evaluation.report import FIGURES
from slapline.services.learning import datasets, evaluations, training
from slapline.services.work import serving
from slapline.store.tables.accounts import Role
from slapline.store.tables.runs import TrainingRun
from slapline.training import recipe
from slapline_web.access import allow
from slapline_web.context import db
from slapline_web.pages.curves import curves
from slapline_web.pages.datasets import dataset_field
from slapline_web.pages.forms import Form, asked_page, submitted

blueprint = Blueprint("training", __name__)


class OptionsForm(Form):
    recipe = SelectField("Recipe", choices=recipe.names, default="crfseg-lite")
    minutes = FloatField(
        "Minutes",
        [Optional(), NumberRange(0.01, training.MOST_MINUTES)],
        widget=NumberInput(step="any"),
        description="Empty takes the recipe's length.",
    )
    start = SelectField(
        "Start from",
        choices=lambda: [SelectChoice("", "The recipe's own weights"), *map(SelectChoice, serving.names(db()))],
        default="",
        description="crfseg-lite starts from the bundled model, and the others from ImageNet.",
    )
    folds = IntegerField(
        "Folds",
        [Optional(), NumberRange(training.FOLDS[0], training.FOLDS[-1])],
        description="Fill this in to cross-validate. That trains once for each fold, and gives figures but no model.",
    )
    text = TextAreaField(
        "Your own recipe",
        render_kw={"rows": 4, "class": "mono", "placeholder": 'kind = "crfseg"\nlearning_rate = 0.002'},
        description="TOML with a kind and the settings to change. It replaces the recipe chosen above.",
    )

    def options(self) -> training.Options:
        chosen = (self.text.data or "").strip() or self.recipe.data
        return training.Options(chosen, self.minutes.data, self.start.data or None, self.folds.data)


class RunForm(OptionsForm):
    dataset = dataset_field()

    def begin(self) -> TrainingRun:
        return training.start(db(), datasets.get_or_freeze(db(), self.dataset.data or None, wait=False), self.options())


@blueprint.get("/runs")
@allow(Role.PLATFORM_ADMIN)
def index() -> ResponseReturnValue:
    return render_template("training/index.html", page=asked_page(partial(training.page, db())))


@blueprint.route("/runs/new", methods=["GET", "POST"])
@allow(Role.PLATFORM_ADMIN)
def new() -> ResponseReturnValue:
    form = RunForm()
    if run := submitted(form, form.begin):
        return redirect(url_for(".show", run_id=run.id), 303)
    return render_template("training/new.html", form=form, recipes=training.built_in_recipes())


@blueprint.get("/runs/<int:run_id>")
@allow(Role.PLATFORM_ADMIN)
def show(run_id: int) -> ResponseReturnValue:
    run = training.get(db(), run_id)
    return render_template(
        "training/run.html",
        run=run,
        curves=curves(training.losses(db(), run)),
        evaluation=run.evaluation_id and evaluations.get(db(), run.evaluation_id),
        folds=training.cross_validation(run),
        labels=FIGURES,
    )


@blueprint.post("/runs/<int:run_id>/cancel")
@allow(Role.PLATFORM_ADMIN)
def cancel(run_id: int) -> ResponseReturnValue:
    training.cancel(db(), training.get(db(), run_id))
    return redirect(url_for(".show", run_id=run_id), 303)
