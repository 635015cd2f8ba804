"""A wave is one agency's batch on its whole way. It is sent, has one subject deleted, and is exported."""

import hashlib
import io
import shutil
import subprocess
import zipfile
from dataclasses import dataclass
from functools import partial
from urllib.parse import urlsplit

from minio.deleteobjects import DeleteObject
from sqlalchemy import select

from slapline.local.servers import answers_ok
from slapline.services.removal import deletions
from slapline.services.results import exports
from slapline.services.results.slaps import Filter
from slapline.services.transfers import buckets, sources
from slapline.store.tables.batches import Batch
from slapline.store.tables.deletions import Deletion
from slapline.store.tables.exports import Export
from tests.faults.rig import AGENCIES_BUCKET, PATIENCE_SECONDS, in_transaction, patiently
from tests.faults.samples import Capture, marked
from tests.instances import SLAPLINE, variables

_OUTSIDE_THE_ARCHIVE = 4
"""One file in so many."""


@dataclass(frozen=True, slots=True)
class SentFile:
    subject: str
    capture: Capture
    copy_of: str
    """The name of the capture's file."""
    sha256: str


class Wave:
    def __init__(self, rig, agency, number, folder, imported):
        """An `imported` wave comes from the agency's bucket, and the others through `slapline submit`."""
        self.rig, self.agency, self.number, self.imported = rig, agency, number, imported
        self.name = f"wave{number}"
        self.folder = folder / self.name
        self.machine = rig.machines[number % len(rig.machines)]
        self.sent = {}
        """A SentFile for each source that a result must name."""
        self.deleted_subject = self.client = self.batch_id = self.export = None
        self.client_failures = 0

    def write_files(self, captures):
        """Each capture gets a subject of its own. Other agencies have subjects of the same names."""
        self.folder.mkdir(parents=True)
        rows = ["file,subject"]
        with zipfile.ZipFile(self.folder / "archive.zip", "w") as archive:
            for index, capture in enumerate(captures):
                subject = f"S-{self.number // len(self.rig.agencies)}-{index}"
                for copy_of, content in capture.files.items():
                    name = source = f"{self.name}-{index}-{copy_of}"
                    content = marked(name, content, name)
                    if (len(self.sent) + self.number) % _OUTSIDE_THE_ARCHIVE:
                        archive.writestr(name, content)
                        source = f"archive.zip/{name}"
                    else:
                        (self.folder / name).write_bytes(content)
                    self.sent[source] = SentFile(subject, capture, copy_of, hashlib.sha256(content).hexdigest())
                    rows.append(f"{name},{subject}")
        (self.folder / "manifest.csv").write_text("\n".join(rows))

    def run(self):
        if self.imported:
            self._import()
        else:
            self._submit()
        self.batch_id = in_transaction(self.find_batch).id
        in_transaction(lambda session: session.get_one(Batch, self.batch_id).finished_at, f"{self.name} to finish")
        self._remove_files()
        self._delete_a_subject()
        self.export = in_transaction(self._finished_export, f"the export of {self.name}")
        if not self.export.error:
            patiently(lambda: self.messages("batch.finished") and self.messages("export.ready"))

    def find_batch(self, session):
        return session.scalars(select(Batch).where(Batch.name == self.name)).one_or_none()

    def messages(self, event):
        """The data of each message of this event about its batch, by the message's id."""
        found = [(key, body["data"]) for key, body in self.agency.messages if body["type"] == event]
        return {key: data for key, data in found if data["batch_id"] == self.batch_id}

    def _submit(self):
        """A client that gives up is run again, as its message advises, but counts as damage."""
        out = self.folder.with_suffix(".out")
        command = [*SLAPLINE, "submit", self.folder, "--out", out, "--crops", "none"]
        env = self.machine.env | variables(token=self.agency.token)
        while self.client_failures < 5:
            patiently(lambda: answers_ok(f"{self.machine.url}/livez"))
            self.client = subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
            output = self.client.communicate(timeout=PATIENCE_SECONDS)[0].decode()
            if self.client.returncode == 0:
                shutil.rmtree(out)
                return
            # A server that does not answer its very first request, it rightly takes for a wrong address.
            if "does not answer" not in output or "Trying again" in output:
                self.client_failures += 1
                print(f"{self.name}: slapline submit gave up: {output[-500:]}", flush=True)

    def _import(self):
        for path in self.folder.iterdir():
            patiently(partial(self._put_in_the_agencys_bucket, path))
        url = urlsplit(self.rig.store.url)
        address = f"http://127.0.0.1:{url.port}/{AGENCIES_BUCKET}/{self.name}"
        bucket, admin = buckets.parse(address, url.username, url.password), self.agency.admin
        in_transaction(lambda s: self.find_batch(s) or sources.add_bucket(s, admin, bucket, self.name, watched=False))

    def _put_in_the_agencys_bucket(self, path):
        content = path.read_bytes()
        key, size = f"{self.name}/{path.name}", len(content)
        return self.rig.store_client.put_object(AGENCIES_BUCKET, key, io.BytesIO(content), size, part_size=1 << 30)

    def _remove_files(self):
        if self.imported:
            doomed = [DeleteObject(f"{self.name}/{path.name}") for path in self.folder.iterdir()]
            patiently(lambda: not list(self.rig.store_client.remove_objects(AGENCIES_BUCKET, doomed)))
        shutil.rmtree(self.folder)

    def _delete_a_subject(self):
        """It is one with a single slap, and another for each agency."""
        lone = [file.subject for file in self.sent.values() if len(file.capture.records) == 1]
        self.deleted_subject = lone[self.number % len(lone)]
        requester = f"fault run, {self.name}"

        def is_done(session):
            deletion = session.scalar(select(Deletion).where(Deletion.requested_by == requester))
            if deletion is None:
                deletion = deletions.draft(session, self.agency.admin, subject=self.deleted_subject)
                deletion.requested_by = requester
                deletions.start(session, deletion, self.agency.admin)
            return deletion.finished_at

        in_transaction(is_done, f"the deletion in {self.name}")

    def _finished_export(self, session):
        export = session.scalars(select(Export).where(Export.batch_id == self.batch_id)).one_or_none()
        export = export or exports.create(session, self.agency.admin, self.batch_id, Filter())
        return export if export.finished_at else None
