import pytest

from slapline.store import objects
from tests.faults import audit, slap_files
from tests.instances import Instance, configured
from tests.operations.secure_servers import secure_servers


def test_the_platform_runs_on_outside_servers_with_tls_and_seaweedfs_as_its_store(tmp_path):
    with secure_servers(tmp_path / "servers", store="seaweedfs") as urls:
        with Instance(tmp_path, "--workers", "1", **urls) as instance, configured(data=instance.data):
            assert not {"postgres", "redis", "minio"} & set(instance.children())
            instance.run("agency", "create", "Bureau")
            token = instance.run("token", "create", "--agency", "Bureau")
            sources = slap_files.write_files(tmp_path / "slaps", 8)
            instance.run("submit", tmp_path / "slaps", "--out", tmp_path / "out", token=token)
            instance.run("backup", tmp_path / "backup")
            damage = audit.audit_slaps(set(sources)) | audit.audit_bucket()
            assert damage == dict.fromkeys(damage, 0)

        # The certificate is really checked: without its authority, the store is refused.
        with configured(**urls | {"s3_ca_file": ""}), pytest.raises(objects.StoreDown):
            objects.ping()
