"""What an operator sees after a mistake in the settings."""

from contextlib import suppress
from urllib.parse import urlsplit

import pytest
from pydantic import ValidationError
from redis.connection import parse_url
from sqlalchemy import make_url, text

from slapline.settings import Settings
from slapline.store.database import transaction
from tests.instances import configured, slapline

URLS = {
    "database_url": "postgresql://me:hush@127.0.0.1:1/name",
    "redis_url": "redis://:hush@127.0.0.1:1/0",
    "s3_url": "http://me:hush@127.0.0.1:1/bucket",
}
SLIPS = [("://", ":/"), ("@", ""), ("@127.0.0.1:1", ""), (":1/", ":x/")]
PASSWORD_IN = {
    "database_url": lambda url: make_url(url).password,
    "redis_url": lambda url: parse_url(url).get("password"),
    "s3_url": lambda url: urlsplit(url).password,
}


@pytest.mark.parametrize("name", URLS)
def test_a_mistyped_url_is_refused_without_its_password(name):
    url = URLS[name]
    for wrong in [*(url.replace(*slip) for slip in SLIPS), f'"{url}"', url.partition("://")[2]]:
        with pytest.raises(ValidationError) as refusal:
            Settings(**URLS | {name: wrong})
        assert "hush" not in str(refusal.value)
    with configured(**URLS | {name: wrong}):
        refused = slapline("migrate")
    assert refused.exit_code == 2 and refused.stderr.startswith(f"SLAPLINE_{name.upper()}: Write it as")


@pytest.mark.parametrize("name", URLS)
def test_a_password_that_is_not_percent_encoded_is_refused_only_if_its_client_would_misread_it(name):
    for password in (f"{start}{mark}hush" for start in ("hush", "12") for mark in "@/?#[]:"):
        url, works = URLS[name].replace("hush", password), False
        with suppress(ValueError):
            works = PASSWORD_IN[name](url) == password
        if works:
            assert getattr(Settings(**URLS | {name: url}), name).get_secret_value() == url
        else:
            with pytest.raises(ValidationError) as refusal:
                Settings(**URLS | {name: url})
            assert "hush" not in str(refusal.value)


@pytest.mark.parametrize(
    ("name", "url"),
    [
        ("database_url", "postgresql://me@there:hush@db/name?sslrootcert=/home/me@there/ca.pem"),
        ("redis_url", "rediss://:hush@redis/0?ssl_ca_certs=/home/me@there/ca.pem"),
        ("database_url", "postgres://me%40there:a%2Fb+c=!@db_1.example.org/name?sslmode=verify-full&sslrootcert=/a b"),
        ("database_url", "postgresql+psycopg2://me@/name?host=/run/postgresql"),
        ("redis_url", "rediss://me:hush@[::1]:6380/2?ssl_ca_certs=/ca.pem"),
        ("redis_url", "redis://redis"),
        ("s3_url", "https://me:a%2Fb+c@s3.example.org/my.bucket-1/"),
        ("s3_url", "http://me:hush@s3:8333"),
    ],
)
def test_a_sound_url_is_taken_also_with_the_line_end_of_a_secrets_file(name, url):
    assert getattr(Settings(**URLS | {name: f"{url}\n"}), name).get_secret_value() == url


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ("DROP TABLE alembic_version", "none of Slapline's tables"),
        ("UPDATE alembic_version SET version_num = '0001'", "is at revision 0001"),
        ("UPDATE alembic_version SET version_num = '9999'", "A later release"),
    ],
)
def test_nothing_works_on_the_database_of_another_release(settings, tmp_path, change, words):
    with transaction() as session:
        session.execute(text(change))
    commands = [["web"], ["worker", "segment"], ["scheduler"], ["check"], ["agency", "list"], ["backup", tmp_path]]
    for command in commands + [["migrate"]] * ("9999" in change):
        refused = slapline(*command)
        assert refused.exit_code == 1 and words in refused.stderr, command
