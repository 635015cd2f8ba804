"""Scoring with no annotation, by the command and on the platform."""

import json
from dataclasses import replace
from functools import cache

from sqlalchemy import update
from typer.testing import CliRunner

from slapline.cli.main import app as command
from slapline.evaluation import tenprints
from slapline.impressions import Tenprint
from slapline.models.loading import load_detector
from slapline.models.runtime import CPU
from slapline.output.transactions import write_transaction
from slapline.output.writer import OutputOptions
from slapline.services.ingest import batches
from slapline.services.work import serving
from slapline.store import bundled_model
from slapline.store.database import transaction
from slapline.store.tables.runs import Evaluation
from slapline.synthesis.person import Person
from slapline.synthesis.tenprint import impression_at
from tests.batches.filling import send, work
from tests.learning.stock import ok, refusal, twin, zip_of
from tests.learning.test_schedules import DAILY, outcome_of_next_time
from tests.web import site


@cache
def right_hand():
    """A right slap and its four rolled prints."""
    person = Person(1, plain=True)
    return Tenprint(tuple(impression_at(code, person.impression(code, 0)) for code in (2, 3, 4, 5, 13)), "one")


@cache
def transaction_file():
    return write_transaction(right_hand(), {}, OutputOptions(type_14=True))


class Faulty:
    """The bundled model, with something done to what it finds in each slap."""

    name, device = "faulty", "cpu"

    def __init__(self, spoil):
        self._spoil, self._sound = spoil, load_detector()

    def detect(self, slaps):
        return [self._spoil(found) for found in self._sound.detect(slaps)]


def shares(report, name):
    return {verdict: figure["value"] for verdict, figure in report["models"][name]["overall"].items()}


def test_all_models_are_scored_on_the_same_fingers():
    swap = {2: 3, 3: 2}
    swapped = tuple(replace(each, code=swap.get(each.code, each.code)) for each in right_hand().impressions)
    no_rolls = replace(right_hand(), impressions=right_hand().slaps)
    given = [right_hand(), replace(right_hand(), impressions=swapped, subject="other"), no_rolls]
    report = tenprints.score("Three", given, {"blind": Faulty(lambda found: []), "sound": load_detector()})
    assert [report[count] for count in ("tenprints", "passed_over", "subjects", "fingers")] == [2, 1, 2, 8]
    assert shares(report, "sound") == {"confirmed": 75, "contradicted": 25, "unverified": 0, "missed": 0}
    assert shares(report, "blind") == {"confirmed": 0, "contradicted": 0, "unverified": 0, "missed": 100}
    confirmed = report["models"]["sound"]["overall"]["confirmed"]
    assert 0 < confirmed["low"] < 75 < confirmed["high"] < 100
    assert report["models"]["blind"]["differences"]["sound"]["confirmed"]["value"] == -75


def test_the_command_knows_a_folder_of_transactions(tmp_path):
    (tmp_path / "one.eft").write_bytes(transaction_file())
    (tmp_path / "a note.txt").write_text("no transaction")
    result = CliRunner().invoke(command, ["evaluate", str(tmp_path), "--out", str(tmp_path / "report")])
    assert "Scored 4 fingers of 1 tenprints" in result.stdout and "Left out a note.txt" in result.stderr
    assert shares(json.loads((tmp_path / "report/report.json").read_text()), "crfseg-lite")["confirmed"] == 100
    assert "right index" in (tmp_path / "report/report.html").read_text()


def store_tenprint(agency_id):
    with transaction() as session:
        batch = batches.create(session, agency_id, "Cards")
    send(batch, {"Jane Roe.eft": transaction_file()})
    work("ingest")


def test_a_score_reaches_the_report_the_dashboard_and_the_promotion_gate(app, admin, monkeypatch):
    good, bad = (ok(admin.post("models", data=zip_of(twin(n)), content_type="application/zip"))["name"] for n in (1, 2))
    sound = serving.detector(bundled_model.name(), CPU)
    monkeypatch.setattr(serving, "detector", lambda name, _: Faulty(lambda found: []) if name == bad else sound)
    theirs = site.signed_in(app, agency_id := site.new_agency(), "agency_admin")
    assert refusal(admin.post("evaluations/tenprints", json={"agency": agency_id})) == "no_tenprints"
    store_tenprint(agency_id)
    admin.post("/evaluations/tenprints", data={"agency": agency_id, "tenprints": 10, "models": [good, bad]})
    work("evaluate")
    assert ok(admin.get("evaluations/1"))["headlines"] == {good: 100, bad: 0, bundled_model.name(): 100}
    assert (
        "Difference from" in admin.get("/evaluations/1").text and "Jane" not in admin.get("evaluations/1/report").text
    )

    [score] = ok(theirs.get("/api/v1/dashboard"))["tenprint_scores"]
    assert (score["tenprints"], score["confirmed"]["value"]) == (1, 100) and "100.0%" in theirs.get("/dashboard").text
    assert ok(site.signed_in(app, site.new_agency(), "agency_admin").get("/api/v1/dashboard"))["tenprint_scores"] == []
    assert len(ok(theirs.get("/api/v1/audit?target=evaluation:1"))["items"]) == 1

    assert "0.00% of its fingers are confirmed" in admin.post(f"models/{bad}/promote", json={}).json["error"]["message"]
    report = ok(admin.get("evaluations/1/report"))
    for low, status in ((0.1, 409), (-0.1, 200)):
        report["models"][good]["differences"][bundled_model.name()]["contradicted"] |= {"value": 1, "low": low}
        with transaction() as session:
            session.execute(update(Evaluation).values(report=report))
        assert admin.post(f"models/{good}/promote", json={}).status_code == status
    assert [admin.get(f"/models/{name}").status_code for name in (good, bad, bundled_model.name())] == [200] * 3


def test_a_schedule_scores_again_when_a_tenprint_has_arrived(admin, agency_id):
    ok(admin.post("schedules/tenprints", json=DAILY))
    assert "has no tenprint with rolled prints" in outcome_of_next_time(admin)
    store_tenprint(agency_id)
    assert outcome_of_next_time(admin) == "Started evaluation 1."
    work("evaluate")
    assert outcome_of_next_time(admin) == "Skipped. No tenprint has arrived since its last run."
    store_tenprint(agency_id)
    assert outcome_of_next_time(admin) == "Started evaluation 2."
    assert "1,000 tenprints of" in admin.get("/schedules").text and admin.get("/schedules/1").status_code == 200
