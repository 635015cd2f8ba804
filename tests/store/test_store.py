import json
import logging
import ssl

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import func, select, text, update

from slapline import logs
from slapline.local.servers import free_port
from slapline.store import broker, collection, objects, schema, staging
from slapline.store.database import transaction
from slapline.store.tables.base import Base
from slapline.store.tables.jobs import LooseObject
from tests.conftest import configured

_ROUTINES = text("""
    SELECT pg_get_triggerdef(oid) || pg_get_functiondef(tgfoid) FROM pg_trigger WHERE NOT tgisinternal
    UNION ALL SELECT indexdef FROM pg_indexes WHERE schemaname = 'public' AND tablename <> 'alembic_version'
""")


def routines():
    with transaction() as session:
        return sorted(" ".join(definition.split()) for definition in session.scalars(_ROUTINES))


def run_declared(session, stage):
    for table in Base.metadata.sorted_tables:
        for statement in table.info.get(stage, ()):
            session.execute(text(statement))


def test_migrations_give_the_schema_that_the_tables_declare(servers):
    with servers.clean_store("template0"):
        schema.migrate()
        schema.migrate()
        migrated = routines()
        with transaction() as session:
            assert compare_metadata(MigrationContext.configure(session.connection()), Base.metadata) == []
    # Alembic compares neither triggers nor the conditions of indexes.
    with servers.clean_store("template0"):
        with transaction() as session:
            session.execute(text("CREATE EXTENSION pg_trgm"))
            Base.metadata.create_all(session.connection())
            run_declared(session, "ddl")
        assert set(routines()) <= set(migrated)


def test_every_foreign_key_has_an_index(settings):
    """Without one, each deleted row costs a scan of the table that refers to it."""
    bare = text("""
        SELECT conname FROM pg_constraint WHERE contype = 'f'
        AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = conrelid AND indkey[0] = conkey[1])
    """)
    with transaction() as session:
        assert session.scalars(bare).all() == []


def stored():
    return [entry.key for entry in objects.listing()]


def let_time_pass():
    with transaction() as session:
        session.execute(update(LooseObject).values(due_at=func.now()))
    collection.collect()


def test_objects_are_read_by_range(settings):
    objects.put("a", b"0123456789")
    assert (objects.get("a", 2, 3), objects.get("a", 2, 0), objects.get("a", 7)) == (b"234", b"", b"789")
    with pytest.raises(objects.MissingObject):
        objects.get("b")


def test_a_kept_object_stays_until_it_is_discarded(settings):
    with staging.staging() as staged:
        staged.put({"a": b"1"})
        with transaction() as session:
            staged.keep(session)
    let_time_pass()
    assert stored() == ["a"]
    with transaction() as session:
        staging.discard(session, ["a"])
    collection.collect()
    assert stored() == []


def test_an_object_whose_transaction_fails_is_deleted_at_once(settings):
    with pytest.raises(ZeroDivisionError), staging.staging() as staged:
        staged.put({"a": b"1"})
        with transaction() as session:
            staged.keep(session)
            raise ZeroDivisionError
    collection.collect()
    assert stored() == []


def test_a_frozen_writer_can_neither_keep_a_deleted_object_nor_leave_one_behind(settings):
    frozen = staging.Staging(None)
    frozen.put({"a": b"1"})
    collection.collect()
    assert stored() == ["a"]
    let_time_pass()
    assert stored() == []

    objects.put("a", b"1")
    with pytest.raises(objects.StoreDown), transaction() as session:
        frozen.keep(session)
    let_time_pass()
    assert stored() == []
    with transaction() as session:
        assert session.scalars(select(LooseObject)).all() == []


def test_services_that_are_down_raise_or_are_passed_over_without_their_passwords(caplog):
    port = free_port()
    urls = {"s3_url": f"http://key:hush@127.0.0.1:{port}/bucket", "redis_url": f"redis://:hush@127.0.0.1:{port}"}
    with configured(database_url="postgresql://", **urls):
        with pytest.raises(objects.StoreDown):
            objects.get("a")
        broker.wake("segment")
    assert "Redis takes no messages" in caplog.text
    assert "hush" not in caplog.text


@pytest.mark.parametrize("query", ["", "?ssl_ca_certs=ca.pem"])
def test_celery_checks_the_certificate_of_redis(query):
    with configured(database_url="postgresql://", s3_url="http://unused", redis_url=f"rediss://127.0.0.1:1/0{query}"):
        options = broker.new_celery_app().connection().ssl
    assert options["ssl_cert_reqs"] == ssl.CERT_REQUIRED
    assert options.get("ssl_ca_certs") == ("ca.pem" if query else None)


def test_a_log_line_is_json_with_ids_and_without_logins():
    record = logging.makeLogRecord({"msg": "lost redis://:hush@host/0\nagain", "slaps": 3})
    with logs.about(job=7, batch=2):
        line = logs.JsonFormatter().format(record)
    assert "\n" not in line
    assert json.loads(line).items() >= {"message": "lost redis://***@host/0\nagain", "job": 7, "slaps": 3}.items()
