import csv
import io
import json
from concurrent.futures import ThreadPoolExecutor, wait
from datetime import UTC, datetime, timedelta

import pytest
from typer.testing import CliRunner

from slapline.cli.main import app as command
from slapline.services.accounts import audit, audit_reading
from slapline.store.database import transaction
from tests.web.site import new_agency, signed_in


@pytest.fixture
def admin(app, agency_id):
    return signed_in(app, agency_id, "agency_admin", "=chief")


def log(admin, **query):
    return admin.get("/api/v1/audit", query_string=query).json["items"]


def test_uploads_and_denials_are_recorded_with_their_address(admin, api):
    api.environ_base["REMOTE_ADDR"] = "192.0.2.7"
    api.post("/api/v1/batches", json={"name": "Day"})
    api.post("/api/v1/batches/1/files", data={"files": (io.BytesIO(b"four"), "Ada.txt")})
    api.post("/api/v1/batches/1/uploads", headers={"Upload-Length": "9", "Upload-Metadata": "filename eA=="})
    api.get("/api/v1/audit")
    found = log(admin, address="192.0.2.7")
    assert [each["action"] for each in found] == ["denied", "upload", "upload"]
    assert [each["detail"] for each in log(admin, target="batch:1")] == [
        {"files": 1, "bytes": 9},
        {"files": 1, "bytes": 4},
    ]


def test_dates_filter_and_an_unknown_filter_is_an_error(admin):
    everything = log(admin)
    first, last = (datetime.fromisoformat(everything[index]["at"]).astimezone(UTC) for index in (-1, 0))
    assert log(admin, since=first.date(), until=last.date()) == everything
    assert log(admin, since=last.date() + timedelta(1)) == log(admin, until=first.date() - timedelta(1)) == []
    assert log(admin, until=first.isoformat()) == everything[-1:]
    assert log(admin, since=first.date(), after=everything[0]["id"]) == everything[1:]
    for path in ("/api/v1/audit", "/api/v1/audit/download", "/audit", "/api/v1/batches"):
        answer = admin.get(f"{path}?sinse=2020-01-01")
        assert answer.status_code == 422 and "sinse" in answer.text


def test_a_download_holds_the_agencys_entries_as_text(admin, agency_id, monkeypatch):
    monkeypatch.setattr(audit_reading, "_ENTRIES_AT_ONCE", 2)
    new_agency()
    lines = [json.loads(line) for line in admin.get("/api/v1/audit/download").text.splitlines()]
    assert [each["id"] for each in lines] == [each["id"] for each in reversed(log(admin))]
    assert (lines[-1]["action"], lines[-1]["target"]) == ("download", "audit")
    table = admin.get(f"/api/v1/audit/download?format=csv&after={lines[-2]['id']}").data.decode("utf-8-sig")
    assert [row["actor"] for row in csv.DictReader(io.StringIO(table))] == ["'=chief"]


def test_the_page_says_what_changed(admin, agency_id):
    admin.patch(f"/api/v1/agencies/{agency_id}", json={"retention_days": 30, "share_for_training": True})
    page = admin.get("/audit").text
    assert "Retention days: none → 30" in page and "Share for training: no → yes" in page


def test_a_slaps_entries_include_the_deletions_that_took_it(admin, agency_id):
    with transaction() as session:
        for detail in ({"slap": 41}, {"slap_ids": [40, 41]}, {"slap": 4}, {"slaps": 41}):
            audit.record(session, audit.Action.DELETION, None, agency_id=agency_id, target="deletion:1", **detail)
    assert [each["detail"] for each in log(admin, target="slap:41")] == [{"slap_ids": [40, 41]}, {"slap": 41}]


def test_a_collector_misses_no_entry_that_commits_late(settings, tmp_path):
    def collect():
        printed = CliRunner().invoke(command, ["audit", "--cursor", str(tmp_path / "cursor")]).stdout
        return [json.loads(line)["actor"] for line in printed.splitlines()]

    with ThreadPoolExecutor() as pool, transaction() as slow:
        audit.record(slow, audit.Action.VIEW, "slow")
        with transaction() as quick:
            audit.record(quick, audit.Action.VIEW, "quick")
        first = pool.submit(collect)
        wait([first], timeout=0.5)
    assert first.result() + collect() == ["slow", "quick"]
