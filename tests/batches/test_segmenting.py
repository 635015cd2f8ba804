import numpy as np
import pytest
from sqlalchemy import event, func, select, update

from slapline.fingers import Finger, Hand
from slapline.formats.images import decode_image
from slapline.geometry import Box
from slapline.models.loading import load_detector
from slapline.readers.table import read_slap
from slapline.results import Result, Status
from slapline.segmentation.crop import crop_fingers
from slapline.segmentation.pipeline import segment_slaps
from slapline.services.errors import ConflictError
from slapline.services.ingest import backlog, batches
from slapline.services.results import outcomes, rework, slaps
from slapline.services.subjects import grouping
from slapline.services.work import leases, serving
from slapline.store import bundled_model, objects
from slapline.store.database import transaction
from slapline.store.staging import staging
from slapline.store.tables.accounts import Agency
from slapline.store.tables.jobs import Job, Queue, Worker
from slapline.store.tables.slaps import StoredSlap
from slapline_workers import attempt
from slapline_workers.worker import WorkLoop
from tests.batches.filling import (
    assert_tidy,
    blank_png,
    blanks,
    control,
    current,
    files_of,
    new_batch,
    progress_of,
    send,
    slap_png,
    slaps_of,
    work,
    zipped,
)

CORRECTED = Result(Status.OK, (), Hand.LEFT, (Finger(7, Box(300, 400, 200, 300, 5)),), 1.0, 500)


def correct(row):
    outcome = outcomes.cut(row, slaps.impression_of(row), CORRECTED)
    with staging() as staged:
        staged.put(outcome.objects)
        with transaction() as session:
            batches.lock(session, row.batch_id)
            outcomes.save(session, [outcome], reviewed=True)
            staged.keep(session)


@pytest.fixture
def segmented(monkeypatch):
    """The number of slaps in each call of the pipeline."""
    calls = []
    monkeypatch.setattr(
        "slapline.engine.segment_slaps", lambda some, *rest: calls.append(len(some)) or segment_slaps(some, *rest)
    )
    return calls


def test_a_worker_stores_what_the_engine_gives(batch):
    send(batch, {"a.png": slap_png(), "cut.png": slap_png()[:5000]})
    assert progress_of(batch).waiting == "No segment worker is running."
    work()
    good, cut = slaps_of(batch)
    slap = read_slap(slap_png())
    (expected,) = segment_slaps([slap], load_detector())
    assert len(expected.fingers) == 4
    assert slaps.result_of(good) == expected
    for finger, pixels in zip(expected.fingers, crop_fingers(slap.pixels, expected.fingers), strict=True):
        assert np.array_equal(decode_image(slaps.crop(good, finger.position))[0], pixels)
    assert slaps.crops(good)[3] == slaps.crop(good, 3)
    assert max(decode_image(slaps.preview(good))[0].shape) <= 560
    assert (cut.status, cut.file.outcome, cut.file.reason_code) == ("failed", "failed", "damaged")
    assert progress_of(batch).phase == "finished"
    assert_tidy()


def test_a_slap_and_its_fingers_are_read_at_one_instant(batch):
    send(batch, {"a.png": slap_png()})
    work()
    statements = []
    with transaction() as session:
        event.listen(session.connection(), "before_cursor_execute", lambda *call: statements.append(call[2]))
        row = slaps.get(session, batch.agency_id, slaps_of(batch)[0].id)
        assert ([finger.position for finger in row.fingers], len(statements)) == ([2, 3, 4, 5], 1)


def test_slaps_that_arrive_one_by_one_share_jobs(batch):
    for number in range(backlog.CHUNK["segment"] + 2):
        send(batch, blanks(1, number))
    with transaction() as session:
        assert session.scalars(select(Job.size).order_by(Job.id)).all() == [backlog.CHUNK["segment"], 2]


def test_jobs_grow_behind_a_long_backlog(batch, monkeypatch):
    monkeypatch.setitem(backlog.CHUNK, "segment", 2)
    monkeypatch.setattr(backlog, "LONG_BACKLOG", 4)
    send(batch, blanks(4))
    send(batch, blanks(6, start=4))
    with transaction() as session:
        assert session.scalars(select(Job.size).order_by(Job.id)).all() == [2, 4, 4]


def test_the_threads_of_a_gpu_worker_give_each_slap_its_own_result(batch, monkeypatch):
    on_cpu = load_detector(device="cpu")
    monkeypatch.setattr(serving, "detector", lambda name, device: on_cpu)
    send(batch, {"a.png": slap_png(), "cut.png": slap_png()[:5000], **blanks(3), "b.png": slap_png(1)})
    loop = WorkLoop(["segment"])
    loop.worker.device = "cuda"
    loop.work()
    assert [len(row.fingers) for row in slaps_of(batch)] == [4, 0, 0, 0, 0, 4]


def test_a_duplicate_takes_over_its_twins_result_unless_it_is_declared_otherwise(batch, segmented):
    later, declared = new_batch(), new_batch(hand=Hand.LEFT)
    send(batch, {"a.png": slap_png(), "b.png": slap_png()})
    work()
    send(later, {"c.png": slap_png()})
    work()
    first, *twins = [*slaps_of(batch), *slaps_of(later)]
    assert sum(segmented) == 1
    assert [(slaps.result_of(row), slaps.crops(row)) for row in twins] == [
        (slaps.result_of(first), slaps.crops(first))
    ] * 2
    send(declared, {"d.png": slap_png()})
    work()
    assert sum(segmented) == 2
    assert_tidy()


def test_the_agencys_threshold_decides_what_goes_to_review(batch):
    with transaction() as session:
        session.execute(update(Agency).values(review_threshold=1.01))
    send(batch, {"a.png": slap_png()})
    work()
    assert current(batch).review == 1


def test_a_paused_batch_takes_files_but_waits(batch):
    send(batch, blanks(2))
    control(batches.pause, batch)
    send(batch, {**blanks(40, 2), "a.zip": zipped(blanks(1, 50))})
    assert work() == 0
    assert progress_of(batch).waiting == "The batch is paused."
    control(batches.resume, batch)
    work()
    assert (current(batch).slaps, current(batch).pending) == (43, 0)


def test_rate_and_time_left_come_from_the_last_jobs(batch):
    send(batch, blanks(2))
    work()
    send(batch, blanks(3, 2))
    progress = progress_of(batch)
    assert progress.rate > 0
    assert progress.seconds_left == pytest.approx(3 / progress.rate)


def test_cancelling_keeps_results_and_retrying_makes_up_the_rest(batch, monkeypatch):
    monkeypatch.setattr(rework, "PAGE", 2)
    send(batch, {"a.png": slap_png()})
    work()
    send(batch, {**blanks(4), "b.png": slap_png(1), "a.zip": zipped(blanks(1, 9))})
    control(batches.cancel, batch)
    with pytest.raises(ConflictError):
        send(batch, blanks(1, 20))
    work()
    assert len(slaps_of(batch, reason="cancelled")) == current(batch).failed == 5
    assert (progress_of(batch).phase, progress_of(batch).finished) == ("cancelled", True)

    control(batches.retry, batch)
    work()
    assert slaps_of(batch, reason="cancelled") == []
    assert slaps_of(batch)[-1].source == "a.zip/9.png"
    assert [row.revision for row in slaps_of(batch) if row.fingers] == [1, 2]
    assert files_of(batch)[5].outcome == "accepted"
    assert_tidy()


def test_segmenting_again_spares_corrections_even_one_made_meanwhile(batch, monkeypatch):
    send(batch, {f"{number}.png": slap_png(number) for number in range(3)})
    work()
    before, meanwhile, _ = slaps_of(batch)
    correct(before)
    control(batches.segment_again, batch, bundled_model.name())
    work("ingest")

    def interleaved(*arguments):
        correct(meanwhile)
        return segment_slaps(*arguments)

    monkeypatch.setattr("slapline.engine.segment_slaps", interleaved)
    work("segment")
    assert [slaps.result_of(row) == CORRECTED for row in slaps_of(batch)] == [True, True, False]
    assert (slaps_of(batch)[2].revision, current(batch).pending) == (2, 0)
    assert_tidy()


def test_an_outage_of_the_store_fails_no_slap(batch, monkeypatch):
    send(batch, {"a.png": slap_png()})
    outages, put = list(range(2 * leases.MAX_FAILURES)), objects.put

    def flaky(key, content):
        put(key, content)
        if outages:
            raise objects.StoreDown(f"Down {outages.pop()}.")

    monkeypatch.setattr(attempt, "_RETRY_SECONDS", 0)
    monkeypatch.setattr(objects, "put", flaky)
    work()
    assert [(len(row.fingers), row.revision) for row in slaps_of(batch)] == [(4, 1)]
    assert_tidy()


def test_a_model_that_does_not_load_makes_slaps_wait(batch, monkeypatch):
    monkeypatch.setattr(serving, "detector", lambda name, device: 1 / 0)
    send(batch, blanks(1))
    loop = WorkLoop(["segment"])
    loop.heartbeat()
    loop.work()
    assert "could not run the model" in progress_of(batch).waiting
    with transaction() as session:
        assert session.scalar(select(func.sum(Job.failures))) == 0


def test_a_worker_whose_device_fails_leaves_and_blames_no_slap(batch, monkeypatch):
    loop = WorkLoop(["segment"])
    send(batch, blanks(1))
    loop.work()
    monkeypatch.setattr(serving.detector(loop.worker.model, loop.runtime), "detect", lambda slaps: 1 / 0)
    send(batch, blanks(2, 1))
    loop.work()
    assert (loop.stopping.is_set(), current(batch).pending) == (True, 2)
    with transaction() as session:
        assert session.scalar(select(func.sum(Job.failures))) == 0


def test_quality_is_scored_on_request_for_earlier_and_later_slaps(batch):
    pytest.importorskip("nbis")
    send(batch, {"a.png": slap_png()})
    work()
    assert "nfiq2" not in slaps.record_of(slaps_of(batch)[0])["fingers"][0]
    control(batches.score_quality, batch)
    send(batch, {"b.png": slap_png(1)})
    work()
    scores = [finger["nfiq2"] for row in slaps_of(batch) for finger in slaps.record_of(row)["fingers"]]
    assert len(scores) == 8
    assert all(0 <= score <= 100 for score in scores)


def test_scoring_is_shared_out_and_waits_behind_all_of_its_agencys_segmenting(batch):
    send(batch, blanks(9))
    work()
    with transaction() as session:
        backlog.add(session, batch, [row.id for row in slaps_of(batch)], "quality")
    other = new_batch()
    send(other, blanks(33, start=20))
    send(batch, blanks(1, start=60))
    worker = Worker(name="any", abilities=["nbis"])
    claimed = [(job.kind, job.size) for job in iter(lambda: leases.claim(Queue.SEGMENT, worker), None)]
    assert claimed == [("segment", 32), ("segment", 1), ("segment", 1), ("quality", 4), ("quality", 4), ("quality", 1)]


def test_a_slap_under_the_agencys_least_quality_goes_to_review(batch):
    pytest.importorskip("nbis")
    with transaction() as session:
        session.get(Agency, batch.agency_id).least_nfiq2 = 100
        strict = batches.create(session, batch.agency_id, "strict")
    send(strict, {"a.png": slap_png()})
    work()
    [row] = slaps_of(strict)
    assert (row.status, [reason["code"] for reason in row.reasons]) == ("review", ["low_quality"])
    assert all(finger.quality is not None for finger in row.fingers)
    with transaction() as session:
        assert batches.get(session, batch.agency_id, strict.id).review == 1


def test_a_search_finds_the_same_slaps_through_the_index_of_names(batch, monkeypatch):
    names = ["a.png", "b.png", "c.png", "Zé/1-2.png", "zz_%.png", "É-é-.png", "day-20/z.png", "-é-.png", "a&b.png"]
    send(batch, {name: blank_png(number) for number, name in enumerate(names)})
    with transaction() as session:
        grouping.set_subjects(session, batch, {slaps_of(batch)[2].file_id: "xzx"})
        # This moves its row behind later ones.
        session.execute(update(StoredSlap).where(StoredSlap.source == "Zé/1-2.png").values(capture="ink"))
    monkeypatch.setattr(slaps, "_NEAR", 2)
    monkeypatch.setattr(slaps, "_SAMPLE", 1)
    short = ("z", "Z", "zÉ", "é-", "_", "%", "/", "&", "g", "q", "\\")
    for search in (*short, "-é-é", "-é-", "1-2", "DAY-2", "ay-20/Z.p", "0/z.pg"):
        expected = [
            name for name in names if search.lower() in name.lower() or (name, search.lower()) == ("c.png", "z")
        ]
        assert [row.source for row in slaps_of(batch, search=search)] == expected, search
        assert [row.source for row in slaps_of(batch, search=search, status="pending")] == expected, search
        assert slaps_of(batch, search=search, status="ok") == []
        with transaction() as session:
            first = slaps.page(session, batch, slaps.Filter(search=search), None, 2)
        assert [row.source for row in first] == expected[:2], search
