import hashlib
import io
from datetime import timedelta

import numpy as np
import pytest
from PIL import Image
from sqlalchemy import func, select, text, update

from slapline.fingers import Hand
from slapline.readers.table import read_tenprints
from slapline.services.accounts import agencies
from slapline.services.ingest import batches, uploads
from slapline.services.learning import datasets
from slapline.services.removal import erasure, scopes
from slapline.services.results import corrections, export_zips, outcomes, slaps
from slapline.store import objects
from slapline.store.database import transaction
from slapline.store.staging import staging
from slapline.store.tables.accounts import Agency
from slapline.store.tables.base import Base
from slapline.store.tables.batches import Batch, File, FileOutcome
from slapline.store.tables.jobs import Job, JobState
from slapline.store.tables.models import Model
from slapline_workers.periodic import retention
from tests.batches.filling import (
    assert_tidy,
    blanks,
    control,
    current,
    files_of,
    new_batch,
    send,
    slaps_of,
    work,
    zipped,
)
from tests.formats.samples import transaction as an2
from tests.formats.samples import type_14
from tests.results.planting import FINGERS, SURE, doubtful, exported, give, pixels, plant, png, records_in


def delete(admin, **target):
    asked = admin.post("/api/v1/deletions", json=target)
    assert asked.status_code == 202, asked.text
    return receipt(admin, asked.json["id"])


def receipt(admin, deletion_id):
    with transaction() as session:
        session.execute(update(Job).values(due_at=func.now()))
    work("ingest")
    return admin.get(f"/api/v1/deletions/{deletion_id}").json


def all_rows():
    with transaction() as session:
        names = session.scalars(text("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")).all()
        return [f"{name} {row}" for name in names for row in session.scalars(text(f"SELECT t::text FROM {name} t"))]


def traces(row):
    """What would betray a slap: words in a table, and bytes in an object."""
    original = objects.get(row.impression.key)
    words = [row.source, hashlib.sha256(original).hexdigest(), row.subject or row.source]
    return row.id, words, [original, slaps.preview(row), *slaps.crops(row).values(), row.source.encode()]


def found(slap_id, words, pictures):
    hits = [line for line in all_rows() if any(word in line for word in words)]
    hits += [entry.key for entry in objects.listing() if any(each in objects.get(entry.key) for each in pictures)]
    with transaction() as session:
        for table in Base.metadata.tables.values():
            if "slap_id" in table.c and table.name != "deletions":
                hits += [table.name] * session.scalar(select(func.count()).where(table.c.slap_id == slap_id))
    return hits


def train_on_all(name):
    with transaction() as session:
        session.execute(update(Agency).values(share_for_training=True))
        dataset = datasets.freeze(session, name)
        assert dataset.train == dataset.slaps
    with staging() as staged, transaction() as session:
        staged.put({f"v1/models/{name}": b"weights"})
        staged.keep(session)
        session.add(
            Model(name=name, kind="crfseg-lite", recipe={}, key=f"v1/models/{name}", size=7, lineage=[dataset.id])
        )


@pytest.mark.parametrize("scope", ["slap", "tenprint", "subject", "batch"])
def test_nothing_of_a_deleted_slap_is_left(batch, admin, scope):
    plant(other := new_batch(), {"bystander.png": SURE})
    corrections.correct(admin.caller, slaps_of(other)[0].id, 1, Hand.RIGHT, FINGERS)
    train_on_all("earlier")
    manifest = b"file,subject\nvictim.png,Person-0044\nneighbour.png,Person-0043\n"
    send(
        batch, {"day.zip": zipped({name: png(name) for name in ("victim.png", "neighbour.png")} | {"m.csv": manifest})}
    )
    work("ingest")
    give(slaps_of(batch), [doubtful()] * 2)
    corrections.correct(admin.caller, slaps_of(batch)[0].id, 1, Hand.RIGHT, FINGERS[:3])
    victim = slaps_of(batch)[0]
    admin.put(f"/api/v1/slaps/{victim.id}/hold")
    train_on_all("later")
    exported(admin, batch)
    exported(admin, other)
    marks = traces(victim)
    assert {"files", "slaps", "subjects", "impressions", "corrections", "manifest_rows", "dataset_items", "holds"} <= {
        hit.split()[0] for hit in found(*marks)
    }
    assert any("/exports/" in hit for hit in found(*marks))

    ids = {"slap": victim.id, "tenprint": victim.impression.tenprint_id, "subject": " Person-0044 ", "batch": batch.id}
    target = {scope: ids[scope]}
    expected = {"slaps": 2 if scope == "batch" else 1, "exports": 1, "models": ["later"]}
    assert admin.get("/api/v1/deletions/preview", query_string=target).json.items() >= expected.items()
    assert delete(admin, **target).items() >= (expected | {"state": "done"}).items()

    assert found(*marks) == []
    assert [row.source for row in slaps_of(batch)] == ([] if scope == "batch" else ["day.zip/neighbour.png"])
    assert [each["batch_id"] for each in admin.get("/api/v1/exports").json["items"]] == [other.id]
    assert_tidy()


def test_a_large_batchs_page_says_that_it_has_not_traced_copies(batch, admin, monkeypatch):
    def confirm(where, name):
        plant(where, {name: SURE})
        corrections.correct(admin.caller, slaps_of(where)[-1].id, 1, Hand.RIGHT, FINGERS)

    plant(batch, {"copy.png": SURE})
    confirm(other := new_batch(), "bystander.png")
    train_on_all("unrelated")
    confirm(other, "copy.png")
    train_on_all("from-a-copy")
    confirm(batch, "own.png")
    train_on_all("from-its-own")
    page = admin.get(f"/deletions/new?batch={batch.id}").text
    assert "<dd>from-a-copy, from-its-own." in page and "The receipt will add" not in page

    monkeypatch.setattr(scopes, "TRACED", 1)
    page = admin.get(f"/deletions/new?batch={batch.id}").text
    assert "<dd>from-its-own." in page and "The receipt will add" in page
    assert admin.get(f"/api/v1/deletions/preview?batch={batch.id}").json["models"] == ["from-a-copy", "from-its-own"]
    assert delete(admin, batch=batch.id)["models"] == ["from-a-copy", "from-its-own"]


def test_slap_that_came_as_a_resumable_upload(batch, admin):
    data = png("victim")
    for sent in (data[:5000], data):
        uploads.append(uploads.create(batch, "victim.png", len(data)), 0, io.BytesIO(sent))
    give(slaps_of(batch), [SURE])
    marks = traces(slaps_of(batch)[0])
    delete(admin, slap=marks[0])
    assert found(*marks) == []
    assert list(objects.listing()) == []


def test_slap_in_a_transaction_leaves_the_other_records_as_they_were(batch, admin):
    kept = [type_14(2, pixels("rolled")), type_14(14, pixels("sibling"))]
    send(batch, {"card.an2": an2(type_14(13, pixels("victim")), *kept)})
    give(slaps_of(batch), [SURE, doubtful()])
    victim, sibling = slaps_of(batch)
    delete(admin, slap=victim.id)

    assert found(victim.id, [], [pixels("victim").tobytes()[:999]]) == []
    [sibling] = slaps_of(batch)
    assert np.array_equal(slaps.load(sibling).pixels, pixels("sibling"))
    [archive] = exported(admin, batch, transactions=True)
    [record] = records_in(archive)
    assert record["part"] == sibling.impression.part == sibling.impression.stored_part + 1
    [written] = read_tenprints(archive.read(record["transaction_file"]))
    assert [each.code for each in written.impressions] == [2, 14]
    assert np.array_equal(written.impressions[0].decode().pixels, pixels("rolled"))

    delete(admin, slap=sibling.id)
    tenprint = admin.get(f"/api/v1/tenprints/{record['tenprint']}").json
    assert [finger["position"] for finger in tenprint["fingers"] if finger["prints"]] == [2]
    assert_tidy()
    assert delete(admin, tenprint=tenprint["id"]).items() >= {"slaps": 0, "other_impressions": 1}.items()
    assert list(objects.listing()) == []


def test_page_of_a_tiff_leaves_the_other_pages_images_of_their_own(batch, admin):
    first, second = (Image.fromarray(pixels(name)) for name in ("victim", "sibling"))
    first.save(tiff := io.BytesIO(), "TIFF", save_all=True, append_images=[second])
    send(batch, {"pages.tif": tiff.getvalue()})
    give(slaps_of(batch), [SURE, SURE])
    delete(admin, slap=(victim := slaps_of(batch)[0]).id)
    assert found(victim.id, [], [pixels("victim").tobytes()[:999]]) == []
    assert np.array_equal(slaps.load(slaps_of(batch)[0]).pixels, pixels("sibling"))
    assert_tidy()


def test_copies_go_with_a_subject_but_not_with_one_slap(batch, admin):
    manifest = b"file,subject\nown.png,A\nclaimed.png,B\n"
    send(batch, {"own.png": png("x"), "claimed.png": png("x"), "copy.png": png("x"), "m.csv": manifest})
    send(second := new_batch(), {"again.png": png("x")})
    send(foreign := new_batch("Elsewhere"), {"own.png": png("x"), "m.csv": manifest})
    work("ingest")
    own, claimed, copy = slaps_of(batch)
    preview = admin.get("/api/v1/deletions/preview", query_string={"slap": copy.id}).json
    assert sorted(preview["copies"]) == [own.id, claimed.id, slaps_of(second)[0].id]
    assert delete(admin, slap=copy.id)["slaps"] == 1

    assert delete(admin, subject="A")["slaps"] == 2
    assert [[row.source for row in slaps_of(each)] for each in (batch, second, foreign)] == [
        ["claimed.png"],
        [],
        ["own.png"],
    ]
    assert admin.post("/api/v1/deletions", json={"subject": "A"}).status_code == 404
    assert admin.post("/api/v1/deletions", json={}).status_code == 422


def test_subject_waits_for_an_archive_that_may_hold_more(batch, admin):
    send(batch, {"a.png": png("a"), "m.csv": b"file,subject\na.png,Person-0044\nb.png,Person-0044\n"})
    work("ingest")
    control(batches.pause, batch)
    send(batch, {"late.zip": zipped({"b.png": png("b")})})
    first = delete(admin, subject="Person-0044")
    assert (first["state"], first["slaps"]) == ("waiting", 1)

    control(batches.resume, batch)
    work("ingest")
    assert receipt(admin, first["id"]).items() >= {"state": "done", "slaps": 2}.items()
    assert found(0, ["Person-0044"], [png("a"), png("b")]) == []


def test_slap_waits_for_its_archive_to_be_unpacked(batch, admin):
    send(batch, {"day.zip": zipped({"a.png": png("a")})})
    work("ingest")

    def set_archive(outcome):
        with transaction() as session:
            session.execute(update(File).where(File.name == "day.zip").values(outcome=outcome))

    set_archive(FileOutcome.QUEUED)
    first = delete(admin, slap=slaps_of(batch)[0].id)
    assert (first["state"], first["slaps"]) == ("waiting", 0)
    set_archive(FileOutcome.ACCEPTED)
    assert receipt(admin, first["id"])["state"] == "done"


@pytest.mark.parametrize("scope", ["slap", "batch"])
@pytest.mark.parametrize(
    ("queue", "module", "step"), [("segment", outcomes, "prepare"), ("chores", export_zips, "write")]
)
def test_deletion_while_a_worker_has_the_slap(batch, admin, monkeypatch, scope, queue, module, step):
    send(batch, {"victim.png": png("victim")})
    [victim] = slaps_of(batch)
    if queue == "chores":
        give([victim], [SURE])
        admin.post(f"/api/v1/batches/{batch.id}/exports", json={})
    original, receipts = getattr(module, step), []

    def overtaken(*arguments):
        done = original(*arguments)
        receipts.append(delete(admin, **{scope: victim.id if scope == "slap" else batch.id}))
        return done

    monkeypatch.setattr(module, step, overtaken)
    work(queue)
    assert [each["state"] for each in receipts] == ["done"]
    assert_tidy()
    assert list(objects.listing()) == []
    assert found(victim.id, ["victim"], []) == []


def test_batch_goes_in_pages_with_all_it_was_sent(batch, admin, monkeypatch):
    monkeypatch.setattr(erasure, "PAGE", 2)
    plant(batch, {str(number): SURE for number in range(5)})
    control(batches.pause, batch)
    send(batch, {"unopened.zip": zipped({"a.png": png("a")}), "empty.png": b""})
    uploads.append(uploads.create(batch, "half.zip", 1000), 0, io.BytesIO(b"x" * 500))
    assert delete(admin, batch=batch.id).items() >= {"state": "done", "slaps": 6}.items()
    assert admin.get(f"/api/v1/batches/{batch.id}").status_code == 404
    assert list(objects.listing()) == []
    assert not [line for line in all_rows() if line.split()[0] in ("files", "uploads", "pieces", "reason_tallies")]


def test_retention_takes_only_what_is_past_it(batch, admin):
    running, _empty, kept = new_batch(), new_batch(), new_batch("No retention")
    for each in (batch, running, kept):
        plant(each, {"old.png": SURE})
    with transaction() as session:
        for table in (Batch, File):
            session.execute(update(table).values(created_at=func.now() - timedelta(days=31)))
        session.execute(update(Agency).where(Agency.id == batch.agency_id).values(retention_days=30))
    plant(running, {"new.png": SURE})
    fresh = new_batch()

    for _ in range(2):
        retention.run()
        retention.run()
        work("ingest")
    [done] = admin.get("/api/v1/deletions").json["items"]
    assert (done["scope"], done["state"], done["slaps"]) == ("retention", "done", 2)
    assert [each["id"] for each in admin.get("/api/v1/batches").json["items"]] == [fresh.id, running.id]
    assert [row.source for row in slaps_of(running)] == ["new.png"]
    assert current(kept).slaps == 1
    assert_tidy()


def test_deletion_whose_job_failed_is_taken_up_again(batch, admin):
    [slap_id] = plant(batch, {"a": SURE})
    deletion_id = admin.post("/api/v1/deletions", json={"slap": slap_id}).json["id"]
    with transaction() as session:
        session.execute(update(Job).values(state=JobState.FAILED))
    assert receipt(admin, deletion_id)["state"] == "failed"
    retention.run()
    assert receipt(admin, deletion_id)["state"] == "done"


def test_a_deletion_does_not_wait_for_the_scheduler_to_clear_the_store(batch, admin, monkeypatch):
    monkeypatch.setattr("slapline.store.collection._PAGE", 1)
    plant(batch, {"a.png": SURE, "b.png": SURE})
    assert delete(admin, batch=batch.id)["state"] == "done"
    assert list(objects.listing()) == []


def test_an_archive_that_is_sent_again_restores_a_deleted_slap_unless_a_cancellation_held_it(batch, admin):
    archive = {"day.zip": zipped({"a.png": png("a"), "b.png": png("b"), "m.csv": b"file,subject\na.png,A\nb.png,B"})}
    send(batch, archive)
    work("ingest")
    assert delete(admin, subject="A")["state"] == "done"
    send(batch, archive)
    work("ingest")
    assert [row.subject for row in slaps_of(batch)] == ["B", "A"]

    send(batch, archive)
    admin.post(f"/api/v1/batches/{batch.id}/cancel")
    assert delete(admin, subject="A")["state"] == "done"
    assert [row.source for row in slaps_of(batch)] == ["day.zip/b.png", "day.zip"]
    assert_tidy()


def test_subjects_deletion_names_the_files_that_its_row_might_mean(batch, admin):
    manifest = b"file,subject\nown.png,A\nright.png,A\n"
    images = {name: png(name) for name in ("own.png", "1/right.png", "2/right.png")}
    send(batch, {"day.zip": zipped(images | {"m.csv": manifest})})
    work("ingest")
    names = ["day.zip/1/right.png", "day.zip/2/right.png"]
    preview = admin.get("/api/v1/deletions/preview?subject=A").json
    assert [file["name"] for file in preview["doubtful_files"]] == names
    assert delete(admin, subject="A")["doubtful_files"] == preview["doubtful_files"]
    assert all(name in admin.get("/deletions").text for name in names)


def test_a_new_retention_period_counts_the_slaps_that_it_would_delete(settings):
    old, mixed = new_batch(), new_batch()
    send(old, blanks(2))
    send(mixed, blanks(3))
    long_ago = func.now() - timedelta(days=40)
    with transaction() as session:
        files = update(File).values(created_at=long_ago)
        session.execute(files.where((File.batch_id == old.id) | (File.id == files_of(mixed)[0].id)))
        session.execute(update(Batch).values(created_at=long_ago))
        session.execute(update(Batch).where(Batch.id == old.id).values(changed_at=long_ago))
        agency = session.get_one(Agency, old.agency_id)
        assert [agencies.slaps_older_than(session, agency, days) for days in (30, 50)] == [3, 0]
