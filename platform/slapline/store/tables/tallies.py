"""Running totals that triggers keep, so that no page counts slaps.

Each row belongs to one batch. A batch's writers already take turns, so they never wait for one another here.
"""

from datetime import datetime

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from slapline.results import Status
from slapline.store.tables.base import Base

_NEW, _OLD = "NEW TABLE AS new_rows", "OLD TABLE AS old_rows"


def _trigger(name: str, event: str, transitions: str, statement: str) -> list[str]:
    return [
        f"CREATE FUNCTION {name}_{event}() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN "
        f"{statement}; RETURN NULL; END $$",
        f"CREATE TRIGGER {name}_{event} AFTER {event.upper()} ON slaps REFERENCING {transitions} "
        f"FOR EACH STATEMENT EXECUTE FUNCTION {name}_{event}()",
    ]


def _count_reasons(**signs: int) -> str:
    rows = " UNION ALL ".join(
        f"SELECT batch_id, status, jsonb_path_query(reasons, '$[*].code') #>> '{{}}' AS code, id, {sign} AS sign "
        f"FROM {table} WHERE status <> 'ok'"
        for table, sign in signs.items()
    )
    # DISTINCT, because a slap may give one code for several fingers. The join drops a batch that is being deleted.
    return (
        "INSERT INTO reason_tallies (batch_id, status, code, slaps) SELECT batch_id, status, code, sum(sign) "
        f"FROM (SELECT DISTINCT * FROM ({rows}) AS rows) AS change JOIN batches ON batches.id = batch_id "
        "GROUP BY batch_id, status, code HAVING sum(sign) <> 0 "
        "ON CONFLICT (batch_id, status, code) DO UPDATE SET slaps = reason_tallies.slaps + excluded.slaps"
    )


def _count_results(rows: str) -> str:
    return (
        "INSERT INTO hourly_tallies (hour, batch_id, status, agency_id, slaps) "
        f"SELECT date_trunc('hour', now()), batch_id, status, agency_id, count(*) FROM ({rows}) AS rows "
        "WHERE status IS NOT NULL AND reviewed_at IS NULL GROUP BY batch_id, status, agency_id "
        "ON CONFLICT (hour, batch_id, status) DO UPDATE SET slaps = hourly_tallies.slaps + excluded.slaps"
    )


class ReasonTally(Base):
    """How many of a batch's slaps now have a status for a reason."""

    __tablename__ = "reason_tallies"

    batch_id: Mapped[int] = mapped_column(ForeignKey("batches.id", ondelete="CASCADE"), primary_key=True)
    status: Mapped[Status] = mapped_column(primary_key=True)
    code: Mapped[str] = mapped_column(primary_key=True)
    slaps: Mapped[int]


class HourlyTally(Base):
    """How many results the workers gave in an hour. Neither corrections nor deletions change it."""

    __tablename__ = "hourly_tallies"

    hour: Mapped[datetime] = mapped_column(primary_key=True)
    batch_id: Mapped[int] = mapped_column(primary_key=True)
    status: Mapped[Status] = mapped_column(primary_key=True)
    agency_id: Mapped[int]
    slaps: Mapped[int]


# A set operation and no join: the plan is cached from the first call, and must suit one row as well as a million.
_COLUMNS = "id, revision, batch_id, agency_id, status, reviewed_at"
_REVISED = f"SELECT {_COLUMNS} FROM new_rows EXCEPT SELECT {_COLUMNS} FROM old_rows"
Base.metadata.tables["reason_tallies"].info["ddl"] = [
    *_trigger("tally_reasons", "insert", _NEW, _count_reasons(new_rows=1)),
    *_trigger("tally_reasons", "update", f"{_NEW} {_OLD}", _count_reasons(new_rows=1, old_rows=-1)),
    *_trigger("tally_reasons", "delete", _OLD, _count_reasons(old_rows=-1)),
]
Base.metadata.tables["hourly_tallies"].info["ddl"] = [
    *_trigger("tally_hours", "insert", _NEW, _count_results("SELECT * FROM new_rows")),
    *_trigger("tally_hours", "update", f"{_NEW} {_OLD}", _count_results(_REVISED)),
]
