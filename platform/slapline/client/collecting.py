"""Fetches a finished batch, and writes it as `slapline segment` would have: the same order, the same paths."""

import io
import json
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from multiprocessing.pool import ThreadPool
from tempfile import TemporaryFile
from typing import IO, NamedTuple

from slapline.client.connection import Connection
from slapline.formats.records import Origin, Record, to_record
from slapline.inputs.survey import Survey
from slapline.output.options import CropFormat
from slapline.output.paths import Stems
from slapline.output.writer import Writer
from slapline.results import Reason, Result

_BUNDLE_SLAPS = 32
"""The most that the server puts in one zip."""


class _Place(NamedTuple):
    """Where a result belongs in the output. Places sort in the order of the inputs."""

    input: int
    is_whole: bool
    """An archive's own failure follows the files that it gave."""
    file: int
    part: int
    slap: int
    """0 for a file that could not be sent."""
    source: str
    offset: int = 0
    """Of its record in the file of listed records."""


@dataclass(frozen=True, slots=True)
class Collector:
    """Gives the lines of a finished batch's tables."""

    connection: Connection
    batch_id: int
    inputs: Sequence[str]
    """The names of the files, sent or not."""
    unread: Mapping[int, Reason]
    writer: Writer
    survey: Survey

    def records(self) -> Iterator[tuple[str, Record]]:
        """Each file's stem with each of its records, once that record's crops are written."""
        # The listed records wait on disk for their turn, since there may be millions.
        with TemporaryFile() as listed:
            stemmed = _with_stems(self._list(listed))
            if self.writer.options.crops is CropFormat.NONE:
                for stem, place in stemmed:
                    listed.seek(place.offset)
                    yield stem, self._write(stem, place, {f"{place.slap}.json": listed.readline()})
                return
        bundles = (stemmed[start : start + _BUNDLE_SLAPS] for start in range(0, len(stemmed), _BUNDLE_SLAPS))
        with ThreadPool(self.connection.parallel_requests) as pool:
            for records in pool.imap(self._fetch, bundles):
                yield from records

    def tenprints(self) -> Iterator[Record]:
        """The lines of tenprints.jsonl, in the order of the inputs."""
        order = {name: index for index, name in enumerate(self.survey.names)}

        def place(source: str) -> int:
            return order.get(source, len(order))

        found = self.connection.items(f"batches/{self.batch_id}/tenprints")
        lines = [line | {"sources": sorted(line["sources"], key=place)} for line in found]
        yield from sorted(lines, key=lambda line: place(line["sources"][0]))

    def passed_over(self) -> Iterator[Record]:
        """The lines of passed_over.jsonl, in the order of the inputs."""
        order = {name: index for index, name in enumerate(self.survey.names)}
        lines = list(self.connection.items(f"batches/{self.batch_id}/passed-over"))
        yield from sorted(lines, key=lambda line: (order.get(line["source"], len(order)), line["page"] or 0))

    def _list(self, listed: IO[bytes]) -> list[_Place]:
        """Write the batch's records to a file as JSON lines, and give their places in the order of the inputs."""
        indexes = {name: index for index, name in enumerate(self.inputs)}
        places = [_Place(index, True, 0, 0, 0, self.inputs[index]) for index in self.unread]
        for record in self.connection.items(f"batches/{self.batch_id}/slaps"):
            name = record["source"]
            while name and name not in indexes:  # it lay in an archive
                name = name.rpartition("/")[0]
            index = indexes.get(name, len(indexes))
            source, part = record["source"], record["part"] or 0
            places.append(_Place(index, name == source, record["file"], part, record["id"], source, listed.tell()))
            listed.write(f"{json.dumps(record)}\n".encode())
        return sorted(places)

    def _fetch(self, bundle: list[tuple[str, _Place]]) -> list[tuple[str, Record]]:
        members = {}
        if ids := ",".join(str(place.slap) for _, place in bundle if place.slap):
            answer = self.connection.request("GET", "slaps", fields={"ids": ids})
            with zipfile.ZipFile(io.BytesIO(answer.data)) as archive:
                members = {name: archive.read(name) for name in archive.namelist()}
        return [(stem, self._write(stem, place, members)) for stem, place in bundle]

    def _write(self, stem: str, place: _Place, members: Mapping[str, bytes]) -> Record:
        """Write a result's crops, which are among the `members` of a zip from the server, and give its record."""
        if not place.slap:
            return to_record(Result.failed(self.unread[place.input]), Origin(place.source))
        record: Record = json.loads(members[f"{place.slap}.json"])
        doubt = self.survey.row_of(place.source)
        # The server has segmented such a file without a subject. One that it could not read keeps that reason.
        if isinstance(doubt, Reason) and (record["model"] or record["part"] is not None):
            origin = Origin(place.source, record["part"], record["code"], record["transaction"])
            return record | to_record(Result.failed(doubt), origin)
        names = {finger["position"]: f"{place.slap}/{finger['position']}.png" for finger in record["fingers"]}
        crops = {position: members[name] for position, name in names.items() if name in members}
        self.writer.write_crops(stem, record, crops)
        return record


def _with_stems(places: Iterable[_Place]) -> list[tuple[str, _Place]]:
    """Each place with the stem of its output files, which the results of one input file share."""
    stems, stemmed = Stems(), []
    for (_, _, source), of_file in groupby(places, lambda place: (place.input, place.file, place.source)):
        stem = stems.claim(source)
        stemmed += [(stem, place) for place in of_file]
    return stemmed
