from datetime import UTC, datetime, timedelta
from itertools import permutations

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, given
from hypothesis import settings as examples
from hypothesis import strategies as st

from slapline.fingers import Hand
from slapline.formats.manifest import Row, write_manifest
from slapline.formats.paths import folder_of
from slapline.inputs.assignment import Assignment
from slapline.services.ingest import batches, manifest_reading, manifest_reports
from slapline.services.ingest.namesakes import SentRow, pair
from slapline.services.removal import manifest_traces
from slapline.store.database import transaction
from tests.batches.filling import assert_tidy, blank_png, control, files_of, new_batch, send, slaps_of, work, zipped
from tests.formats.samples import transaction as card_of
from tests.formats.samples import type_14, workbook

MANIFEST = {"list.csv": b"file;subject;hand;absent\r\na.png;S1;left;7\r\nb;S2;;\r\n"}
IMAGES = {"day/a.png": blank_png(), "day/B.png": blank_png(1), "day/c.png": blank_png(2)}
DESCRIBED = [("S1", Hand.LEFT, [7]), ("S2", Hand.RIGHT, []), (None, Hand.RIGHT, [])]


def listing(*rows):
    return "\n".join(["file,subject", *rows]).encode()


def deliver(batch, *deliveries):
    for files in deliveries:
        send(batch, files)
        work("ingest")


def described(batch):
    return [(row.subject, row.declared_hand, row.absent) for row in slaps_of(batch)]


def subjects(batch):
    """Each slap's subject, or "?" where a doubt has failed it."""
    return [
        "?" if row.job_id is None and row.file.row_doubt and row.file.reason_code == "bad_manifest" else row.subject
        for row in slaps_of(batch)
    ]


def reports(batch):
    with transaction() as session:
        return manifest_reports.page(session, batch.id), manifest_reports.summary(session, batch.id)


def test_a_manifest_describes_the_files_that_follow_it(settings):
    batch = new_batch(hand=Hand.RIGHT)
    deliver(batch, MANIFEST, IMAGES)
    assert described(batch) == DESCRIBED
    assert_tidy()


def test_a_late_manifest_has_only_the_slaps_that_it_declares_otherwise_segmented_again(settings):
    batch = new_batch(hand=Hand.RIGHT)
    send(batch, IMAGES)
    work()
    send(batch, MANIFEST)
    work()
    assert described(batch) == DESCRIBED
    assert [row.revision for row in slaps_of(batch)] == [2, 1, 1]


def test_a_bad_manifest_fails_whole_and_so_does_a_file_that_two_rows_contest(batch, monkeypatch):
    monkeypatch.setattr(manifest_reading, "ROWS_AT_ONCE", 1)
    bad = b"file,subject,hand\nb.png,S9,\na.png,,up\n"
    deliver(batch, {"bad.csv": bad, "two.csv": listing("x/a.png,1", "y/a.png,2")})
    deliver(batch, {"a.png": blank_png(), "b.png": blank_png(1)})
    assert [file.reason_code for file in files_of(batch)] == ["bad_manifest", None, "bad_manifest", None]
    control(batches.retry, batch)
    work("ingest")
    assert subjects(batch) == [None, "?", None]
    deliver(batch, {"better.csv": listing("a.png,3"), "bad.csv": listing("b.png,4")})
    assert subjects(batch) == ["3", "4"]
    assert_tidy()


def test_the_nearest_manifest_wins_in_any_order(settings):
    files = {
        "a/manifest.csv": listing("1.png,S1", "elsewhere.png,S1"),
        "a/1.png": blank_png(),
        "a/station/manifest.csv": listing("1.png,S2"),
        "a/station/1.png": blank_png(1),
    }
    for order in list(permutations(files))[::5]:
        batch = new_batch()
        deliver(batch, {"elsewhere.png": blank_png(2)}, {"all.zip": zipped({name: files[name] for name in order})})
        found = {row.source.removeprefix("all.zip/"): row.subject for row in slaps_of(batch)}
        assert found == {"elsewhere.png": None, "a/1.png": "S1", "a/station/1.png": "S2"}


def test_a_later_namesake_is_in_doubt_and_leaves_the_finished_slap_alone(batch):
    deliver(batch, MANIFEST, {"day1.zip": zipped({"a.png": blank_png()})})
    work()
    deliver(batch, {"day2.zip": zipped({"a.png": blank_png(1)})}, MANIFEST)
    assert subjects(batch) == ["S1", "?"]
    assert [row.revision for row in slaps_of(batch)] == [1, 1]
    with transaction() as session:
        might_be = manifest_traces.files_that_might_be(session, batch.agency_id, "S1")
    assert [file.name for file in might_be] == ["day2.zip/a.png"]
    deliver(batch, {"better.csv": listing("day2.zip/a.png,S2")})
    assert subjects(batch) == ["S1", "S2"]
    assert_tidy()


def test_a_late_row_that_fits_two_folders_changes_neither(batch, monkeypatch):
    monkeypatch.setattr(manifest_reading, "FILES_AT_ONCE", 1)
    deliver(batch, {"day1/a.png": blank_png(), "day2/a.png": blank_png(1)}, MANIFEST)
    assert subjects(batch) == [None, None]
    assert reports(batch)[1].files_in_doubt == 2


def test_a_file_that_a_row_names_in_full_takes_it_when_the_manifest_is_sent_again(batch):
    deliver(batch, MANIFEST, {"old/a.png": blank_png()}, {"a.png": blank_png(1)})
    assert subjects(batch) == ["S1", "?"]
    deliver(batch, MANIFEST)
    assert subjects(batch) == [None, "S1"]


@pytest.mark.parametrize("is_worker_quick", [True, False])
def test_two_peoples_files_of_one_name_keep_their_own_manifests(batch, is_worker_quick):
    for number in (1, 2):
        send(batch, {"manifest.csv": listing(f"right.png,S{number}"), "right.png": blank_png(number)})
        if is_worker_quick:
            work()
    work("ingest")
    assert subjects(batch) == ["S1", "S2"]
    deliver(batch, {"right.png": blank_png(3)}, {"manifest.csv": listing("right.png,S2")})
    assert subjects(batch) == ["S1", "S2", "?"]
    assert_tidy()


@pytest.mark.parametrize("is_worker_quick", [True, False])
def test_the_order_of_the_requests_tells_namesakes_apart(settings, is_worker_quick):
    for requests, expected in {
        "S1 image S2 image S3 image": ["S1", "S2", "S3"],
        "S0 image S1 S2+image": ["S1", "S2"],
        "image S0 S1 image S2": ["S1", "S2"],
        "image S1 S2 image": [None, None],  # S2 is a correction, or else the second person's row.
    }.items():
        batch = new_batch()
        for number, request in enumerate(requests.split()):
            files = {"right.png": blank_png(number)} if "image" in request else {}
            if subject := request.removesuffix("image").rstrip("+"):
                files["manifest.csv"] = listing(f"right.png,{subject}")
            send(batch, files)
            if is_worker_quick:
                work("ingest")
        work("ingest")
        found = [(slap.subject, slap.file.row_doubt is None) for slap in slaps_of(batch)]
        assert found == [(subject, subject is not None) for subject in expected], requests


@given(st.lists(st.sampled_from(["before", "with", "after"]), min_size=2, max_size=6))
def test_namesakes_get_their_own_rows_from_a_client_that_keeps_its_order_and_never_anothers(orders):
    start = datetime(2026, 1, 1, tzinfo=UTC)
    arrivals = [start + timedelta(minutes=number) for number in range(len(orders))]
    delays = {"before": timedelta(seconds=-1), "with": timedelta(0), "after": timedelta(seconds=1)}
    rows = [SentRow(number, f"S{number}", arrivals[number] + delays[order]) for number, order in enumerate(orders)]
    paired = pair(arrivals, rows).rows
    assert paired == rows or len(set(orders)) > 1
    # That start is also the start of a client who sends rows after their files, and has corrected the first.
    if orders[:2] != ["after", "before"]:
        assert all(row in (own, None) for row, own in zip(paired, rows, strict=True))


@pytest.mark.parametrize("is_worker_quick", [True, False])
def test_a_manifest_that_is_sent_again_overrules_the_one_between(batch, is_worker_quick):
    send(batch, {"a.png": blank_png()})
    for subject in ("S1", "S2", "S1", "S1"):
        send(batch, {"m.csv": listing(f"a.png,{subject}")})
        if is_worker_quick:
            work("ingest")
    work("ingest")
    assert subjects(batch) == ["S1"]
    assert [report.changed_subjects for report in reports(batch)[0]] == [1]
    assert_tidy()


def test_what_a_manifest_left_undone_is_reported(batch):
    sheet = workbook([["File", "Subject", "Remark"], ["a.png", 7, "x"], ["lost.png", "S2", ""]])
    deliver(batch, {"day.zip": zipped({"people.xlsx": sheet, "a.png": blank_png(), "b.png": blank_png(1)})})
    [report], summary = reports(batch)
    assert subjects(batch) == ["7", None]
    assert report.notes() == [
        "Rows that match no file: 1 of 2; line 3: lost.png.",
        "These columns were not used: Remark.",
    ]
    assert (summary.unmatched_rows, summary.unused_columns, summary.files_without_row) == (1, 1, 1)


def test_a_late_doubt_does_not_hide_why_a_file_could_not_be_read(batch):
    deliver(batch, {"a.png": b"", "two.csv": listing("x/a.png,1", "y/a.png,2")})
    assert [row.file.reason_code for row in slaps_of(batch)] == ["empty"]


def test_a_later_manifest_takes_back_an_absent_finger_but_not_the_records_own(batch):
    card = card_of(type_14(13, np.full((64, 64), 255, np.uint8), f18="5\x1fUP"))
    deliver(batch, {"card.eft": card, "wrong.csv": b"file,absent\ncard.eft,2\n"})
    assert described(batch) == [(None, Hand.RIGHT, [2, 5])]
    deliver(batch, {"right.csv": b"file,absent\ncard.eft,3\n"})
    assert described(batch) == [(None, Hand.RIGHT, [3, 5])]


def test_the_platform_gives_the_subjects_that_the_command_gives(settings, monkeypatch):
    monkeypatch.setattr(manifest_reading, "FILES_AT_ONCE", 2)
    folders = st.lists(st.sampled_from(["x/", "y/"]), max_size=2).map("".join)
    names = st.tuples(folders, st.sampled_from(["a.png", "A.png", "a.wsq"])).map("".join)
    paths = st.lists(st.tuples(folders, st.sampled_from(["a.png", "a"])).map("".join), min_size=1, max_size=3)

    @examples(max_examples=12, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
    @given(st.sets(names, min_size=1, max_size=5), st.dictionaries(folders, paths, min_size=1, max_size=2))
    def check(sources, rows):
        lists = {
            f"{folder}m.csv": write_manifest(Row(path, f"{folder}{path}") for path in own)
            for folder, own in rows.items()
        }
        assignment = Assignment(sorted(sources))
        for name, data in lists.items():
            assignment.add(name, folder_of(name), data)
        verdicts = assignment.settle()
        deliver(batch := new_batch(), dict.fromkeys(sorted(sources), blank_png()) | lists)
        assert subjects(batch) == [getattr(verdicts.get(name), "subject", None) for name in sorted(sources)]

    check()
