"""Reading what a page is sent: its query string and its forms."""

from collections.abc import Callable
from typing import Any, TypeVar
from urllib.parse import parse_qsl, urlencode

from flask import abort, flash, request
from flask_wtf import FlaskForm
from marshmallow import EXCLUDE, Schema, ValidationError
from wtforms import HiddenField, SelectChoice, SelectField

from slapline.results import InputError
from slapline.store.tables.accounts import Role
from slapline_web.access import caller
from slapline_web.context import roll_back
from slapline_web.paging import PAGE_SIZE, Fetch, Item, Page, PageStart, paged

Made = TypeVar("Made")


class Form(FlaskForm):  # type: ignore[misc]
    """The base of the pages' forms. Flask-WTF has no type annotations."""


class EditForm(Form):
    """A form that changes stored values. Save only its `changes`.

    The page may have been open for long, so its other values may be out of date, and would undo someone's choice.
    """

    shown = HiddenField()
    """The values with which the page was drawn."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        if not self.is_submitted() or ("formdata" in options and options["formdata"] is None):
            self.shown.data = urlencode({name: _as_text(value) for name, value in self._values().items()})

    def changes(self) -> dict[str, Any]:
        """By field, the values that the user has changed."""
        shown = dict(parse_qsl(self.shown.data or "", keep_blank_values=True))
        return {name: value for name, value in self._values().items() if shown.get(name) != _as_text(value)}

    def _values(self) -> dict[str, Any]:
        return {name: value for name, value in self.data.items() if name not in ("shown", "csrf_token")}


def _as_text(value: object) -> str:
    """A field's value in a form that a trip through the browser does not alter."""
    if value is None:
        return ""
    if isinstance(value, list):
        return "\n".join(sorted(map(str, value)))
    return "\n".join(str(value).splitlines())


def read_query(schema: type[Schema]) -> dict[str, Any]:
    """A page's query string, read as the API reads it. A blank field of a filter form counts as absent."""
    given = {name: value.strip() for name, value in request.args.items() if value.strip()}
    try:
        return dict(schema(unknown=EXCLUDE).load(given))
    except ValidationError as error:
        abort(422, f"This address has a wrong value for {', '.join(error.messages_dict)}.")


def asked_page(fetch: Fetch[Item], limit: int = PAGE_SIZE) -> Page[Item]:
    """The page of a list that the query string names."""
    return paged(fetch, read_query(PageStart)["after"], limit)


def role_field(**options: Any) -> Any:
    """A choice among the roles that the caller may give."""
    return SelectField(
        "Role",
        choices=lambda: [SelectChoice(role.value, role.label.capitalize()) for role in Role if caller().has(role)],
        coerce=Role,
        default=Role.UPLOADER,
        **options,
    )


def submitted(form: Form, act: Callable[[], Made]) -> Made | None:
    """Act on a valid form. A refusal is shown above the form, which keeps what was typed."""
    if not form.validate_on_submit():
        return None
    try:
        return act()
    except InputError as error:
        roll_back()
        flash(str(error), "bad")
        return None


def require_valid(form: Form) -> None:
    """For a form that posts to another address than its page's: the error is shown back on that page."""
    if not form.validate():
        raise InputError(
            "invalid_form", " ".join(f"{field.label.text}: {field.errors[0]}" for field in form if field.errors)
        )
