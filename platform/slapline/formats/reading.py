"""From a file's bytes to its slaps."""

from dataclasses import dataclass

from slapline.formats import limits
from slapline.formats.images import decode_as_recorded, list_pages
from slapline.formats.transactions import is_transaction, slap_records
from slapline.results import InputError
from slapline.slaps import Declaration, Slap

_UNDECLARED = Declaration()


@dataclass(frozen=True, slots=True)
class Part:
    """One slap of a file, before it is decoded."""

    index: int | None = None
    """The record of a transaction or the page of a TIFF file, from 0. None where the file is one image."""
    code: int | None = None
    """The record's position code: 11 and 12 for a plain thumb, 13 to 15 for a slap."""
    transaction: str | None = None
    """The control number, field 1.009."""
    declared: Declaration = _UNDECLARED


def list_parts(data: bytes) -> list[Part]:
    """The file's slaps, of which there is at least one. Damage to their pixels shows only in `read_slap`."""
    limits.check_file_size(len(data))
    if not is_transaction(data):
        return [Part(page) for page in list_pages(data)]
    number, records = slap_records(data)
    if not records:
        raise InputError("no_slap", "The transaction holds no slap: no Type-4 or Type-14 record at positions 11 to 15.")
    return [Part(record.index, record.code, number, record.declared) for record in records]


def read_slap(
    data: bytes, index: int | None = None, *, declared: Declaration = _UNDECLARED, ppi: float | None = None
) -> Slap:
    """Decodes the part at `index`. `ppi` overrides the file's resolution, but a record's own hand stands."""
    limits.check_file_size(len(data))
    if not is_transaction(data):
        pixels, recorded = decode_as_recorded(data, index)
    elif records := slap_records(data, only=index or 0)[1]:
        pixels, recorded = records[0].decode()
        declared = combine(records[0].declared, declared)
    else:
        raise InputError("no_slap", "The file is a transaction, and none of its slap records was named.")
    ppi = ppi or recorded.ppi
    return Slap(pixels, ppi, declared, stretched=recorded if recorded.is_credible and not ppi else None)


def combine(particular: Declaration, general: Declaration) -> Declaration:
    """A record is more particular than a manifest's row, and that more than an option for the whole batch."""
    return Declaration(particular.hand or general.hand, particular.absent | general.absent)
