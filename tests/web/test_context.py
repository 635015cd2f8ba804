import pytest
from flask import Flask, abort, redirect
from sqlalchemy import func, select, text
from sqlalchemy.exc import DBAPIError

from slapline.store.database import transaction
from slapline.store.tables.accounts import Agency
from slapline_web import context, outages
from slapline_web.context import db
from slapline_web.errors import problem_of


def test_an_answer_survives_losing_postgres_before_the_request_ends(app, monkeypatch):
    def end_the_requests_connection():
        backend = db().scalar(select(func.pg_backend_pid()))
        with transaction() as session:
            assert session.scalar(select(func.pg_terminate_backend(backend, 30_000)))

    monkeypatch.setitem(outages.PROBES, "s3", end_the_requests_connection)
    answer = app.test_client().get("/healthz")
    assert (answer.status_code, list(answer.json["down"])) == (503, ["workers"])


def test_a_standby_that_is_not_yet_promoted_is_an_outage_which_clients_wait_out(app):
    with app.test_request_context(), pytest.raises(DBAPIError) as refused:
        db().execute(text("SET TRANSACTION READ ONLY"))
        db().add(Agency(name="New"))
        db().flush()
    assert problem_of(refused.value).status == 503


@pytest.mark.parametrize(("ending", "kept"), [("return", True), ("refuse", False), ("raise", False)])
def test_a_requests_changes_are_kept_only_if_it_succeeds(settings, ending, kept):
    app = Flask(__name__)

    @app.post("/")
    def view():
        db().add(Agency(name="New"))
        db().flush()
        if ending == "raise":
            abort(redirect("/"))
        return "", 200 if kept else 422

    context.install(app)
    app.test_client().post("/")
    with transaction() as session:
        assert session.scalar(select(func.count()).select_from(Agency)) == int(kept)
