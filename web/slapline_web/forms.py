"""What the pages' forms share."""

from typing import Any

from flask_wtf import FlaskForm
from wtforms import SelectChoice, SelectField

from slapline.results import InputError
from slapline.store.tables.accounts import Role
from slapline_web.access import caller


def role_field(**options: Any) -> Any:
    """A choice among the roles that the caller may give."""
    return SelectField(
        "Role",
        choices=lambda: [SelectChoice(role.value, role.label.capitalize()) for role in Role if caller().has(role)],
        coerce=Role,
        default=Role.UPLOADER,
        **options,
    )


def require_valid(form: FlaskForm) -> None:
    """For a form that posts to another address than its page's: the error is shown back on that page."""
    if not form.validate():
        raise InputError(
            "invalid_form", " ".join(f"{field.label.text}: {field.errors[0]}" for field in form if field.errors)
        )
