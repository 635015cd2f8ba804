import pytest
from sqlalchemy import select, text

from slapline.services.transfers import buckets, export_buckets
from slapline.store import encrypted
from slapline.store.database import transaction
from slapline.store.tables.accounts import IdentityProvider, User
from slapline.store.tables.transfers import ExportBucket
from slapline.store.tables.webhooks import Webhook
from tests.instances import configured, slapline

SECRETS = ["plain-1", "plain-2", "plain-3", "plain-4", "plain-5"]
# As earlier releases stored them.
ROWS = """
    INSERT INTO agencies (id, name) VALUES (1, 'Bureau');
    INSERT INTO users (agency_id, name, role, totp_key) VALUES (1, 'ana', 'examiner', 'plain-1');
    INSERT INTO identity_providers (agency_id, issuer, client_id, client_secret, scopes, role_claim, roles)
        VALUES (1, '', '', 'plain-2', '', '', '{}');
    INSERT INTO webhooks (agency_id, url, secret, events) VALUES (1, '', 'plain-3', '[]');
    INSERT INTO export_buckets VALUES
        (1, '{"endpoint": "e", "name": "n", "prefix": "", "access_key": "plain-4", "secret_key": "plain-5"}');
"""


def secrets():
    """As Slapline reads them, once it is checked that the database shows none."""
    with transaction() as session:
        for table in ("users", "identity_providers", "webhooks", "export_buckets"):
            assert "plain-" not in session.scalar(text(f"SELECT {table}::text FROM {table}"))
        bucket = buckets.from_stored(session.get_one(ExportBucket, 1).bucket)
        return [
            encrypted.decrypt(session.scalar(select(User.totp_key))),
            session.get_one(IdentityProvider, 1).client_secret,
            session.scalar(select(Webhook)).secret,
            bucket.access_key,
            bucket.secret_key,
        ]


def test_stored_secrets_outlast_an_upgrade_a_change_of_key_and_a_restore(servers, settings, tmp_path):
    with transaction() as session:
        session.execute(text(ROWS))
    assert slapline("migrate").output == ""
    assert secrets() == SECRETS

    with configured(secret_key="another"):
        assert slapline("migrate").output.startswith("5 stored secrets cannot be decrypted.")
        assert slapline("backup", tmp_path / "keyless").exit_code == 1
        with pytest.raises(encrypted.UnreadableSecretError):
            secrets()
        with transaction() as session:
            assert export_buckets.address(session, 1) == "e/n/"
    with configured(secret_key="another", old_secret_key=settings.secret_key.get_secret_value()):
        assert secrets() == SECRETS
        assert slapline("migrate").output == ""
    with configured(secret_key="another"):
        assert slapline("backup", tmp_path / "backup").exit_code == 0

    with servers.clean_store("template0"):
        assert slapline("restore", tmp_path / "backup").exit_code == 0
        assert secrets() == SECRETS
