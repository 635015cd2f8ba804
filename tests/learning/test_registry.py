"""Reports, promotion and rollback, and what deletion does to them."""

import io
import json
import pickle
import zipfile
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from sqlalchemy import Text, cast, func, select, text, update
from sqlalchemy.exc import OperationalError

from slapline.annotations.annotation import Annotation
from slapline.annotations.folder import AnnotatedFolder
from slapline.models.bundle import Bundle
from slapline.services.errors import ConflictError
from slapline.services.learning import promotions, registry
from slapline.services.learning.dataset_slaps import slap_of
from slapline.services.subjects import grouping
from slapline.services.work import fleet, serving
from slapline.store import bundled_model, collection
from slapline.store.database import transaction
from slapline.store.tables.base import Base
from slapline.store.tables.batches import Batch
from slapline.store.tables.jobs import Worker
from slapline.store.tables.models import Model
from slapline.store.tables.runs import Evaluation
from slapline.training.folders import with_training_record
from tests.batches.filling import assert_tidy, current, new_batch, send, slaps_of, work
from tests.learning.stock import (
    drawn,
    fingers_of,
    folder_of,
    imported,
    new_png,
    ok,
    refusal,
    share,
    subjects,
    twin,
    zip_of,
)
from tests.web import site


def upload(admin, bundle):
    return ok(admin.post("models", data=zip_of(bundle), content_type="application/zip"))["name"]


def evaluate(admin, **options):
    started = ok(admin.post("evaluations", json=options))
    work("evaluate")
    return ok(admin.get(f"evaluations/{started['id']}"))


def model_of_a_new_slap():
    send(batch := new_batch(), {"a.png": new_png()})
    work()
    return slaps_of(batch)[0].model


def test_promotion_takes_a_comparison_and_rollback_undoes_it(admin, batch):
    bundled, first, second = bundled_model.name(), upload(admin, twin(1)), upload(admin, twin(2))
    assert refusal(admin.post(f"models/{first}/promote", json={"override": True})) == "cannot_serve"
    assert evaluate(admin, models=[first, second])["slaps"] == 2

    assert ok(admin.post(f"models/{first}/promote", json={}))["in_service"]
    assert model_of_a_new_slap() == first
    ok(admin.post(f"models/{second}/promote", json={}))
    assert model_of_a_new_slap() == second
    assert ok(admin.post(f"models/{second}/roll-back"))["name"] == first
    assert refusal(admin.post(f"models/{second}/roll-back")) == "not_in_service"
    assert ok(admin.post(f"models/{first}/roll-back"))["name"] == model_of_a_new_slap() == bundled
    assert refusal(admin.post(f"models/{bundled}/roll-back")) == "nothing_to_undo"

    events = [(e["action"], e["target"]) for e in ok(admin.get("audit"))["items"] if e["target"].startswith("model:")]
    targets = [f"model:{name}" for name in (first, second, first, second, second, first)]
    actions = ["upload", "upload", "promotion", "promotion", "rollback", "rollback"]
    assert events[::-1] == list(zip(actions, targets, strict=True))


def test_a_worse_model_is_refused_unless_overridden(admin, batch):
    pytest.importorskip("torch")
    from slapline.models.lite.export import to_bundle
    from slapline.models.lite.networks import Networks

    noise = partial(np.random.default_rng(0).integers, 0, 256, dtype=np.uint8)
    untrained = upload(admin, to_bundle(Networks(), {}, [noise((1, 2, 64, 64))], [noise((1, 224, 160))]))
    headlines = evaluate(admin, models=[untrained])["headlines"]
    assert headlines[untrained] < 20 < 70 < headlines[bundled_model.name()]
    refused = admin.post(f"models/{untrained}/promote", json={})
    assert refusal(refused) == "promotion_refused"
    assert "It is worse than" in refused.text
    assert "Promote anyway" in admin.get(f"/models/{untrained}").text

    assert ok(admin.post(f"models/{untrained}/promote", json={"override": True}))["in_service"]
    assert ok(admin.get("audit?action=promotion"))["items"][0]["detail"]["overridden"] is True


def test_a_model_that_no_segment_worker_can_run_is_never_promoted(admin, batch):
    name = upload(admin, twin())
    evaluate(admin, models=[name])
    with transaction() as session:
        session.execute(update(Model).where(~Model.bundled).values(kind="crfseg"))
        fleet.record_heartbeat(session, Worker(name="plain", queues=["segment"], abilities=[], device="cpu"))
    refused = admin.post(f"models/{name}/promote", json={"override": True})
    assert refusal(refused) == "cannot_serve"
    assert "No segment worker has Detectron2" in refused.text


def test_bundles_come_back_as_they_went_in_and_bad_ones_are_refused(admin, batch):
    name = upload(admin, twin())
    assert upload(admin, twin()) == name
    assert admin.get(f"models/{name}/bundle").data == zip_of(twin())
    assert [model["origin"] for model in ok(admin.get("models"))] == ["uploaded", "bundled"]

    for content in (
        b"",
        b"PK\3\4",
        zip_of(Bundle("../x", {}, {"a": b""})),
        zip_of(replace(twin(), recipe={"a": "\0"})),
    ):
        assert refusal(admin.post("models", data=content, content_type="application/zip")) == "bad_model"
    hollow = upload(admin, Bundle("crfseg-lite", {}, {"weights": b"none"}))
    assert evaluate(admin, models=[hollow])["state"] == "failed"
    assert refusal(admin.post(f"models/{hollow}/promote", json={"override": True})) == "cannot_serve"
    assert_tidy()


def test_the_authors_checkpoint_is_uploaded_as_it_is(admin, batch):
    """Only its layout is read. tests/models loads a whole one."""
    with zipfile.ZipFile(checkpoint := io.BytesIO(), "w") as archive:
        archive.writestr("archive/data.pkl", pickle.dumps({"model": {"roi_heads.box_head.conv4.weight": 0}}, 2))
    by_page = admin.post("/models", data={"bundle": (io.BytesIO(checkpoint.getvalue()), "model_0013499.pth")})
    model = ok(admin.post("models", data=checkpoint.getvalue(), content_type="application/octet-stream"))
    assert (by_page.location, model["kind"]) == (f"/models/{model['name']}", "crfseg")
    assert len(ok(admin.get(f"audit?action=upload&target=model:{model['name']}"))["items"]) == 2
    assert refusal(admin.post("runs", json={"start": model["name"]})) == "bad_model"
    assert ok(admin.post("runs", json={"start": model["name"], "recipe": "crfseg"}))["start"] == model["name"]


def test_a_model_is_never_scored_on_a_subject_that_it_or_its_parent_learned_from(admin, agency_id, batch):
    name, learned = upload(admin, twin()), ok(admin.post("datasets", json={"name": "First"}))
    with transaction() as session:
        session.execute(update(Model).where(~Model.bundled).values(lineage=[learned["id"]]))
    later = imported(agency_id, folder_of(subjects("train", 5)))
    dataset = ok(admin.post("datasets", json={"name": "Later", "batch": later.id}))["id"]
    assert evaluate(admin, dataset=dataset, models=[name], part=None)["slaps"] == 1
    assert refusal(admin.post("evaluations", json={"dataset": dataset})) == "nothing_held_out"


def test_a_subject_that_was_named_only_after_the_training_is_not_held_out(admin, agency_id):
    known, stranger = subjects("test", 2)
    (row,) = slaps_of(imported(agency_id, folder_of([None])))
    name, learned = upload(admin, twin()), ok(admin.post("datasets", json={"name": "First"}))
    with transaction() as session:
        session.execute(update(Model).where(~Model.bundled).values(lineage=[learned["id"]]))
        grouping.set_subjects(session, session.get(Batch, row.batch_id), {row.file_id: known})
    imported(agency_id, folder_of([known, stranger]))
    assert evaluate(admin, models=[name])["slaps"] == 1


def test_an_uploaded_model_is_not_scored_on_the_slaps_that_it_learned_from_elsewhere(admin, batch):
    learned = Annotation("other name.png", fingers_of(subjects("test", 1)[0], 2))
    name = upload(admin, with_training_record(twin(), AnnotatedFolder(Path(), [learned]), None))
    assert evaluate(admin, models=[name])["slaps"] == 1


def test_a_report_shows_another_tool_and_forgets_a_deleted_slap(app, admin, agency_id, batch):
    name, dataset = upload(admin, twin()), ok(admin.post("datasets", json={"name": "All"}))["id"]
    with transaction() as session:
        session.execute(update(Model).where(~Model.bundled).values(lineage=[dataset]))
    # Of the two test slaps, the tool gets three fingers of one and nothing of the other.
    fingers = [{"position": finger.position, **asdict(finger.box)} for finger in drawn(2).fingers[:3]]
    boxes = {"name": "peer.jsonl", "text": json.dumps({"source": "5.png", "status": "ok", "fingers": fingers})}
    evaluation = evaluate(admin, dataset=dataset, boxes=boxes)
    path = f"evaluations/{evaluation['id']}"
    assert evaluation["headlines"]["peer (file)"] == 37.5

    def cases():
        return {
            slap_of(case["file"]): case["picture"]
            for case in ok(admin.get(f"{path}/report"))["models"]["peer (file)"]["worst"]
        }

    trained, *_, gone, kept = slaps_of(batch)
    pictures = cases()
    assert pictures.keys() == {gone.id, kept.id}
    assert admin.get(f"{path}/pictures/{pictures[gone.id]}").data.startswith(b"\xff\xd8")
    assert admin.get(f"{path}/pictures/sides.png").data.startswith(b"\x89PNG")
    assert pictures[gone.id] in admin.get(f"/{path}").text
    site.signed_in(app, site.new_agency(), "platform_admin", "visitor").get(
        f"/api/v1/{path}/pictures/{pictures[kept.id]}"
    )
    [look] = ok(admin.get("audit?actor=visitor&action=view"))["items"]
    assert (look["agency_id"], look["target"]) == (agency_id, f"slap:{kept.id}")

    receipts = [ok(admin.post("deletions", json={"slap": row.id}))["id"] for row in (trained, gone)]
    work()
    assert [ok(admin.get(f"deletions/{receipt}"))["models"] for receipt in receipts] == [[name], []]
    assert cases().keys() == {kept.id}
    assert admin.get(f"{path}/pictures/{pictures[gone.id]}").status_code == 404
    with transaction() as session:
        for table in Base.metadata.tables.values():
            if "slap_id" in table.c and table.name != "deletions":
                assert not session.scalar(select(func.count()).where(table.c.slap_id == gone.id)), table.name
        assert pictures[gone.id] not in session.scalar(select(cast(Evaluation.report, Text)))
    assert_tidy()

    share(agency_id, False)
    assert cases() == {}
    assert "cannot be shown" in admin.get(f"/{path}").text.rpartition("Worst cases of peer")[2]


def test_a_backup_does_not_hold_up_a_promotion(settings):
    with transaction() as backup, transaction() as session:
        collection.pause(backup)
        session.execute(text("SET LOCAL lock_timeout = '1s'"))
        promotions.promote(session, None, bundled_model.name())
        assert serving.in_service(session) == bundled_model.name()


def remove(admin, name):
    with transaction() as session:
        registry.remove(session, admin.caller, name)


def test_a_model_can_be_deleted_once_nothing_needs_it(admin, batch):
    name = upload(admin, twin())
    with pytest.raises(ConflictError, match="comes with Slapline"):
        remove(admin, bundled_model.name())
    send(chosen := new_batch(model=name), {"a.png": new_png()})
    nightly = {"first": "2026-01-01T02:00", "zone": "UTC", "repeat": "daily"}
    ok(admin.post("runs", json={"start": name}))
    ok(admin.post("evaluations", json={"models": [name]}))
    ok(admin.post("schedules/training", json=nightly | {"start": name}))
    ok(admin.post("schedules/scoring", json=nightly | {"models": ["nfseg", name]}))
    for user, ending in {
        f"Batch {chosen.id}": lambda: work("segment"),
        "Run 1": lambda: ok(admin.post("runs/1/cancel")),
        "Report 1": lambda: work("evaluate"),
        "Schedule 1": lambda: ok(admin.post("schedules/1/cancel")),
        "Schedule 2": lambda: ok(admin.post("schedules/2/cancel")),
    }.items():
        with pytest.raises(ConflictError, match=user):
            remove(admin, name)
        ending()
    remove(admin, name)

    assert [model["origin"] for model in ok(admin.get("models"))] == ["bundled"]
    assert name in admin.get("/evaluations/1").text
    assert (current(chosen).model, slaps_of(chosen)[0].model) == (None, name)
    assert ok(admin.get("audit?action=deletion"))["items"][0]["target"] == f"model:{name}"
    assert_tidy()


def test_a_rollback_passes_over_a_deleted_model(admin, batch):
    kept, deleted = upload(admin, twin(1)), upload(admin, twin(2))
    evaluate(admin, models=[kept, deleted])
    for name in (kept, deleted, kept):
        ok(admin.post(f"models/{name}/promote", json={}))
    with pytest.raises(ConflictError, match="in service"):
        remove(admin, kept)
    remove(admin, deleted)
    assert ok(admin.post(f"models/{kept}/roll-back"))["name"] == bundled_model.name()


def test_a_model_that_is_being_chosen_is_not_deleted_meanwhile(admin, agency_id):
    name = upload(admin, twin())
    with transaction() as choosing, pytest.raises(OperationalError, match="lock timeout"), transaction() as session:
        serving.choose(choosing, name)
        session.execute(text("SET LOCAL lock_timeout = '50ms'"))
        registry.remove(session, admin.caller, name)
