"""When a schedule falls due."""

import itertools
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from dateutil.relativedelta import relativedelta

REPEATS = {
    "once": None,
    "daily": relativedelta(days=1),
    "weekly": relativedelta(weeks=1),
    "monthly": relativedelta(months=1),
}


def next_time(first: datetime, zone: ZoneInfo, repeat: str, after: datetime) -> datetime | None:
    """The first due time later than `after`, in UTC, or None when there is no more.

    `first` is a wall-clock time in `zone`, and repeats keep it across changes of the clocks. A time that they skip
    comes that much later, and one that they repeat counts once. The 31st becomes the last day of a shorter month.
    """
    step = REPEATS[repeat]
    # Counting from `first` each time lets the 31st come back after February.
    wall_times = [first] if step is None else (first + step * count for count in itertools.count())
    instants = (wall.replace(tzinfo=zone).astimezone(UTC) for wall in wall_times)
    return next((instant for instant in instants if instant > after), None)
