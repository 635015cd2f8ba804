"""What enters a dataset, on which side, and what leaves it again."""

import importlib
import io
import zipfile
from dataclasses import replace

import hypothesis
from alembic.migration import MigrationContext
from alembic.operations import Operations
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import delete, insert, select, update

from slapline.fingers import Hand
from slapline.services.learning import dataset_slaps, datasets
from slapline.services.results import corrections, slaps
from slapline.services.subjects import grouping
from slapline.store.database import open_session, transaction
from slapline.store.tables.batches import Batch, File
from slapline.store.tables.datasets import DatasetItem, ImportedAnnotation
from slapline.store.tables.jobs import Job
from slapline.store.tables.models import Model
from slapline.store.tables.slaps import StoredSlap
from tests.batches.filling import new_batch, send, slaps_of, work
from tests.learning.stock import (
    drawn,
    folder_of,
    frozen_on_the_page,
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


def contents(dataset):
    with transaction() as session:
        return {
            dataset_slaps.slap_of(each.file): each for each in dataset_slaps.folder(session, dataset["id"]).annotations
        }


def freeze(admin, **options):
    return ok(admin.post("datasets", json={"name": "Snapshot", **options}))


def test_only_what_a_person_vouches_for_enters(admin):
    batch = ok(admin.post("batches", json={"name": "Enrolments"}))
    with transaction() as session:
        stored = session.get(Batch, batch["id"])
    send(stored, {f"{name}.png": new_png() for name in ("unchecked", "confirmed", "rejected", "indexes")})
    work()
    assert refusal(admin.post("datasets", json={"name": "Too early"})) == "no_annotations"
    assert ok(admin.get("datasets"))["items"] == []

    _, confirmed, rejected, indexes = slaps_of(stored)
    both = [replace(finger, position=position) for finger, position in zip(drawn().fingers, (7, 2), strict=False)]
    corrections.correct(admin.caller, indexes.id, 1, None, both)
    corrections.correct(admin.caller, confirmed.id, 1, Hand.RIGHT, drawn().fingers[:3])
    corrections.reject(admin.caller, rejected.id, 1)
    assert {key: len(each.fingers) for key, each in contents(freeze(admin)).items()} == {confirmed.id: 3}


def test_an_agency_enters_only_while_it_shares(admin, agency_id, batch):
    imported(other := site.new_agency(), folder_of(["theirs"]))
    assert freeze(admin)["slaps"] == 7
    share(other)
    both = freeze(admin)
    assert len(contents(both)) == 8
    share(other, False)
    assert ok(admin.get(f"datasets/{both['id']}"))["slaps"] == 7
    assert contents(both).keys() == {row.id for row in slaps_of(batch)}


def test_two_agencies_subjects_of_one_name_are_two_people(admin, agency_id):
    [name] = subjects("train", 1)
    imported(agency_id, folder_of([name]))
    model, learned = (
        ok(admin.post("models", data=zip_of(twin()), content_type="application/zip"))["name"],
        freeze(admin),
    )
    share(other := site.new_agency())
    [theirs] = slaps_of(imported(other, folder_of([name])))
    both = freeze(admin)
    assert both["subjects"] == 2
    with transaction() as session:
        session.get(Model, model).lineage = [learned["id"]]
        [unseen] = dataset_slaps.folder(session, both["id"], unseen_by=[model]).annotations
    assert unseen.file == dataset_slaps.file_of(theirs.id)


def test_counts_follow_deletions_and_refusals_name_withdrawn_sharing(admin, agency_id, batch):
    dataset = freeze(admin)
    ok(admin.post("deletions", json={"subject": subjects("test", 1)[0]}))
    work("ingest")
    [listed] = ok(admin.get("datasets"))["items"]
    assert [listed[count] for count in ("subjects", "train", "validation", "test")] == [6, 4, 1, 1]
    share(agency_id, False)
    asked = {"datasets": {"name": "New"}, "runs": {"dataset": dataset["id"]}, "evaluations": {"dataset": dataset["id"]}}
    for path, request in asked.items():
        assert "haring for training is off" in admin.post(path, json=request).json["error"]["message"]


def test_a_dataset_is_frozen_and_the_next_has_the_correction(admin, batch):
    before, row = freeze(admin), slaps_of(batch)[0]
    moved = [replace(finger, box=replace(finger.box, cx=finger.box.cx + 9)) for finger in slaps.result_of(row).fingers]
    corrections.correct(admin.caller, row.id, row.revision, row.hand, moved)
    old, new = (contents(dataset)[row.id].fingers[0].box.cx for dataset in (before, freeze(admin)))
    assert new - old == 9


def test_labels_without_boxes_enter_as_labels_and_not_as_the_models_boxes(admin, agency_id):
    files = {"hard.png": new_png(), "manifest.csv": b"file,subject,hand,absent\nhard.png,7,right,5\n"}
    (row,) = slaps_of(imported(agency_id, files))
    assert row.model and row.fingers and not row.reviewed_at
    (annotation,) = contents(freeze(admin)).values()
    assert (annotation.fingers, annotation.unboxed) == ((), {2, 3, 4})


def test_copies_of_an_image_enter_once_and_unnamed_slaps_are_never_held_out(admin, agency_id):
    files = folder_of([*subjects("test", 1), *[None] * 11])
    imported(agency_id, files)
    again = imported(agency_id, files)
    dataset = freeze(admin)
    assert [dataset[count] for count in ("subjects", "train", "validation", "test", "anonymous")] == [1, 11, 0, 1, 11]
    assert contents(dataset).keys() == {row.id for row in slaps_of(again)}


def test_a_copy_that_names_no_subject_stays_on_its_subjects_side(admin, agency_id):
    named = folder_of(subjects("test", 1))
    imported(agency_id, named)
    imported(agency_id, folder_of([None]) | {"0.png": named["0.png"]})
    dataset = freeze(admin)
    assert (dataset["train"], dataset["test"]) == (0, 1)


def test_an_export_of_a_dataset_names_no_subject_of_another_agency(admin, agency_id):
    theirs = folder_of(["Their Person"])
    share(other := site.new_agency())
    imported(other, theirs)
    imported(agency_id, folder_of([None, "Our Person"]) | {"0.png": theirs["0.png"]})
    exported = admin.get(f"annotations?dataset={freeze(admin)['id']}").data
    with zipfile.ZipFile(io.BytesIO(exported)) as archive:
        labels = archive.read("labels.json")
    assert b"0.png" in labels and b"Our Person" in labels and b"Their Person" not in labels


def test_a_deleted_subjects_name_leaves_another_agencys_copy(admin, agency_id):
    ours = folder_of(["Our Person"])
    imported(agency_id, ours)
    share(other := site.new_agency())
    imported(other, folder_of([None]) | {"0.png": ours["0.png"]})
    dataset = freeze(admin)
    assert [each.subject for each in contents(dataset).values()] == [f"{agency_id}/Our Person"]
    ok(admin.post("deletions", json={"subject": "Our Person"}))
    work("ingest")
    assert [each.subject for each in contents(dataset).values()] == [None]


def test_a_dataset_can_go_until_a_run_has_used_it(admin, batch):
    unused, used = freeze(admin), freeze(admin, batch=batch.id)
    ok(admin.post("runs", json={"dataset": used["id"]}))
    assert admin.delete(f"datasets/{unused['id']}").status_code == 204
    assert refusal(admin.delete(f"datasets/{used['id']}")) == "dataset_in_use"


def test_a_program_can_use_a_large_dataset_as_soon_as_it_has_made_it(admin, batch, monkeypatch):
    monkeypatch.setattr(datasets, "AT_ONCE", 1)
    made = freeze(admin)
    assert (made["frozen"], made["slaps"]) == (True, 7)
    assert admin.get(f"annotations?dataset={made['id']}").status_code == 200
    for path in ("runs", "evaluations"):
        ok(admin.post(path, json={}))
    assert [each["slaps"] for each in ok(admin.get("datasets"))["items"]] == [7, 7, 7]


def test_a_pages_large_dataset_is_frozen_by_a_worker_and_its_users_wait(admin, batch, monkeypatch):
    small = freeze(admin)
    monkeypatch.setattr(datasets, "AT_ONCE", 6)
    large, dropped = frozen_on_the_page(admin), frozen_on_the_page(admin)
    assert (large["slaps"], contents(large)) == (0, {})
    assert admin.delete(f"datasets/{dropped['id']}").status_code == 204
    assert refusal(admin.get(f"annotations?dataset={large['id']}")) == "not_frozen"
    path = f"evaluations/{ok(admin.post('evaluations', json={'dataset': large['id']}))['id']}"
    work("evaluate")
    with transaction() as session:
        assert session.scalar(select(Job.error).where(Job.kind == "evaluate")) == "Its dataset is still being frozen."
        session.execute(update(Job).values(due_at=Job.created_at))

    assert work("chores") == 1
    assert contents(large) == contents(small)
    frozen = ok(admin.get(f"datasets/{large['id']}"))
    assert [frozen[count] for count in ("subjects", "train", "validation", "test")] == [7, 4, 1, 2]
    work("evaluate")
    assert ok(admin.get(path))["slaps"] == 2


def test_a_report_fails_with_the_cause_when_its_dataset_cannot_be_frozen(admin, agency_id, batch, monkeypatch):
    monkeypatch.setattr(datasets, "AT_ONCE", 1)
    assert admin.post("/evaluations/new", data={}).status_code == 303
    share(agency_id, False)
    work("chores", "evaluate")
    assert "could not be frozen. There is nothing to put in a dataset" in ok(admin.get("evaluations/1"))["error"]


def test_a_slap_that_is_being_deleted_neither_enters_nor_holds_a_dataset_up(admin, batch):
    with transaction() as deleting:
        deleting.execute(delete(StoredSlap).where(StoredSlap.id == slaps_of(batch)[0].id))
        assert freeze(admin)["slaps"] == 6


def test_no_subject_is_on_two_sides_as_the_data_grows(settings):
    share(agency_id := (batch := new_batch()).agency_id)
    names = st.sampled_from([f"S{number}" for number in range(30)]) | st.text('aé "{,\\', min_size=1, max_size=3)

    def add(session, number, subject):
        own = {"batch_id": batch.id, "agency_id": agency_id}
        file = File(name="a", size=1, sha256=str(number), outcome="accepted", **own)
        session.add(file)
        session.flush()
        slap_id = session.scalar(insert(StoredSlap).values(file_id=file.id, source="a", **own).returning(StoredSlap.id))
        grouping.add(session, batch, [grouping.NewFile(file, grouping.ONE_IMAGE, [slap_id], subject)])
        session.add(ImportedAnnotation(slap_id=slap_id, entry={"fingers": []}))

    @hypothesis.settings(max_examples=10)
    @given(st.lists(st.lists(names, min_size=1, max_size=15), min_size=2, max_size=3))
    def check(arrivals):
        with open_session() as session:
            numbers = iter(range(99))
            for people in arrivals:
                for subject in people:
                    add(session, next(numbers), subject)
                dataset = datasets.freeze(session, "Growing")
                sides = session.scalars(select(DatasetItem.part).where(DatasetItem.dataset_id == dataset.id)).all()
                assert [sides.count(side) for side in ("train", "validation", "test")] == [
                    dataset.train,
                    dataset.validation,
                    dataset.test,
                ]
            placed = session.execute(select(DatasetItem.subject_id, DatasetItem.part).distinct()).all()
            assert len(placed) == len({subject for people in arrivals for subject in people})

    check()


def test_the_upgrade_mends_a_dataset_that_holds_both_index_fingers(admin, batch):
    dataset, spoiled = freeze(admin), slaps_of(batch)[0].id
    migration = importlib.import_module("slapline_migrations.versions.0019_no_index_slaps_in_datasets")
    with transaction() as session:
        entry = {"fingers": [{"position": 2, "cx": 1}, {"position": 7, "cx": 2}]}
        session.execute(update(DatasetItem).where(DatasetItem.slap_id == spoiled).values(entry=entry))
        with Operations.context(MigrationContext.configure(session.connection())):
            migration.upgrade()
    assert contents(dataset).keys() == {row.id for row in slaps_of(batch)} - {spoiled}
