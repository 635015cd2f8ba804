"""Which row describes which file, when a batch is sent several people's files under one name.

Each person's `right.png` may come with a `manifest.csv` of its own, in the same request, before it or after it. Only
the order in which they arrived tells whose row is whose, so the whole order is read again whenever one more arrives:

1. A row that came in the same request as a file is that file's.
2. A client keeps to its order. If a file's row came before it, the next file's row is the last one before that file.
3. Otherwise a file's row is the first one after it, provided that every earlier file has its row, and that no row
   just before it is left over.
4. A row that only repeats a subject is the earlier file's row, sent again.
5. While the first file is alone, a later row corrects its subject. If the second file then lacks a row, the correction
   may have been that file's row, and both files are in doubt.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from operator import attrgetter

_END_OF_TIME = datetime.max.replace(tzinfo=UTC)
_BY_TIME = attrgetter("sent_at")


@dataclass(frozen=True, slots=True)
class SentRow:
    id: int
    subject: str | None
    sent_at: datetime


@dataclass(frozen=True, slots=True)
class Pairing:
    rows: list[SentRow | None]
    """Each file's row, or None if it has none that is surely its own."""
    first_is_contested: bool = False
    """Whether the first file has to give up a subject that may be the second file's."""


def pair(arrivals: Sequence[datetime], rows: Sequence[SentRow]) -> Pairing:
    """Give rows to two or more files of one name, which arrived at these times. Both lists are oldest first."""
    if len(set(arrivals)) < len(arrivals):
        return Pairing([None] * len(arrivals))
    rows_of_first = _rows_of_first(arrivals[0], arrivals[1], rows)
    paired = [rows_of_first[-1] if rows_of_first else None]
    taken = {row.subject for row in rows_of_first}
    rows_come_first = bool(rows_of_first) and rows_of_first[0].sent_at < arrivals[0]
    is_corrected = _ends_in_correction(rows_of_first, arrivals[0])
    # A client that sends rows with their files has no reason to send the second file's row later.
    may_follow = bool(rows_of_first) and not (is_corrected and rows_of_first[0].sent_at == arrivals[0])

    def untaken(found: Sequence[SentRow]) -> list[SentRow]:
        return [row for row in found if row.subject is None or row.subject not in taken]

    for previous, arrival, following in zip(arrivals, arrivals[1:], [*arrivals[2:], _END_OF_TIME], strict=False):
        left_over = untaken(_between(rows, previous, arrival)[-1:])
        candidates = untaken(_sent_with(rows, arrival)[-1:])
        if rows_come_first:
            candidates += left_over
        if may_follow and not left_over:
            candidates += untaken(_between(rows, arrival, following))
        own = candidates[0] if candidates else None
        paired.append(own)
        if own:
            taken.add(own.subject)
        may_follow = may_follow and own is not None
        rows_come_first = own is not None and own.sent_at < arrival
    if paired[1] is None and is_corrected:
        return Pairing([None, *paired[1:]], first_is_contested=True)
    return Pairing(paired)


def _rows_of_first(first: datetime, second: datetime, rows: Sequence[SentRow]) -> list[SentRow]:
    """The rows that came before the second file, less the last one if that is the second file's by rule 2."""
    early = [row for row in rows if row.sent_at < second]
    rows_come_first = bool(early) and early[0].sent_at < first
    if rows_come_first and _ends_in_correction(early, first) and not _sent_with(rows, second):
        return [row for row in early if row.subject != early[-1].subject]
    return early


def _ends_in_correction(rows: Sequence[SentRow], arrival: datetime) -> bool:
    """Whether the last of a file's rows came after the file, and gave it another subject than its first row did."""
    subjects = [row.subject for row in rows if row.subject]
    return bool(subjects) and rows[-1].sent_at > arrival and rows[-1].subject not in (None, subjects[0])


def _between(rows: Sequence[SentRow], start: datetime, end: datetime) -> list[SentRow]:
    return list(rows[bisect_right(rows, start, key=_BY_TIME) : bisect_left(rows, end, key=_BY_TIME)])


def _sent_with(rows: Sequence[SentRow], arrival: datetime) -> list[SentRow]:
    return list(rows[bisect_left(rows, arrival, key=_BY_TIME) : bisect_right(rows, arrival, key=_BY_TIME)])
