import json

import pytest
import urllib3
from sqlalchemy import select, text

from slapline.formats.archives import InputFile
from slapline.services.ingest import intake
from slapline.services.operations import backups, consistency
from slapline.store import collection, objects, packs, staging
from slapline.store.database import transaction
from slapline.store.tables.base import Base
from slapline.store.tables.batches import Batch
from slapline.store.tables.slaps import StoredSlap
from slapline_workers.worker import WorkLoop
from tests.batches.filling import lose, stored_keys
from tests.faults.slap_files import slap_file
from tests.instances import Instance, slapline, wait_for
from tests.proxies import faulty_store, s3_error


def contents():
    with transaction() as session:
        rows = {
            name: sorted(map(repr, session.execute(select(table))))
            for name, table in Base.metadata.tables.items()
            if name not in ("workers", "periodic_tasks", "loose_objects")
        }
        triggers = "SELECT tgrelid::regclass::text, tgname, tgenabled FROM pg_trigger WHERE NOT tgisinternal"
        rows["triggers"] = sorted(session.execute(text(triggers)))
    return rows, objects.get_many(stored_keys())


@pytest.fixture
def backup(batch, tmp_path):
    assert slapline("backup", tmp_path / "backup").exit_code == 0
    return tmp_path / "backup"


def test_a_restore_brings_back_every_row_and_object_and_work_goes_on(servers, batch, backup):
    before = contents()
    assert backup.stat().st_mode & 0o077 == 0
    with servers.clean_store("template0"):
        assert slapline("restore", backup).stdout.startswith("Restored the database and 6 objects.\n")
        assert contents() == before

        intake.admit(batch, [InputFile("next.png", slap_file("next", 0))])
        WorkLoop(["segment"]).work()
        with transaction() as session:
            assert (session.get_one(Batch, batch.id).slaps, session.get_one(Batch, batch.id).pending) == (5, 0)
        assert list(consistency.problems()) == []


def test_a_restored_member_of_a_pack_can_be_deleted_alone(servers, batch, backup):
    with transaction() as session:
        doomed, *others = session.scalars(select(StoredSlap.crops_key).where(StoredSlap.crops_size > 0))
    assert packs.member_of(doomed)
    kept = objects.get_many(others)
    with servers.clean_store("template0"):
        backups.restore(backup)
        with transaction() as session:
            staging.discard(session, [doomed])
        collection.collect()
        assert {each.key: objects.get(each.key) for each in objects.listing() if "/crops/" in each.key} == kept


def test_a_new_running_instance_takes_a_backup_and_finishes_its_open_work(batch, tmp_path):
    intake.admit(batch, [InputFile("waiting.png", slap_file("waiting", 0))])
    backups.back_up(tmp_path / "backup")
    with Instance(tmp_path, "--workers", "1") as instance:
        instance.run("restore", tmp_path / "backup")
        headers = {"Authorization": f"Bearer {instance.run('token', 'create', '--agency', 'Bureau')}"}
        url = f"{instance.url}/api/v1/batches/{batch.id}"
        wait_for(lambda: urllib3.request("GET", url, headers=headers).json()["finished"])
        assert "agree" in instance.run("check")


def test_objects_that_are_replaced_during_a_backup_are_still_in_it(servers, batch, tmp_path, monkeypatch):
    before, write_tables = contents(), backups.dump.write

    def write_then_replace(*arguments):
        written = write_tables(*arguments)
        with transaction() as session:
            staging.discard(session, session.scalars(select(StoredSlap.crops_key)).all())
            session.get_one(Batch, batch.id).name = "renamed meanwhile"
        collection.collect()
        return written

    monkeypatch.setattr(backups.dump, "write", write_then_replace)
    assert backups.back_up(tmp_path / "backup").missing == []
    assert collection.collect() == 3
    with servers.clean_store():
        backups.restore(tmp_path / "backup")
        assert contents() == before


def test_a_backup_saves_what_is_left_of_a_damaged_bucket_and_names_the_rest(batch, tmp_path):
    lost = min(stored_keys())
    lose(lost)
    result = slapline("backup", tmp_path / "backup")
    assert (result.exit_code, "5 objects" in result.stdout, lost in result.stderr) == (1, True, True)


def test_nothing_is_overwritten(backup):
    before = contents()
    assert "Name a new or an empty folder" in slapline("backup", backup).stderr
    assert "Restore into a new one" in slapline("restore", backup).stderr
    assert contents() == before


def cut(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def from_a_later_release(path):
    header = json.loads(path.read_text())
    header["database"]["revision"] = "9999"
    path.write_text(json.dumps(header))


@pytest.mark.parametrize(
    ("pattern", "spoil", "words"),
    [
        ("backup.json", lambda path: path.unlink(), "not a finished backup"),
        ("backup.json", cut, "backup.json is damaged"),
        ("backup.json", from_a_later_release, "later release"),
        ("objects.csv", lambda path: path.write_text(""), "objects.csv is damaged"),
        ("objects/*/*", cut, "is damaged"),
        ("objects/*/*", lambda path: path.unlink(), "No such file"),
        ("tables/slaps.csv.gz", cut, "slaps.csv.gz is damaged"),
        ("tables/audit_events.csv.gz", lambda path: path.write_text(""), "audit_events.csv.gz is damaged"),
    ],
)
def test_a_damaged_backup_is_refused_and_the_instance_stays_ready_for_another(servers, backup, pattern, spoil, words):
    path = next(backup.glob(pattern))
    whole = path.read_bytes()
    spoil(path)
    with servers.clean_store():
        refused = slapline("restore", backup)
        assert refused.exit_code and words in refused.stderr
        path.write_bytes(whole)
        assert slapline("restore", backup).exit_code == 0
        assert list(consistency.problems()) == []


def test_tables_that_are_not_ours_are_neither_backed_up_nor_dropped(servers, batch, tmp_path):
    theirs = text("CREATE TABLE payroll AS SELECT 7 AS pay")
    with transaction() as session:
        session.execute(theirs)
    backups.back_up(tmp_path / "backup")
    assert not list(tmp_path.glob("backup/tables/payroll*"))
    with servers.clean_store("template0"):
        with transaction() as session:
            session.execute(theirs)
        backups.restore(tmp_path / "backup")
        with transaction() as session:
            assert session.scalar(text("SELECT pay FROM payroll")) == 7


def test_a_refused_restore_does_not_migrate_an_earlier_releases_database(backup):
    with transaction() as session:
        session.execute(text("UPDATE alembic_version SET version_num = '0001'"))
    assert "Restore into a new one" in slapline("restore", backup).stderr


def test_a_restore_names_the_objects_that_did_not_come_back(servers, backup):
    index = backup / "objects.csv"
    key = index.read_text().partition(",")[0]
    index.write_text(index.read_text().replace(key, f"{key}x") + "\n")
    with servers.clean_store():
        restored = slapline("restore", backup)
    assert restored.exit_code == 1 and f"missing object: {key}\n" in restored.stdout


@pytest.fixture
def public_key(tmp_path):
    made = slapline("backup-key", tmp_path / "secret.key")
    assert (tmp_path / "secret.key").stat().st_mode & 0o077 == 0
    assert slapline("backup-key", tmp_path / "secret.key").exit_code == 1
    return made.stdout.strip()


def test_an_interrupted_backup_goes_on_and_is_of_the_later_instant(servers, settings, batch, public_key, tmp_path):
    folder, fetched, allowed = tmp_path / "backup", [], [4]
    command = ["backup", folder, "--encrypt-to", public_key]

    def fault(request):
        fetched.append(request.path)
        return s3_error(403, "ExpiredToken") if len(fetched) > allowed[0] else None

    with faulty_store(settings, fault), pytest.MonkeyPatch.context() as patch:
        patch.setattr(backups, "_THREADS", 1)
        assert slapline(*command).exit_code == 1
        assert "not a finished backup" in slapline("restore", folder).stderr
        assert "was encrypted to" in slapline("backup", folder).stderr
        cut(next(folder.glob("objects/*/*")))
        (folder / "objects/draft").write_bytes(b"half")
        with transaction() as session:
            session.get_one(Batch, batch.id).name = "renamed meanwhile"
        fetched.clear()
        assert slapline(*command).exit_code == 0
    assert len(fetched) == 3, "the two that were missing, and the spoiled one"
    assert sum(path.is_file() for path in (folder / "objects").rglob("*")) == 6
    before = contents()
    with servers.clean_store():
        assert slapline("restore", folder, "--key", tmp_path / "secret.key").exit_code == 0
        assert contents() == before


def test_an_encrypted_backup_opens_only_with_its_key(servers, batch, public_key, tmp_path):
    folder = tmp_path / "backup"
    secret = (tmp_path / "secret.key").read_text().split()[-1]
    mistaken = slapline("backup", folder, "--encrypt-to", secret)
    assert "not a public key" in mistaken.stderr and secret not in mistaken.stderr
    assert slapline("backup", folder, "--encrypt-to", public_key).exit_code == 0
    plain = [path for path in folder.rglob("*") if path.is_file() and not path.read_bytes().startswith(b"age-enc")]
    assert sorted(path.name for path in plain) == ["backup.json", "objects.csv"]

    slapline("backup-key", tmp_path / "other.key")
    with servers.clean_store():
        assert "is encrypted" in slapline("restore", folder).stderr
        assert "does not hold" in slapline("restore", folder, "--key", tmp_path / "other.key").stderr
        table = folder / "tables/slaps.csv.gz.age"
        table.write_bytes(table.read_bytes()[:-1])
        assert "slaps.csv.gz.age is damaged" in slapline("restore", folder, "--key", tmp_path / "secret.key").stderr
