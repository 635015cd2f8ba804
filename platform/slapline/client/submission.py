"""The steps of `slapline submit`: make the batch, send its files, wait, and write what comes back."""

import time
from collections.abc import Iterator, Mapping
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any

from rich.progress import Progress

from slapline.client.annotating import Annotator
from slapline.client.collecting import Collector
from slapline.client.connection import Connection
from slapline.client.describing import settled_manifests
from slapline.client.journal import Journal
from slapline.client.sending import Uploader
from slapline.formats.records import Record
from slapline.inputs.folders import Found, size_of
from slapline.inputs.survey import Survey
from slapline.output.folder import remove_tables, write_file
from slapline.output.options import OutputOptions, Sender
from slapline.output.tables import Summary, write_tables
from slapline.output.writer import Writer
from slapline.results import Reason
from slapline.runner.plan import plan
from slapline.slaps import Declaration

_QUIET_SECONDS = 5
"""A longer wait is explained to the user."""
# Polls are quick for one slap, and cheap for a million.
_SHORTEST_PAUSE = 0.02
_PAUSE_PER_SECOND_WAITED = 0.1
_LONGEST_PAUSE = 1
_PAUSE_NEAR_THE_END = 0.2


def agency_sender(connection: Connection) -> Sender:
    """What the agency's settings put in new transactions."""
    agency = connection.json("GET", "sender")
    return Sender(**{field.name: agency[field.name] for field in fields(Sender)})


class Submission:
    """One batch of local files. It is made on the server, unless the `journal` shows that an earlier run made it."""

    def __init__(
        self,
        connection: Connection,
        bar: Progress,
        journal: Journal,
        found: Found,
        survey: Survey,
        options: Mapping[str, Any],
    ) -> None:
        self._connection, self._bar, self._journal = connection, bar, journal
        self._found, self._survey = found, survey
        # What the sound manifests say is sent as `settled_manifests`.
        self._to_send = [(name, path) for name, path in found if name not in survey.manifests or survey.manifests[name]]
        self._unread: Mapping[int, Reason] = {}
        self.batch_id = connection.json("POST", "batches", json={**options, "request_key": journal.request_key})["id"]
        self._path = f"batches/{self.batch_id}"

    def send(self) -> None:
        """Send what has not arrived yet, and close the batch."""
        # An interrupted run may have closed the batch. If it got as far as the files, the manifests are there.
        counts = self._connection.json("POST", f"{self._path}/reopen")["counts"]
        if not counts["missing"] and not counts["slaps"]:
            self._send_manifests()
        task = self._bar.add_task("Sending", total=sum(size_of(path) for _, path in self._to_send))
        advance = partial(self._bar.advance, task)
        self._unread = Uploader(self._connection, self.batch_id, self._journal, self._to_send, advance).send()
        self._connection.request("POST", f"{self._path}/close")

    def collect(self, out: Path, output: OutputOptions, declared: Declaration, ppi: float | None) -> Summary:
        """Wait for the results, and write them into the folder `out`."""
        total = self._wait("Segmenting") + len(self._unread)
        writer = Writer(partial(write_file, out), output)
        names = [name for name, _ in self._to_send]
        collector = Collector(self._connection, self.batch_id, names, self._unread, writer, self._survey)
        annotator = Annotator(self._connection, writer, declared, ppi)

        def records() -> Iterator[Record]:
            """The tables are complete, and appear, only once every other file has been written."""
            for stem, record in self._bar.track(collector.records(), total, description="Fetching"):
                annotator.note(stem, record)
                yield record
            annotator.write(plan(self._found, self._survey))

        remove_tables(out)
        return write_tables(out, records(), collector.tenprints(), collector.passed_over())

    def _send_manifests(self) -> None:
        """Send the manifests and wait until they are read, so that no slap has to be segmented a second time."""
        manifests = settled_manifests(self._survey)
        sent = [self._connection.request("POST", f"{self._path}/files", fields={"files": each}) for each in manifests]
        if sent:
            self._wait("Reading the manifest")

    def _wait(self, label: str) -> int:
        """Wait for the batch to finish, and give the number of its results."""
        task, started, explained = self._bar.add_task(label), time.monotonic(), None
        most_pending = 0
        while True:
            batch = self._connection.json("GET", self._path)
            slaps, pending = int(batch["counts"]["slaps"]), batch["counts"]["pending"]
            waited, most_pending = time.monotonic() - started, max(most_pending, pending)
            self._bar.update(task, total=slaps, completed=slaps - pending)
            if batch["finished"]:
                return slaps
            if batch["waiting"] not in (None, explained) and waited > _QUIET_SECONDS:
                explained = batch["waiting"]
                self._bar.console.print(explained)
            time.sleep(_pause(waited, most_pending - pending, pending))


def _pause(waited: float, done: int, pending: int) -> float:
    """The seconds until the next poll. They grow with the wait, and shrink again as the last slaps near their end."""
    pause = min(_SHORTEST_PAUSE + waited * _PAUSE_PER_SECOND_WAITED, _LONGEST_PAUSE)
    if not done:
        return pause
    expected_rest = waited * pending / done
    return min(pause, max(expected_rest / 2, _PAUSE_NEAR_THE_END))
