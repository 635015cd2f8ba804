"""Running totals that triggers keep, so that no page counts slaps.

Each row belongs to one batch. A batch's writers already take turns, so they never wait for one another here.
"""

from datetime import datetime

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from slapline.results import Status
from slapline.store.tables.base import Base
from slapline.store.tables.triggers import SIGNS, after


def _count_reasons(event: str) -> str:
    rows = " UNION ALL ".join(
        f"SELECT batch_id, status, jsonb_path_query(reasons, '$[*].code') #>> '{{}}' AS code, id, {sign} AS sign "
        f"FROM {age}_rows WHERE status <> 'ok'"
        for age, sign in SIGNS[event].items()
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
    ddl for event in SIGNS for ddl in after(event, "slaps", "tally_reasons", "tally_reasons", _count_reasons(event))
]
Base.metadata.tables["hourly_tallies"].info["ddl"] = [
    *after("insert", "slaps", "tally_hours", "tally_hours", _count_results("SELECT * FROM new_rows")),
    *after("update", "slaps", "tally_hours", "tally_hours", _count_results(_REVISED)),
]
