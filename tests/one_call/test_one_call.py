import base64
import io
import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor, as_completed

import pytest
from sqlalchemy import func, select, update

from slapline.fingers import Hand
from slapline.services.learning import registry
from slapline.services.one_call import engines
from slapline.store import objects
from slapline.store.database import transaction
from slapline.store.tables.accounts import Agency
from slapline.store.tables.audit import AuditEvent
from slapline.store.tables.base import Base
from slapline.store.tables.models import Promotion
from slapline_web.app import create_app
from tests.instances import slapline
from tests.learning import stock
from tests.web import site


@pytest.fixture(scope="module")
def call(servers):
    """The tests share one engine process, which is slow to start."""
    with servers.clean_store():
        app, token = create_app(), site.new_token(site.new_agency())

        def post(files, path="/api/v1/segment", **options):
            sent = [(io.BytesIO(data), name) for name, data in files.items()]
            return site.bearer(app, token).post(path, data={"files": sent, **options})

        post.app, post.token = app, token
        yield post


def row_counts():
    with transaction() as session:
        return {name: session.scalar(select(func.count()).select_from(t)) for name, t in Base.metadata.tables.items()}


def the_engine(call):
    assert call({"a.png": site.slap_png(1)}, crops="none").status_code == 200
    (engine,) = engines.engines()._idle.queue
    return engine._child


def test_it_answers_as_the_command_does_and_stores_only_an_audit_entry(call, tmp_path):
    files = {"a.png": site.slap_png(1), "b.png": site.slap_png(2, Hand.LEFT), "c.png": b"no image"}
    (tmp_path / "in").mkdir()
    for name, data in files.items():
        (tmp_path / "in" / name).write_bytes(data)
    (tmp_path / "in/manifest.csv").write_text("file,subject\n" + "".join(f"{name},S-1\n" for name in files))
    slapline("segment", tmp_path / "in", "--out", tmp_path / "out", "--jobs", 1)
    expected = {
        name: [json.loads(line) for line in (tmp_path / f"out/{name}.jsonl").read_text().splitlines()]
        for name in ("results", "tenprints")
    }
    for finger in (finger for record in expected["results"] for finger in record["fingers"]):
        crop = (tmp_path / "out" / finger["crop"]).read_bytes()
        finger["crop"] = f"data:image/png;base64,{base64.b64encode(crop).decode()}"

    before = row_counts()
    assert call(files, subject="S-1").json == expected
    assert [len(record["fingers"]) for record in expected["results"]] == [4, 4, 0]
    assert row_counts() == before | {"audit_events": before["audit_events"] + 1}
    assert list(objects.listing()) == []
    with transaction() as session:
        event = session.scalar(select(AuditEvent).order_by(AuditEvent.id.desc()))
    assert (event.action, event.detail["files"], "S-1" in repr(event.detail)) == ("segment", 3, False)


def test_options_and_the_agencys_threshold_hold(call):
    one = {"a.png": site.slap_png(1)}
    (record,) = call(one, crops="none", ppi="500", hand="right").json["results"]
    assert (record["status"], record["ppi_source"], record["fingers"][0]["crop"]) == ("ok", "declared", None)
    assert call(one, absent="4,5").json["results"][0]["status"] == "review"
    twice = call(one | {"b.png": site.slap_png(1)}, subject="S-1").json["tenprints"]
    assert {finger["check"] for finger in twice[0]["fingers"]} == {"confirmed"}
    for threshold, status in [(1, "review"), (None, "ok")]:
        with transaction() as session:
            session.execute(update(Agency).values(review_threshold=threshold))
        assert call(one).json["results"][0]["status"] == status


def test_the_agencys_least_quality_holds_or_the_call_is_refused(call, monkeypatch):
    pytest.importorskip("nbis")
    one = {"a.png": site.slap_png(1)}
    with transaction() as session:
        session.execute(update(Agency).values(least_nfiq2=100))
    (record,) = call(one).json["results"]
    monkeypatch.setattr("slapline.services.one_call.calls.nfiq2_available", lambda: False)
    refused = call(one)
    with transaction() as session:
        session.execute(update(Agency).values(least_nfiq2=None))
    assert (record["status"], [reason["code"] for reason in record["reasons"]]) == ("review", ["low_quality"])
    assert all(0 <= finger["nfiq2"] < 100 for finger in record["fingers"])
    assert (refused.status_code, refused.json["error"]["code"]) == (503, "nfiq2_unavailable")


@pytest.mark.parametrize(
    ("files", "options", "status", "code"),
    [
        ({}, {}, 422, "no_files"),
        (dict.fromkeys(map(str, range(41)), b""), {}, 422, "too_many_slaps"),
        ({"a": b""}, {"absent": "11"}, 422, "invalid_request"),
        ({"a": b""}, {"dpi": "500"}, 422, "invalid_request"),
        ({"a": b""}, {"path": "/api/v1/segment?ppi=500"}, 422, "invalid_request"),
        ({"a": bytes(33 << 20)}, {}, 413, "request_entity_too_large"),
    ],
    ids=["no file", "many files", "bad position", "unknown option", "option in the address", "too large"],
)
def test_a_wrong_call_is_refused(call, files, options, status, code):
    answer = call(files, **options)
    assert (answer.status_code, answer.json["error"]["code"]) == (status, code)


def test_under_overload_it_refuses_at_once_and_the_pages_go_on(call):
    engine, extra = the_engine(call), 3
    engine.send_signal(signal.SIGSTOP)
    with ThreadPoolExecutor(engines.CALLS_PER_ENGINE + extra) as pool:
        try:
            sent = [pool.submit(call, {"a": b""}) for _ in range(engines.CALLS_PER_ENGINE + extra)]
            finished = as_completed(sent)
            for refused in (next(finished).result() for _ in range(extra)):
                assert (refused.json["error"]["code"], "Retry-After" in refused.headers) == ("overloaded", True)
            assert site.bearer(call.app, call.token).get("/batches").status_code == 200
        finally:
            engine.send_signal(signal.SIGCONT)
    assert sorted(each.result().status_code for each in sent) == [200] * engines.CALLS_PER_ENGINE + [503] * extra


def test_an_engine_that_hangs_is_replaced_and_so_is_one_with_another_model(call, monkeypatch):
    engine = the_engine(call)
    os.kill(engine.pid, signal.SIGSTOP)
    with monkeypatch.context() as patch:
        patch.setattr(engines, "CALL_SECONDS", 0.1)
        assert call({"a": b""}).json["error"]["code"] == "not_segmented"
    assert engine.poll() is not None
    the_engine(call)

    promoted = registry.upload(io.BytesIO(stock.zip_of(stock.twin(1))))
    with transaction() as session:
        session.add(Promotion(model=promoted))
    assert call({"a.png": site.slap_png(1)}).json["results"][0]["model"] == promoted
