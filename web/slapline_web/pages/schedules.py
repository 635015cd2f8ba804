"""Schedules of retraining and re-scoring."""

from functools import partial
from typing import Any
from zoneinfo import ZoneInfo

from flask import Blueprint, flash, redirect, render_template, url_for
from flask.typing import ResponseReturnValue
from wtforms import DateTimeLocalField, SelectChoice, SelectField
from wtforms.validators import InputRequired

from slapline.services.accounts import agencies
from slapline.services.learning import schedules, training
from slapline.services.learning.recurrence import REPEATS
from slapline.store.tables.accounts import Role
from slapline.store.tables.runs import Schedule
from slapline_web.access import allow
from slapline_web.context import db
from slapline_web.pages.evaluations import ScoringForm, TenprintsForm, other_models
from slapline_web.pages.forms import EditForm, Form, asked_page, submitted
from slapline_web.pages.training import OptionsForm

blueprint = Blueprint("schedules", __name__)


class TimingForm(Form):
    first = DateTimeLocalField("First time", [InputRequired()], format=["%Y-%m-%dT%H:%M", "%Y-%m-%dT%H:%M:%S"])
    zone = SelectField("Time zone", choices=schedules.zones, default="UTC")
    repeat = SelectField(
        "Repeat", choices=[SelectChoice(name, name.capitalize()) for name in REPEATS], default="weekly"
    )

    def timing(self) -> schedules.Timing:
        return schedules.Timing(self.first.data, self.zone.data, self.repeat.data)


class TrainingScheduleForm(TimingForm, OptionsForm):
    def add(self) -> Schedule:
        return schedules.add_training(db(), self.options(), self.timing())


class ScoringScheduleForm(TimingForm, ScoringForm):
    def add(self) -> Schedule:
        return schedules.add_evaluation(db(), self.models.data, self.part.data, self.timing())


class TenprintsScheduleForm(TimingForm, TenprintsForm):
    def add(self) -> Schedule:
        return schedules.add_tenprint_scoring(db(), self.options(), self.timing())


class EditTrainingForm(EditForm, TimingForm, OptionsForm):
    @classmethod
    def of(cls, schedule: Schedule) -> "EditTrainingForm":
        values = _values_of(schedule)
        values["start"] = values["start"] or ""
        if values["recipe"] not in training.built_in_recipes():
            values["text"] = values.pop("recipe")
        return cls(data=values)

    def changes(self) -> dict[str, Any]:
        changes = super().changes()
        if "text" in changes or "recipe" in changes:
            changes.pop("text", None)
            changes["recipe"] = self.options().recipe
        if "start" in changes:
            changes["start"] = self.options().start
        return changes


class EditModelsForm(EditForm, TimingForm):
    @classmethod
    def of(cls, schedule: Schedule) -> "EditModelsForm":
        values = _values_of(schedule)
        values["models"] = [name for name in values["models"] if name in other_models()]
        return cls(data=values)


class EditScoringForm(EditModelsForm, ScoringForm):
    pass


class EditTenprintsForm(EditModelsForm, TenprintsForm):
    pass


_ACTIONS = {"training": schedules.TRAIN, "scoring": schedules.EVALUATE, "tenprints": schedules.EVALUATE_TENPRINTS}
"""By its word in a page's address."""
_FORMS: dict[str, tuple[Any, Any]] = {
    schedules.TRAIN: (TrainingScheduleForm, EditTrainingForm),
    schedules.EVALUATE: (ScoringScheduleForm, EditScoringForm),
    schedules.EVALUATE_TENPRINTS: (TenprintsScheduleForm, EditTenprintsForm),
}
"""For each action, the form that makes a schedule and the form that changes one."""


def _values_of(schedule: Schedule) -> dict[str, Any]:
    first = schedule.first.replace(second=0, microsecond=0)  # The field shows minutes.
    return {"first": first, "zone": schedule.zone, "repeat": schedule.repeat, **schedule.options}


@blueprint.get("/schedules")
@allow(Role.PLATFORM_ADMIN)
def index() -> ResponseReturnValue:
    page = asked_page(partial(schedules.page, db()))
    names = {agency.id: agency.name for agency in agencies.page(db())}
    return render_template("training/schedules.html", page=page, zone=ZoneInfo, agencies=names)


@blueprint.route("/schedules/<any(training, scoring, tenprints):action>", methods=["GET", "POST"])
@allow(Role.PLATFORM_ADMIN)
def new(action: str) -> ResponseReturnValue:
    form_class, _ = _FORMS[_ACTIONS[action]]
    form = form_class()
    if submitted(form, form.add):
        flash("The schedule is set.")
        return redirect(url_for(".index"), 303)
    return _form_page(form, _ACTIONS[action])


@blueprint.route("/schedules/<int:schedule_id>", methods=["GET", "POST"])
@allow(Role.PLATFORM_ADMIN)
def edit(schedule_id: int) -> ResponseReturnValue:
    schedule = schedules.get(db(), schedule_id, lock=True)
    _, form_class = _FORMS[schedule.action]
    form = form_class.of(schedule)
    if submitted(form, lambda: schedules.change(db(), schedule, form.changes())):
        flash("The schedule is saved.")
        return redirect(url_for(".index"), 303)
    return _form_page(form, schedule.action, editing=True)


def _form_page(form: Form, action: str, *, editing: bool = False) -> str:
    recipes = training.built_in_recipes()
    return render_template("training/schedule.html", form=form, action=action, editing=editing, recipes=recipes)


@blueprint.post("/schedules/<int:schedule_id>/pause")
@allow(Role.PLATFORM_ADMIN)
def pause(schedule_id: int) -> ResponseReturnValue:
    schedules.pause(schedules.get(db(), schedule_id, lock=True))
    flash("The schedule is paused. A run that it has started goes on.")
    return redirect(url_for(".index"), 303)


@blueprint.post("/schedules/<int:schedule_id>/resume")
@allow(Role.PLATFORM_ADMIN)
def resume(schedule_id: int) -> ResponseReturnValue:
    schedules.resume(db(), schedules.get(db(), schedule_id, lock=True))
    flash("The schedule goes on at its next time.")
    return redirect(url_for(".index"), 303)


@blueprint.post("/schedules/<int:schedule_id>/delete")
@allow(Role.PLATFORM_ADMIN)
def remove(schedule_id: int) -> ResponseReturnValue:
    schedules.remove(db(), schedules.get(db(), schedule_id, lock=True))
    flash("The schedule is deleted. Its runs and reports stay.")
    return redirect(url_for(".index"), 303)
