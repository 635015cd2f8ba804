"""Subjects and tenprints: how impressions are grouped, found and shown."""

from unittest.mock import patch

from hypothesis import given, settings
from hypothesis import strategies as st
from sqlalchemy import delete, select

from slapline.formats import limits
from slapline.services.ingest import batches
from slapline.services.results import tenprints
from slapline.services.subjects import grouping, rereading
from slapline.store.database import transaction
from slapline.store.tables.tenprints import StoredImpression, Subject
from tests.batches.filling import blanks, new_batch, send, slaps_of, work
from tests.formats.samples import transaction as an2
from tests.formats.samples import type_2, type_14
from tests.results.planting import SURE, give, pixels, png


def record(name, subject="S-1"):
    return an2(type_2(f14=subject), type_14(2, pixels(name + "rolled"), f3=1), type_14(13, pixels(name)))


def groups(batch):
    with transaction() as session:
        records = map(
            tenprints.record_of, tenprints.load(session, {row.impression.tenprint_id for row in slaps_of(batch)})
        )
    return sorted(((each["subject"], sorted(each["sources"])) for each in records), key=str)


def names(client, search=""):
    return [each["name"] for each in client.get("/api/v1/subjects", query_string={"search": search}).json["items"]]


def test_subject_shows_all_ten_fingers_of_each_tenprint_across_batches(batch, admin):
    assert admin.patch(f"/api/v1/agencies/{batch.agency_id}", json={"subject_field": "2.14"}).status_code == 200
    send(batch, {"a.an2": record("a", "Ana  Lima_7"), "b.an2": record("b", "Other")})
    send(second := new_batch(), {"r.png": png("r"), "l.png": png("l")})
    send(second, {"m.csv": b"file,subject,absent\nr.png,Ana Lima_7,\nl.png,Ana Lima_7,10\n"})
    send(new_batch("Elsewhere"), {"r.png": png("r"), "m.csv": b"file,subject\nr.png,Ana Lima_8\n"})
    work("ingest")
    give(slaps_of(batch), [SURE, SURE])
    give(slaps_of(second)[:1], [SURE])

    assert (names(admin, "A  lIM"), names(admin, "_"), names(admin, "%")) == (["Ana Lima_7"], ["Ana Lima_7"], [])
    assert [row.source for row in slaps_of(batch, search="lima")] == ["a.an2"]
    assert [row.source for row in slaps_of(batch, subject=" Ana   Lima_7")] == ["a.an2"]
    [found] = admin.get("/api/v1/subjects?search=ana").json["items"]
    with patch("slapline.services.subjects.subjects._NEAR", 0):
        assert admin.get("/api/v1/subjects?search=ana").json["items"] == [found]
    loose, transacted = admin.get(f"/api/v1/subjects/{found['id']}").json["tenprints"]
    assert (loose["batch_id"], loose["sources"], transacted["sources"]) == (second.id, ["r.png", "l.png"], ["a.an2"])
    assert [len(finger["prints"]) for finger in transacted["fingers"]] == [0, 2, 1, 1, 1, 0, 0, 0, 0, 0]
    assert [each["rolled"] for each in transacted["fingers"][1]["prints"]] == [False, True]
    assert [finger["position"] for finger in loose["fingers"] if finger["absent"]] == [10]

    page = admin.get("/deletions/new", query_string={"subject": "Ana   Lima_7"}).text
    assert "a.an2" in page and "r.png, l.png" in page and "b.an2" not in page


def test_manifest_outranks_the_record_and_stored_transactions_are_read_again(batch, admin, monkeypatch):
    monkeypatch.setattr(rereading, "PAGE", 2)
    send(batch, {f"{name}.an2": record(name, name.upper()) for name in "abc"})
    send(batch, {"m.csv": b"file,subject\nb.an2,From the manifest\n"})
    work("ingest")
    with transaction() as session:  # As an earlier release stored them.
        session.execute(delete(StoredImpression).where(StoredImpression.slap_id.is_(None)))

    url = f"/api/v1/agencies/{batch.agency_id}"
    assert admin.patch(url, json={"subject_field": "2.001"}).status_code == 422
    admin.patch(url, json={"subject_field": "14"})
    work("chores")
    send(batch, {"later.csv": b"file,hand\na.an2,right\n"})
    work("ingest")
    assert groups(batch) == [("A", ["a.an2"]), ("C", ["c.an2"]), ("From the manifest", ["b.an2"])]
    with transaction() as session:
        assert [len(each.singles) for each in tenprints.of_batch(session, batch.id, None, 9)] == [1, 1, 1]


def test_any_renaming_leaves_one_tenprint_a_subject_and_no_unused_name(batch):
    send(batch, blanks(4) | {f"{name}.an2": record(name) for name in "ab"})
    sources = {row.file_id: row.source for row in slaps_of(batch)}
    current = dict.fromkeys(sources)

    @settings(max_examples=25, deadline=None)
    @given(st.dictionaries(st.sampled_from(list(sources)), st.sampled_from(["A", "B", "C", None])))
    def rename(changes):
        with transaction() as session:
            grouping.set_subjects(session, batches.lock(session, batch.id), changes)
            stored = set(session.scalars(select(Subject.name)))
        current.update(changes)
        assert stored == set(current.values()) - {None}
        expected = {}
        for file_id, subject in current.items():
            is_joined = subject and sources[file_id].endswith(".png")
            expected.setdefault((subject, is_joined or file_id), []).append(sources[file_id])
        assert groups(batch) == sorted(((key[0], sorted(each)) for key, each in expected.items()), key=str)

    rename()


def test_loose_images_past_the_limit_start_another_tenprint(batch, monkeypatch):
    monkeypatch.setattr(limits, "LOOSE_IMAGES", 2)
    send(batch, {"m.csv": b"file,subject\n0.png,A\n1.png,A\n2.png,A\n"})
    work("ingest")
    send(batch, blanks(1))
    send(batch, blanks(2, start=1))
    assert groups(batch) == [("A", ["0.png", "1.png"]), ("A", ["2.png"])]
