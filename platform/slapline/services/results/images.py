"""From stored impressions to the engine's, whose pixels lie in the object store."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from slapline.formats.images import Resolution, decode_as_recorded
from slapline.geometry import Box, Grey
from slapline.impressions import Impression
from slapline.readers.cards import LastPage, as_found
from slapline.readers.table import read_file
from slapline.results import InputError
from slapline.store import objects
from slapline.store.tables.tenprints import StoredImpression

Contents = Mapping[str, bytes]
"""Objects, by their keys."""


@dataclass(frozen=True, slots=True)
class _OwnImage:
    """The PNG of an impression whose file had to go."""

    data: bytes

    def decode(self) -> tuple[Grey, Resolution]:
        return decode_as_recorded(self.data)


def fetch(rows: Iterable[StoredImpression]) -> Contents:
    """The objects that hold these impressions, each fetched once."""
    return objects.get_many(row.key for row in rows if row.key)


def read(rows: Sequence[StoredImpression], contents: Contents) -> dict[int, Impression]:
    """The engine's impression for each row, by id. Nothing is decoded yet. Raises `InputError` on a damaged file."""
    file_keys = {row.key for row in rows if row.key and not row.image_key and not row.finding}
    in_files = {
        (key, impression.part): impression
        for key in file_keys
        for tenprint in read_file(contents[key])
        for impression in tenprint.impressions
    }
    findings = {(row.key, row.page): row.finding for row in rows if row.key and not row.image_key and row.finding}
    last = LastPage()
    for (key, page), finding in findings.items():
        in_files |= {(key, each.part): each for each in as_found(contents[key], page, finding, last).impressions}
    impressions = {}
    for row in rows:
        if row.key is None or row.image_key:
            image = _OwnImage(contents[row.image_key]) if row.image_key else None
            impressions[row.id] = Impression(
                image, part=row.part, code=row.code, ppi=row.declared_ppi, impression_type=row.impression_type
            )
        elif (row.key, row.stored_part) in in_files:
            impressions[row.id] = in_files[row.key, row.stored_part]
        else:
            raise InputError("not_in_file", "This release reads the file in another way. Send the file again.")
    return impressions


def load(row: StoredImpression) -> Impression:
    return read([row], fetch([row]))[row.id]


def region_of(row: StoredImpression) -> Box | None:
    return Box(**row.region) if row.region else None
