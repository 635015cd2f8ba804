"""The object store as S3 really behaves: its errors, regions, versions and credentials."""

import io
import json
from datetime import UTC, datetime, timedelta
from urllib.parse import urlsplit

import pytest
import urllib3
from minio import Minio
from minio.credentials import AssumeRoleProvider
from minio.versioningconfig import VersioningConfig
from pydantic import ValidationError
from sqlalchemy import select, update

from slapline.services.operations import consistency
from slapline.settings import settings as current_settings
from slapline.store import collection, objects, staging
from slapline.store.database import transaction
from slapline.store.tables.jobs import LooseObject
from tests.instances import configured
from tests.proxies import faulty_store, s3_error, serving

LARGE = bytes(17 << 20)


def direct(settings):
    url = urlsplit(settings.s3_url.get_secret_value())
    return Minio(f"127.0.0.1:{url.port}", url.username, url.password, secure=False), url.path.strip("/")


@pytest.mark.parametrize("failures", [1, 99])
def test_an_error_in_the_body_of_a_200_is_not_taken_for_a_stored_object(settings, failures):
    left, aborts = [failures], []

    def fault(request):
        if request.method == "DELETE":
            aborts.append(request.path)
        if request.method == "POST" and "uploadId=" in request.path and left[0]:
            left[0] -= 1
            return s3_error(200, "InternalError")
        return None

    with faulty_store(settings, fault):
        if failures == 1:
            objects.put("a", io.BytesIO(LARGE))
            assert objects.get("a") == LARGE
        else:
            with pytest.raises(objects.StoreDown):
                objects.put("a", io.BytesIO(LARGE))
            assert len(aborts) == 1
            objects.put("a", LARGE)
            assert objects.get("a") == LARGE, "bytes are not sent in parts"


@pytest.mark.parametrize(("status", "code"), [(500, "InternalError"), (503, "SlowDown")])
def test_every_kind_of_request_is_repeated_after_a_passing_error(settings, status, code):
    seen = set()

    def fail_once(request):
        if (request.method, request.path) not in seen:
            seen.add((request.method, request.path))
            return s3_error(status, code)
        return None

    with faulty_store(settings, fail_once):
        objects.ping()
        objects.put("a", b"print")
        assert (objects.get("a"), [entry.key for entry in objects.listing()]) == (b"print", ["a"])
        objects.delete(["a"])
        assert list(objects.listing()) == []


@pytest.fixture
def requests_to_aws(monkeypatch):
    """Answers in AWS's place without a connection: there is no bucket until one is created."""
    made = []

    def answer(_pool, method, url, *_, body=None, **__):
        made.append((method, urlsplit(url).hostname, body))
        if any(method == "PUT" for method, *_ in made):
            return urllib3.HTTPResponse(io.BytesIO(b"<VersioningConfiguration/>"), status=200)
        _, headers, error = s3_error(404, "NoSuchBucket")
        return urllib3.HTTPResponse(io.BytesIO(error), headers=dict(headers), status=404)

    monkeypatch.setattr(urllib3.PoolManager, "urlopen", answer)
    with configured(database_url="postgresql://", redis_url="redis://unused"):
        yield made


@pytest.mark.parametrize("host", ["s3.eu-central-2.amazonaws.com", "s3.dualstack.eu-central-2.amazonaws.com"])
def test_a_bucket_is_made_in_the_region_that_its_url_names(requests_to_aws, host):
    with configured(s3_url=f"https://key:hush@{host}/prints"):
        objects.create_bucket()
    assert {name.removeprefix("prints.") for _, name, _ in requests_to_aws} == {host}
    (creation,) = (body for method, _, body in requests_to_aws if method == "PUT")
    assert b"<LocationConstraint>eu-central-2<" in creation


def test_no_region_is_guessed_and_none_overrules_the_url(requests_to_aws):
    with (
        configured(s3_url="https://key:hush@s3.amazonaws.com/prints"),
        pytest.raises(objects.StoreDown, match="REGION"),
    ):
        objects.create_bucket()
    assert "PUT" not in [method for method, *_ in requests_to_aws]
    with (
        configured(s3_url="https://key:hush@s3.eu-west-1.amazonaws.com/prints", s3_region="us-east-1"),
        pytest.raises(ValidationError, match="another region, eu-west-1"),
    ):
        current_settings()


def test_a_versioned_bucket_keeps_nothing_of_a_deleted_object(settings):
    client, bucket = direct(settings)
    objects.put("v1/a", b"from before versioning")
    client.set_bucket_versioning(bucket, VersioningConfig("Enabled"))
    for key in ("v1/a", "v1/ab", "v1/hidden"):
        objects.put(key, b"print")
    client.remove_object(bucket, "v1/hidden")
    assert consistency.Problem("deleted object that the bucket keeps", "v1/hidden") in consistency.problems()

    objects.delete(["v1/a", "v1/hidden", "v1/never-there"])
    assert [each.object_name for each in client.list_objects(bucket, recursive=True, include_version=True)] == ["v1/ab"]


def test_a_versioned_bucket_keeps_nothing_of_a_packs_deleted_members(settings):
    client, bucket = direct(settings)
    client.set_bucket_versioning(bucket, VersioningConfig("Enabled"))
    with staging.staging() as staged, transaction() as session:
        *doomed, _ = staged.put_packed({"v1/a": b"first", "v1/b": b"second", "v1/c": b"third"}).values()
        staged.keep(session)
    for key in doomed:
        with transaction() as session:
            staging.discard(session, [key])
        collection.collect()
    versions = client.list_objects(bucket, recursive=True, include_version=True)
    kept = [client.get_object(bucket, each.object_name, version_id=each.version_id).data for each in versions]
    assert kept == [b"third"]


def test_a_bucket_that_will_not_say_whether_it_keeps_versions_is_refused(settings):
    with (
        faulty_store(settings, lambda request: "versioning" in request.path and s3_error(403, "AccessDenied")),
        pytest.raises(objects.StoreDown, match="GetBucketVersioning"),
    ):
        objects.create_bucket()


def test_a_deleted_object_stays_on_record_until_the_store_has_purged_it(settings):
    def on_record():
        collection.collect()
        with transaction() as session:
            return session.scalars(select(LooseObject.key)).all()

    objects.put("a", b"print")
    with configured(s3_purge_seconds=1200):
        with transaction() as session:
            staging.discard(session, ["a"])
        assert (on_record(), on_record(), list(objects.listing())) == (["a"], ["a"], [])
        with transaction() as session:
            session.execute(update(LooseObject).values(deleted_at=LooseObject.deleted_at - timedelta(seconds=1200)))
        assert on_record() == []


@pytest.fixture
def temporary(settings):
    """Keys with a session token, which the tests' own MinIO hands out."""
    url = urlsplit(settings.s3_url.get_secret_value())
    return AssumeRoleProvider(
        sts_endpoint=f"http://127.0.0.1:{url.port}", access_key=url.username, secret_key=url.password
    ).retrieve()


def url_with(settings, login=""):
    return f"http://{login}{settings.s3_url.get_secret_value().rpartition('@')[2]}"


def assert_store_works():
    objects.put("a", b"print")
    assert objects.get("a") == b"print"


def test_a_session_token_comes_from_the_settings_the_environment_or_a_file(settings, temporary, monkeypatch, tmp_path):
    keys = {
        "aws_access_key_id": temporary.access_key,
        "aws_secret_access_key": temporary.secret_key,
        "aws_session_token": temporary.session_token,
    }
    with_keys = url_with(settings, f"{temporary.access_key}:{temporary.secret_key.replace('/', '%2F')}@")
    for url in (with_keys, url_with(settings)):
        with configured(s3_url=url), pytest.raises(objects.StoreDown):
            assert_store_works()
    with configured(s3_url=with_keys, s3_session_token=temporary.session_token):
        assert_store_works()

    (tmp_path / "credentials").write_text("[default]\n" + "".join(f"{name}={key}\n" for name, key in keys.items()))
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "credentials"))
    objects._client.cache_clear()
    with configured(s3_url=url_with(settings)):
        assert_store_works()

    (tmp_path / "credentials").unlink()
    for name, key in keys.items():
        monkeypatch.setenv(name.upper(), key)
    objects._client.cache_clear()
    with configured(s3_url=url_with(settings)):
        assert_store_works()


@pytest.mark.parametrize("kind", ["container", "web identity", "instance"])
def test_a_roles_credentials_are_fetched_again_when_they_expire(settings, temporary, monkeypatch, tmp_path, kind):
    lifetimes = [timedelta(0), None, timedelta(hours=1)]

    def provider(request):
        if request.path.endswith(("/api/token", "/security-credentials/")):
            return 200, [], b"role"
        if (lifetime := lifetimes.pop(0)) is None:
            return 403, [], b""
        fields = {
            "AccessKeyId": temporary.access_key,
            "SecretAccessKey": temporary.secret_key,
            "Expiration": f"{datetime.now(UTC) + lifetime:%Y-%m-%dT%H:%M:%SZ}",
        }
        if kind != "web identity":
            return 200, [], json.dumps({**fields, "Token": temporary.session_token}).encode()
        xml = "".join(
            f"<{tag}>{text}</{tag}>" for tag, text in {**fields, "SessionToken": temporary.session_token}.items()
        )
        result = "AssumeRoleWithWebIdentityResult"
        return 200, [], f"<Response><{result}><Credentials>{xml}</Credentials></{result}></Response>".encode()

    with serving(provider) as port:
        address = f"http://127.0.0.1:{port}"
        role = {"s3_role_url": address, "s3_instance_role": kind == "instance"}
        if kind == "container":
            monkeypatch.setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", address)
            role = {}
        elif kind == "web identity":
            (tmp_path / "token").write_text("hush")
            monkeypatch.setenv("AWS_WEB_IDENTITY_TOKEN_FILE", str(tmp_path / "token"))
        with configured(s3_url=url_with(settings), **role):
            objects.put("a", b"print")
            with pytest.raises(objects.StoreDown, match="no credentials") as outage:
                objects.get("a")
            assert "hush" not in str(outage.value) and outage.value.__cause__ is None
            assert_store_works()
    assert lifetimes == []
