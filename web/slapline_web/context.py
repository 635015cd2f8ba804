"""The request's database session."""

from contextlib import suppress
from typing import cast

from flask import g
from sqlalchemy.exc import DBAPIError
from sqlalchemy.orm import Session

from slapline.store.database import open_session


def db() -> Session:
    """What a view does not commit is rolled back when the request ends."""
    if "db" not in g:
        g.db = open_session()
    return cast(Session, g.db)


def close_db(_error: BaseException | None) -> None:
    if session := g.pop("db", None):
        # If Postgres died during the request, the rollback fails, and that must not replace the answer.
        with suppress(DBAPIError):
            session.close()
