"""What we ask of Postgres when we connect, and of Redis after a failover."""

import socket
from urllib.parse import urlsplit

import redis
from sqlalchemy import text

from slapline.local import process
from slapline.local.servers import redis_server
from slapline.store import broker, revisions, schema
from slapline.store.database import transaction
from tests.instances import configured
from tests.web.relay import relay_to_port


def test_no_startup_option_is_sent_and_no_setting_outlives_its_transaction(settings):
    """PgBouncer refuses the former, and would hand the latter to other clients."""
    ours = "SELECT name, setting FROM pg_settings WHERE source IN ('client', 'session')"
    with transaction() as session:
        assert dict(session.execute(text(ours)).all()) == {
            "enable_mergejoin": "off",
            "idle_in_transaction_session_timeout": "30000",
            "jit": "off",
            "TimeZone": "UTC",
        }
        session.execute(text("COMMIT"))
        assert session.execute(text(ours)).all() == []


def test_the_urls_own_options_hold(servers):
    with servers.clean_store("template0") as plain:
        with transaction() as session:
            session.execute(text("CREATE SCHEMA prints"))
        with configured(database_url=f"{plain.database_url.get_secret_value()}?options=-csearch_path%3Dprints"):
            schema.migrate()
            revisions.require_current()
        with transaction() as session:
            schemas = "SELECT DISTINCT schemaname FROM pg_stat_user_tables"
            assert session.scalars(text(schemas)).all() == ["prints"]


def test_messages_reach_the_new_primary_after_a_failover(settings, tmp_path):
    url = settings.redis_url.get_secret_value()
    old = redis_server(tmp_path, urlsplit(url).password)
    process.start([old.process])
    try:
        with (
            socket.create_server(("127.0.0.1", 0)) as silent,
            relay_to_port(urlsplit(old.url).port) as name,
            configured(redis_url=url.replace(f":{urlsplit(url).port}/", f":{name.server_address[1]}/")),
        ):
            broker.wake("segment")
            redis.Redis.from_url(old.url).replicaof(*silent.getsockname())
            name.port = urlsplit(url).port
            broker.wake("segment")
            broker.wake("segment")
    finally:
        process.stop([old.process])
    assert redis.Redis.from_url(url).llen("segment") == 1
