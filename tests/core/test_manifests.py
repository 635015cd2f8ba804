from hypothesis import HealthCheck, given
from hypothesis import settings as examples
from hypothesis import strategies as st

from slapline.fingers import Hand
from slapline.formats.manifest import Manifest, Row
from slapline.results import InputError, Reason
from slapline.services import manifests
from slapline.store.database import open_session
from tests.core.filling import assert_tidy, blank_png, files_of, new_batch, send, slaps_of, work

MANIFEST = {"list.csv": b"file;subject;hand;absent\r\na.png;S1;left;7\r\nb;S2;;\r\n"}
IMAGES = {"day/a.png": blank_png(), "day/B.png": blank_png(1), "day/c.png": blank_png(2)}
DESCRIBED = [("S1", Hand.LEFT, [7]), ("S2", Hand.RIGHT, []), (None, Hand.RIGHT, [])]


def described(batch):
    return [(row.subject, row.declared_hand, row.absent) for row in slaps_of(batch)]


def test_a_manifest_describes_the_files_that_follow_it(settings):
    batch = new_batch(hand=Hand.RIGHT)
    send(batch, MANIFEST)
    work("ingest")
    send(batch, IMAGES)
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


def test_a_bad_manifest_fails_and_so_does_a_file_that_two_rows_contest(batch):
    send(batch, {"bad.csv": b"file,hand\na.png,up\n", "two.csv": b"file,subject\nx/a.png,1\ny/a.png,2\n"})
    work("ingest")
    send(batch, {"a.png": blank_png()})
    assert [file.reason_code for file in files_of(batch)] == ["bad_manifest", None, "bad_manifest"]
    assert_tidy()


def test_one_rows_subject_does_not_go_to_namesakes_in_two_folders(batch):
    send(batch, MANIFEST)
    work("ingest")
    send(batch, {"day1/a.png": blank_png()})
    send(batch, {"day2/a.png": blank_png(1)})
    assert [(row.subject, row.file.reason_code) for row in slaps_of(batch)] == [("S1", None), (None, "bad_manifest")]


def test_stored_rows_answer_as_the_whole_manifest_does(batch):
    paths = st.lists(st.sampled_from(["a", "A", "b", "a.png"]), min_size=1, max_size=3).map("/".join)

    def answer(manifest, source):
        try:
            return manifest.find(source)
        except InputError:
            return "contested"

    @examples(suppress_health_check=list(HealthCheck))
    @given(st.lists(paths, min_size=1, max_size=6, unique=True), paths)
    def check(names, source):
        rows = [Row(name, subject=name) for name in names]
        with open_session() as session:
            manifests.store(session, batch.id, rows)
            found = manifests.match(session, batch.id, [source])[source]
        assert ("contested" if isinstance(found, Reason) else found) == answer(Manifest(rows), source)

    check()
