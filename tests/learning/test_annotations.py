"""Import and export of annotated slaps."""

import io
import json
import zipfile
from dataclasses import astuple

import pytest

from slapline.annotations.exchange import FORMATS
from slapline.services.results import outcomes, slaps
from slapline.services.work.leases import Postponed
from slapline_workers.tasks import import_annotations
from tests.batches.filling import assert_tidy, current, files_of, send, slaps_of, work, zipped
from tests.learning.stock import PPI, drawn, fingers_of, folder_of, held, imported, new_png, ok, refusal, share
from tests.web import site


def boxes(fingers):
    return [
        value
        for finger in sorted(fingers, key=lambda f: f.position)
        for value in (finger.position, *astuple(finger.box))
    ]


def unzipped(response):
    assert response.status_code == 200, response.text
    with zipfile.ZipFile(io.BytesIO(response.data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


@pytest.mark.parametrize("format", FORMATS)
def test_slaps_survive_an_export_and_an_import(admin, agency_id, format):
    first = imported(agency_id, folder_of(["Zoë", "=1+1"]))
    exported = unzipped(admin.get(f"annotations?format={format}&batch={first.id}"))
    second = imported(agency_id, {"export.zip": zipped(exported)})

    assert ok(admin.get(f"batches/{second.id}/import"))["state"] == "done"
    for seed, subject, row in zip((1, 2), ("Zoë", "=1+1"), slaps_of(second), strict=True):
        assert (row.status, row.subject, row.ppi, row.model) == ("ok", subject, PPI, None)
        assert row.reviewed_at
        assert boxes(slaps.result_of(row).fingers) == pytest.approx(boxes(fingers_of(subject, seed)), abs=0.05)
        assert len(slaps.crops(row)) == 4
    # The annotation files speak of all the slaps, so none is kept.
    assert [file.name for file in files_of(second) if file.key] == [row.source for row in slaps_of(second)]
    assert_tidy()


def test_a_subject_is_tidied_as_in_a_manifest_and_one_that_is_no_name_fails_alone(agency_id):
    files = folder_of(["a", "b", "c", "d"])
    labels = json.loads(files["labels.json"])
    for entry, subject in zip(labels.values(), [" Jose\u0301  Roe", "x" * 201, "a\0b", "\ud800"], strict=True):
        entry["subject"] = subject
    batch = imported(agency_id, files | {"labels.json": json.dumps(labels).encode()})
    [good], bad = slaps_of(batch, status="ok"), slaps_of(batch, status="failed")
    assert (good.status, good.subject) == ("ok", "Jos\xe9 Roe")
    assert [row.reasons[0]["code"] for row in bad] == ["bad_annotation"] * 3


def test_each_bad_entry_is_accounted_for_and_the_rest_comes_in(agency_id):
    files = folder_of(["a", "b", "c", "d", "e"])
    labels = json.loads(files["labels.json"])
    labels["1.png"]["fingers"][0]["cx"] = 9000
    labels["2.png"]["fingers"][0]["position"] = 12
    labels["3.png"]["fingers"] = []
    files |= {"4.png": files["4.png"][:500], "stray.png": new_png(), "labels.json": json.dumps(labels).encode()}
    batch = imported(agency_id, files)

    failed = {row.source: row.reasons[0]["message"] for row in slaps_of(batch, status="failed")}
    assert [row.source for row in slaps_of(batch, status="ok")] == ["0.png"]
    assert "outside the image" in failed.pop("1.png")
    assert "no finger" in failed.pop("3.png")
    assert "cut short" in failed.pop("4.png")
    assert "2.png has a finger position outside 1 to 10" in failed.pop("2.png")
    assert failed == {"stray.png": "No usable annotation names this file."}
    assert_tidy()


def test_an_import_without_annotations_keeps_the_files_for_another_try(admin, agency_id):
    files = folder_of(["a"])
    labels = files.pop("labels.json")
    batch = imported(agency_id, files)
    assert "no annotations" in ok(admin.get(f"batches/{batch.id}/import"))["error"]
    assert "The import failed" in admin.get(f"/batches/{batch.id}").text

    send(batch, {"labels.json": labels})
    assert ok(admin.post(f"batches/{batch.id}/import", json={}))["waiting"] == "No chores worker is running."
    work()
    assert current(batch).ok == 1
    assert ok(admin.post(f"batches/{batch.id}/import", json={}))["state"] == "done"

    send(batch, {"late.png": new_png()})
    assert refusal(admin.post(f"batches/{batch.id}/import", json={})) == "already_imported"
    assert "came after the import" in admin.get(f"/batches/{batch.id}").text


def test_an_interrupted_import_goes_on_and_doubles_nothing(agency_id, monkeypatch):
    files = folder_of(["a", "b", "c", "d"])
    batch = held(agency_id, files | {"0.png": b"no image"})
    calls, prepare = iter(range(99)), outcomes.prepare

    def stopping(*arguments):
        if next(calls) == 2:
            raise Postponed("Its worker was shut down.", 0)
        return prepare(*arguments)

    monkeypatch.setattr(import_annotations, "_CHUNK", 2)
    monkeypatch.setattr(outcomes, "prepare", stopping)
    work()
    assert next(calls) == 5
    assert [(row.source, row.status) for row in slaps_of(batch) if row.status != "ok"] == [("0.png", "failed")]
    assert current(batch).ok == 3
    assert_tidy()


def test_bare_pixels_of_slapseg_stay_readable(agency_id):
    slap = drawn()
    height, width = slap.slap.pixels.shape
    name = f"00007_A_500_13_{width}x{height}.gray"
    corners = [(f.position, f.box.corners()[[0, 1, 3, 2]].flatten()) for f in slap.fingers]
    rows = "".join(f"{name},{position},{','.join(map(str, points))},0\n" for position, points in corners)
    table = f"filename,frgp,tlx,tly,trx,try,blx,bly,brx,bry,theta\n{rows}"
    (row,) = slaps_of(imported(agency_id, {name: slap.slap.pixels.tobytes(), "truth.csv": table.encode()}))
    assert (row.status, row.subject) == ("ok", "00007")
    assert (slaps.load(row).pixels == slap.slap.pixels).all()


def test_an_export_holds_only_the_callers_own_agency(app, admin, agency_id, batch):
    share(other := site.new_agency())
    imported(other, {f"theirs/{name}": content for name, content in folder_of(["x"]).items()})
    dataset = ok(admin.post("datasets", json={"name": "Both"}))
    assert dataset["slaps"] == 8

    assert len(json.loads(unzipped(admin.get(f"annotations?dataset={dataset['id']}"))["labels.json"])) == 7
    theirs = site.signed_in(app, other, "agency_admin")
    assert sorted(unzipped(theirs.get("/api/v1/annotations"))) == ["images/theirs/0.png", "labels.json"]
    assert [event["action"] for event in ok(admin.get("audit?action=export"))["items"]] == ["export"] * 2
    empty = site.signed_in(app, site.new_agency(), "agency_admin")
    assert refusal(empty.get("/api/v1/annotations")) == "no_annotations"
    assert refusal(theirs.get("/api/v1/annotations?bach=1")) == "invalid_request"
