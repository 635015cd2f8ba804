from sqlalchemy import func, select

from slapline.store.database import transaction
from slapline_web import outages
from slapline_web.context import db


def test_an_answer_survives_losing_postgres_before_the_request_ends(app, monkeypatch):
    def end_the_requests_connection():
        backend = db().scalar(select(func.pg_backend_pid()))
        with transaction() as session:
            assert session.scalar(select(func.pg_terminate_backend(backend, 30_000)))

    monkeypatch.setitem(outages.PROBES, "s3", end_the_requests_connection)
    answer = app.test_client().get("/healthz")
    assert (answer.status_code, list(answer.json["down"])) == (503, ["workers"])
