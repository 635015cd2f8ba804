from sqlalchemy import select, update

from slapline.formats.archives import InputFile
from slapline.services.ingest import batches, intake
from slapline.services.operations import consistency
from slapline.store import objects, packs
from slapline.store.database import transaction
from slapline.store.staging import staging
from slapline.store.tables.batches import Batch
from slapline.store.tables.jobs import Job, JobState
from slapline.store.tables.slaps import StoredSlap
from slapline_workers.worker import WorkLoop
from tests.batches.filling import lose
from tests.faults.slap_files import slap_file
from tests.instances import slapline


def add_slap(batch):
    intake.admit(batch, [InputFile("late.png", slap_file("late", 0))])


def test_a_sound_instance_passes_with_work_under_way(batch):
    add_slap(batch)
    with staging() as staged:
        staged.put({"v1/half-done": b"x"})
        result = slapline("check")
    assert (result.exit_code, result.stdout) == (0, "The database and the bucket agree.\n")


def test_each_kind_of_damage_is_named(batch):
    add_slap(batch)
    with transaction() as session:
        rows = session.scalars(select(StoredSlap).where(StoredSlap.source != "empty.png").order_by(StoredSlap.id))
        first, second, _, late = rows
        session.execute(update(Job).values(state=JobState.DONE))
        session.execute(update(Batch).values(failed=0))
    lose(first.crops_key)
    objects.put(second.crops_key, b"cut")
    objects.put("v1/stray", b"")

    result = slapline("check")

    assert result.exit_code == 1
    assert result.stdout.splitlines() == [
        f"missing object: {first.crops_key}",
        "orphan object: v1/stray",
        f"object of the wrong size: {second.crops_key}",
        f"slap that no job will finish: slap {late.id}",
        f"wrong totals: batch {batch.id}",
    ]


def test_a_pack_that_is_cut_short_or_holds_a_member_without_a_row_is_named(batch):
    with transaction() as session:
        row = session.scalars(select(StoredSlap).where(StoredSlap.crops_key.is_not(None))).first()
        crops, originals = (packs.member_of(key).pack for key in (row.crops_key, row.file.key))
        row.crops_key = None
    objects.put(originals, objects.get(originals)[:-1])
    assert slapline("check").stdout.splitlines() == [
        f"pack with an orphan member: {crops}",
        f"object of the wrong size: {originals}",
    ]


def test_segmenting_again_makes_good_lost_crops(batch):
    objects.delete(entry.key for entry in list(objects.listing()) if "/crops/" in entry.key)
    with transaction() as session:
        batches.segment_again(session, session.get_one(Batch, batch.id), None)
    WorkLoop(["ingest", "segment"]).work()
    assert list(consistency.problems()) == []


def test_work_that_is_done_during_a_check_is_no_problem(batch, monkeypatch):
    load_listing = consistency._load_listing
    objects.put("v1/going", b"x")

    def list_then_work(session):
        load_listing(session)
        objects.delete(["v1/going"])
        add_slap(batch)
        WorkLoop(["segment"]).work()

    monkeypatch.setattr(consistency, "_load_listing", list_then_work)
    assert list(consistency.problems()) == []


def test_paused_and_cancelled_batches_are_no_problem(batch):
    add_slap(batch)
    for control in (batches.pause, batches.cancel):
        with transaction() as session:
            control(session, session.get_one(Batch, batch.id))
        WorkLoop(["chores", "ingest"]).work()
        assert list(consistency.problems()) == []
