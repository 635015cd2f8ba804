"""The sequence check in the workers, and examiners' decisions on it."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from slapline.evaluation import tenprints
from slapline.matching.extraction import bundled_extractor
from slapline.matching.outcome import Move, SequenceCheck
from slapline.matching.prints import Print
from slapline.models.loading import load_detector
from slapline.readers.table import read_tenprints
from slapline.results import Reason, Status
from slapline.services.ingest import backlog, batches
from slapline.services.learning import tenprint_scoring
from slapline.services.results import alignment, checks, slaps
from slapline.store import objects
from tests.batches.filling import assert_tidy, control, current, send, slaps_of, work
from tests.formats.samples import tagged, transaction, type_14
from tests.results.people import RIGHT_SLAP, SOUND, SWAPPED, impression, loose, record
from tests.results.planting import exported, give, records_in
from tests.results.test_deletions import delete
from tests.web import site


def lines(client, batch):
    return client.get(f"/api/v1/batches/{batch.id}/tenprints").json["items"]


def verdicts(line):
    return {finger["position"]: finger["check"] for finger in line["fingers"]}


def states(batch):
    return [(row.status, [reason["code"] for reason in row.reasons]) for row in slaps_of(batch)]


def decide(client, tenprint_id, **changes):
    order = client.get(f"/api/v1/tenprints/{tenprint_id}/proposal").json | changes
    return client.post(f"/api/v1/tenprints/{tenprint_id}/decisions", json=order)


def written(client, batch):
    """The position and pixels of each record of the batch's one exported transaction."""
    [archive] = exported(client, batch, transactions=True)
    [tenprint] = read_tenprints(archive.read(records_in(archive)[0]["transaction_file"]))
    return {each.code: each.decode().pixels for each in tenprint.impressions}


def test_swapped_rolls_go_to_review_and_the_decision_reaches_the_transaction(app, batch, examiner):
    send(batch, {"swapped.an2": record(SWAPPED)})
    work()
    [line] = lines(examiner, batch)
    assert [(each["code"], each["positions"]) for each in line["reasons"]] == [("out_of_sequence", [2, 3])]
    assert line["moves"] == [{"impression": 0, "position": 2, "to": 3}, {"impression": 1, "position": 3, "to": 2}]
    assert states(batch) == [("review", ["out_of_sequence"])]
    assert slaps_of(batch)[0].revision == 1, "the slap was never stored without its check"

    queue = examiner.get("/api/v1/review/queue?tenprints=true").json
    assert [(each["kind"], each["id"]) for each in queue["items"]] == [("tenprint", line["id"])]
    assert examiner.post("/api/v1/review/claims", json={"tenprints": True}).json["tenprint"] == line["id"]
    rival = site.signed_in(app, batch.agency_id, "examiner", "bo")
    assert (
        rival.post("/api/v1/review/claims", json={"tenprints": True}).json.items()
        >= {"tenprint": None, "slap": None}.items()
    )
    assert decide(rival, line["id"]).json["error"]["code"] == "held"

    url = f"/api/v1/tenprints/{line['id']}"
    order = examiner.get(f"{url}/proposal").json
    half = order | {"moves": order["moves"][:1]}
    assert "Two rolled prints" in examiner.post(f"{url}/decisions", json=half).json["error"]["message"]
    first, repeated = (examiner.post(f"{url}/decisions", json=order).json for _ in range(2))
    assert first == repeated
    assert first["changes"] == ["The rolled print at 2 was moved to 3.", "The rolled print at 3 was moved to 2."]
    assert rival.post(f"{url}/decisions", json=order).status_code == 409

    work()
    [line] = lines(examiner, batch)
    assert (line["status"], line["reviewed"], set(verdicts(line).values())) == ("ok", True, {"confirmed"})
    assert states(batch) == [("ok", [])]
    records = written(examiner, batch)
    assert all(np.array_equal(records[code], impression(code)) for code in SOUND)
    assert_tidy()


def test_scoring_on_tenprints_follows_plain_thumbs_that_an_examiner_has_moved(batch, examiner):
    send(batch, {"thumbs.an2": record({1: (1, 0), 6: (6, 0), 11: (12, 0), 12: (11, 0)})})
    work()
    [line] = lines(examiner, batch)

    def confirmed():
        report = tenprints.score("Thumbs", [tenprint_scoring.read(line["id"])], {"own": load_detector()})
        return tenprints.headline(report["models"]["own"])

    assert confirmed() == 0
    decide(examiner, line["id"])
    work()
    assert confirmed() == 100


def test_a_contradiction_that_was_let_stand_is_not_raised_again(batch, examiner):
    send(batch, {"swapped.an2": record(SWAPPED)})
    work()
    [line] = lines(examiner, batch)
    assert decide(examiner, line["id"], moves=[]).json["changes"] == []
    control(batches.segment_again, batch)
    work()
    [line] = lines(examiner, batch)
    assert (line["status"], verdicts(line)[2], states(batch)) == ("ok", "contradicted", [("ok", [])])


def test_a_finger_rolled_twice_is_excluded_and_asked_for_again(batch, examiner):
    send(batch, {"twice.an2": record(SOUND | {4: (2, 1)})})
    work()
    [line] = lines(examiner, batch)
    assert decide(examiner, line["id"], absent=[5]).json["changes"] == [
        "The plain print at 5 was excluded.",
        "The rolled print at 4 was excluded.",
        "The rolled print at 5 was excluded.",
        "The right little was declared absent.",
        "The right ring is to be taken again.",
    ]
    work()
    [line] = lines(examiner, batch)
    assert (line["status"], [each["code"] for each in line["reasons"]]) == ("review", ["new_capture"])
    assert examiner.get("/api/v1/review/queue?tenprints=true").json["items"] == []
    assert "Waiting for a new capture" in examiner.get("/review").text
    [row] = slaps_of(batch)
    assert ([finger.position for finger in row.fingers], row.absent) == ([2, 3, 4], [5])
    assert sorted(written(examiner, batch)) == [2, 3, RIGHT_SLAP]
    [correction] = examiner.get(f"/api/v1/slaps/{row.id}/corrections").json["items"]
    assert correction["changes"] == ["The box of the right little was removed."]


def test_loose_images_are_checked_whenever_they_become_one_subjects(batch, admin):
    send(batch, {"first.png": loose(RIGHT_SLAP), "stranger.png": loose(RIGHT_SLAP, person=2)})
    work()
    assert states(batch) == [("ok", [])] * 2
    send(batch, {"m.csv": b"file,subject\nfirst.png,A\nstranger.png,A\nsecond.png,A\nthird.png,A\n"})
    work()
    assert states(batch) == [("review", ["no_match"])] * 2

    send(batch, {"second.png": loose(RIGHT_SLAP, take=1)})
    work()
    [line] = lines(admin, batch)
    assert decide(admin, line["id"]).status_code == 201
    work()
    assert states(batch) == [("ok", []), ("failed", ["excluded"]), ("ok", [])]
    assert lines(admin, batch)[0]["status"] == "review"

    send(batch, {"third.png": loose(RIGHT_SLAP, take=2)})
    work()
    [line] = lines(admin, batch)
    assert (line["status"], set(verdicts(line).values()), current(batch).pending) == ("ok", {"confirmed"}, 0)


@pytest.mark.parametrize("remedy", ["manifest", "deletion"])
def test_a_contradiction_goes_with_the_image_that_caused_it(batch, admin, remedy):
    files = {"own.png": loose(RIGHT_SLAP), "stranger.png": loose(RIGHT_SLAP, person=2)}
    send(batch, files | {"m.csv": b"file,subject\nown.png,A\nstranger.png,A\n"})
    work()
    assert states(batch) == [("review", ["no_match"])] * 2
    if remedy == "manifest":
        send(batch, {"m.csv": b"file,subject\nown.png,A\nstranger.png,B\n"})
    else:
        delete(admin, slap=slaps_of(batch)[1].id)
    work()
    assert {status for status, _ in states(batch)} == {line["status"] for line in lines(admin, batch)} == {"ok"}
    assert_tidy()
    assert not any(b"SLPT" in objects.get(entry.key) for entry in objects.listing()), "no template is stored"


def test_the_ridges_settle_a_doubt_about_the_hand_until_their_witness_goes(batch, admin):
    files = {"sure.png": loose(RIGHT_SLAP), "unsure.png": loose(RIGHT_SLAP, take=1)}
    send(batch, files | {"m.csv": b"file,subject\nsure.png,A\nunsure.png,A\n"})
    work()
    sure, unsure = slaps_of(batch)
    right = slaps.result_of(unsure)
    labels = dict(zip((2, 3, 4, 5), (10, 9, 8, 7), strict=True))
    fingers = tuple(replace(finger, position=labels[finger.position]) for finger in reversed(right.fingers))
    doubt = (Reason("hand_unsure", "It may be the other hand."),)
    give([unsure], [replace(right, status=Status.REVIEW, reasons=doubt, hand="left", fingers=fingers)])
    crops = slaps.crops(slaps_of(batch)[1])
    work()
    settled = slaps_of(batch)[1]
    assert slaps.result_of(settled) == replace(right, settled_by_ridges=True)
    assert slaps.crops(settled) == {own: crops[wrong] for own, wrong in labels.items()}

    delete(admin, slap=sure.id)
    work()
    [alone] = slaps_of(batch)
    assert (alone.status, alone.hand, slaps.crops(alone)) == ("review", "left", crops)


def test_a_tenprint_is_checked_although_its_slaps_are_in_several_jobs_or_change_meanwhile(batch, admin, monkeypatch):
    monkeypatch.setitem(backlog.CHUNK, "segment", 1)
    send(batch, {"m.csv": b"file,subject\n0.png,A\n1.png,A\nlate.png,A\n"})
    work()
    send(batch, {"0.png": loose(RIGHT_SLAP), "1.png": loose(RIGHT_SLAP, take=1)})
    run, runs = checks.run, []

    def overtaken(*arguments):
        runs.append(checked := run(*arguments))
        if len(runs) == 1:
            send(batch, {"late.png": loose(RIGHT_SLAP, person=2)})
            work("segment")
        return checked

    monkeypatch.setattr(checks, "run", overtaken)
    work()
    [line] = lines(admin, batch)
    assert [(each["code"], each["impressions"]) for each in line["reasons"]] == [("no_match", [2])]
    assert_tidy()


def test_a_check_that_was_cancelled_is_taken_up_when_the_batch_is_retried(batch, admin):
    send(batch, {"swapped.an2": record(SWAPPED)})
    work()
    control(batches.check_sequences, batch)
    work("ingest")
    control(batches.cancel, batch)
    work()
    assert current(batch).pending == 0
    control(batches.retry, batch)
    work("ingest")
    assert current(batch).pending == 1
    work()
    assert [line["status"] for line in lines(admin, batch)] == ["review"]


def test_matching_prints_are_placed_so_that_the_same_skin_lies_at_one_place():
    pixels = impression(2)
    height, width = pixels.shape
    moving = cv2.getRotationMatrix2D((width / 2, height / 2), 20, 1) + np.array([[0, 0, 40], [0, 0, -30]])
    shown = {
        Print(1, 2): pixels,
        Print(2, 3): cv2.warpAffine(pixels, moving, (width, height), borderValue=255),
        Print(3, 2): impression(4),
    }
    templates = {key: bundled_extractor().template(image, 500) for key, image in shown.items()}
    picture = alignment.Picture(width, height, 500)
    placed = alignment.placements(templates, dict.fromkeys(shown, picture), SequenceCheck({}, moves=(Move(2, 3, 2),)))
    assert list(placed) == ["2:3"]
    for point in ([width / 2, height / 2, 1], [width / 2 + 100, height / 2, 1]):
        assert np.array(placed["2:3"]) @ [*(moving @ point), 1] == pytest.approx(picture.centred() @ point, abs=8)


def test_a_record_without_an_image_is_no_print(batch, admin):
    empty = tagged(14, f13=7, f18="7\x1fXX")
    send(batch, {"amputee.an2": transaction(type_14(RIGHT_SLAP, impression(RIGHT_SLAP)), empty)})
    work()
    [line] = lines(admin, batch)
    assert list(verdicts(line)) == [2, 3, 4, 5]
    assert admin.get(f"/api/v1/tenprints/{line['id']}").json["fingers"][6]["prints"] == []


def test_an_image_that_leaves_during_the_first_check_accuses_nobody(batch, monkeypatch):
    files = {"own.png": loose(RIGHT_SLAP), "stranger.png": loose(RIGHT_SLAP, person=2)}
    send(batch, files | {"m.csv": b"file,subject\nown.png,A\nstranger.png,A\n"})
    run = checks.run

    def overtaken(*arguments):
        send(batch, {"m.csv": b"file,subject\nown.png,A\nstranger.png,B\n"})
        work("ingest")
        return run(*arguments)

    work("ingest")
    monkeypatch.setattr(checks, "run", overtaken)
    work()
    assert states(batch) == [("ok", [])] * 2
