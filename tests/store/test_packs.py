import pytest
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import select, text
from sqlalchemy.exc import DBAPIError

from slapline.store import collection, objects, packs, staging
from slapline.store.database import transaction
from slapline.store.tables.jobs import LooseObject

PRINTS = {"v1/a": b"first print", "v1/b": b"second print", "v1/c": b"third print", "v1/d": b"last print"}


@pytest.fixture
def members(settings):
    with staging.staging() as staged, transaction() as session:
        stored_as = staged.put_packed(PRINTS)
        staged.keep(session)
    return {stored_as[key]: content for key, content in PRINTS.items()}


def discard(*keys):
    with transaction() as session:
        staging.discard(session, keys)


def bucket():
    return {entry.key: objects.get(entry.key) for entry in objects.listing()}


@given(st.lists(st.binary(), min_size=2, max_size=packs.MAX_MEMBERS))
def test_a_pack_gives_back_its_members(contents):
    pack, members = packs.build("v1/a-1", contents)
    assert [pack[member.start : member.end] for member in members] == contents
    assert packs.members(members[0].pack, pack[: packs.INDEX_BYTES]) == members
    assert [packs.member_of(member.key) for member in members] == members
    assert packs.member_count(members[0].pack) == len(contents)


def test_members_share_an_object_and_are_read_alone_together_and_by_range(members):
    first, second, _, last = members
    assert len(bucket()) == 1
    assert {key: objects.get(key) for key in members} == objects.get_many(members) == members
    assert objects.get_many([first, last]) == {first: b"first print", last: b"last print"}
    assert (objects.get(second, 7), objects.get(second, 0, 6), objects.get(second, 7, 99)) == (
        b"print",
        b"second",
        b"print",
    )


def test_a_discarded_member_leaves_the_bucket_and_the_others_keep_their_keys(members):
    for key in list(members):
        discard(key)
        del members[key]
        assert collection.collect() == 1
        assert bucket() == objects.get_many(members) == members
        with pytest.raises(objects.MissingObject):
            objects.get(key)


def test_a_split_that_broke_off_is_made_good(members, monkeypatch):
    first, second, *_ = members

    def fail(keys):
        raise objects.StoreDown

    discard(first)
    with monkeypatch.context() as patch, pytest.raises(objects.StoreDown):
        patch.setattr(objects, "delete", fail)
        collection.collect()
    discard(second)
    assert collection.collect() == 2
    assert set(bucket().values()) == {b"third print", b"last print"}


def test_a_collector_that_was_frozen_brings_no_deleted_member_back(members, monkeypatch):
    first, *others = members
    copy_out = collection._copy_out

    def overtaken(locked, *arguments):
        own = locked.scalar(text("SELECT pg_backend_pid()"))
        with transaction() as session:
            session.execute(text(f"SELECT pg_terminate_backend({own}, 60000)"))
        discard(*others)
        assert (collection.collect(), bucket()) == (4, {})
        copy_out(locked, *arguments)

    discard(first)
    with monkeypatch.context() as patch, pytest.raises(DBAPIError):
        patch.setattr(collection, "_copy_out", overtaken)
        collection.collect()
    collection.collect()
    with transaction() as session:
        assert (bucket(), session.scalars(select(LooseObject)).all()) == ({}, [])


def test_a_pack_as_released_is_read_and_split(settings):
    """Backups hold no pack, so the stored releases cannot guard this format."""
    pack = "v1/agencies/1/batches/1/originals/ab12.pack2"
    first, second = f"{pack}-7-3", f"{pack}-10-4"
    objects.put(pack, b"[3, 4]\nonefour")
    assert objects.get_many([first, second]) == {first: b"one", second: b"four"}
    discard(first)
    collection.collect()
    assert bucket() == {second: b"four"}
