"""A page's query string, read as the API reads it."""

from typing import Any

from flask import abort, request
from marshmallow import EXCLUDE, Schema, ValidationError


def read_query(schema: type[Schema]) -> dict[str, Any]:
    """An empty field of a filter form counts as absent."""
    try:
        return dict(
            schema(unknown=EXCLUDE).load({name: value.strip() for name, value in request.args.items() if value})
        )
    except ValidationError as error:
        abort(422, f"This address has a wrong value for {', '.join(error.messages_dict)}.")
