"""An agency's webhooks, and the log of each."""

from datetime import datetime
from functools import partial

from flask import Blueprint, flash, redirect, render_template, url_for
from flask.typing import ResponseReturnValue
from wtforms import SelectChoice, SelectMultipleField, StringField
from wtforms.validators import DataRequired

from slapline.services.webhooks import hosts, sending, webhooks
from slapline.store.tables.accounts import Role
from slapline.store.tables.webhooks import EventType
from slapline_web.access import allow, caller
from slapline_web.context import db
from slapline_web.pages.forms import Form, asked_page, submitted

blueprint = Blueprint("webhooks", __name__)

EVENTS = {
    EventType.BATCH_FINISHED: "A batch has finished",
    EventType.EXPORT_READY: "An export is ready",
    EventType.REVIEW_FINISHED: "An examiner has decided",
    EventType.TRAINING_FINISHED: "A training run has ended",
}


def _event_choices() -> list[SelectChoice]:
    hidden = () if caller().has(Role.PLATFORM_ADMIN) else (EventType.TRAINING_FINISHED,)
    return [SelectChoice(event.value, label) for event, label in EVENTS.items() if event not in hidden]


class WebhookForm(Form):
    url = StringField("Address", [DataRequired()], render_kw={"placeholder": "https://afis.example.org/slapline"})
    events = SelectMultipleField("Events", choices=_event_choices, coerce=EventType, default=[EventType.BATCH_FINISHED])


@blueprint.route("/webhooks", methods=["GET", "POST"])
@allow(Role.AGENCY_ADMIN)
def index() -> ResponseReturnValue:
    form = WebhookForm()
    made = submitted(form, lambda: webhooks.create(db(), caller(), form.url.data, form.events.data))
    return render_template(
        "connections/webhooks.html",
        page=asked_page(partial(webhooks.page, db(), caller().agency_id)),
        form=WebhookForm(formdata=None) if made else form,
        secret=made.secret if made else None,
        hosts=hosts.allowed(db()),
    )


@blueprint.get("/webhooks/<int:webhook_id>")
@allow(Role.AGENCY_ADMIN)
def show(webhook_id: int) -> ResponseReturnValue:
    webhook = webhooks.get(db(), caller().agency_id, webhook_id)
    return render_template(
        "connections/webhook.html",
        webhook=webhook,
        page=asked_page(partial(webhooks.messages, db(), webhook)),
        kept_days=webhooks.LOG_RETENTION.days,
        message_id=sending.public_id,
        parse_time=datetime.fromisoformat,
    )


@blueprint.post("/webhooks/<int:webhook_id>/messages/<int:message_id>/resend")
@allow(Role.AGENCY_ADMIN)
def resend(webhook_id: int, message_id: int) -> ResponseReturnValue:
    webhooks.resend(db(), webhooks.get(db(), caller().agency_id, webhook_id), message_id)
    flash("The message will be sent again.")
    return redirect(url_for(".show", webhook_id=webhook_id), 303)


@blueprint.post("/webhooks/<int:webhook_id>/remove")
@allow(Role.AGENCY_ADMIN)
def remove(webhook_id: int) -> ResponseReturnValue:
    webhooks.remove(db(), caller(), webhook_id)
    flash("The webhook is removed.")
    return redirect(url_for(".index"), 303)
