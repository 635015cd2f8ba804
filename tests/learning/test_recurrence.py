from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from slapline.services.learning.recurrence import next_time

at = datetime.fromisoformat


@pytest.mark.parametrize(
    ("first", "zone", "repeat", "after", "expected"),
    [
        ("2027-01-05T02:00", "Asia/Kolkata", "once", "2027-01-01T00:00Z", "2027-01-04T20:30Z"),
        ("2027-01-05T02:00", "Asia/Kolkata", "once", "2027-01-04T20:30Z", None),
        # New York's clocks skip 02:30 on 14 March 2027, and show 01:30 twice on 7 November.
        ("2027-03-01T02:30", "America/New_York", "daily", "2027-03-13T07:30Z", "2027-03-14T07:30Z"),
        ("2027-03-01T02:30", "America/New_York", "daily", "2027-03-14T07:30Z", "2027-03-15T06:30Z"),
        ("2027-11-01T01:30", "America/New_York", "daily", "2027-11-07T05:30Z", "2027-11-08T06:30Z"),
        ("2027-03-22T09:00", "Europe/Berlin", "weekly", "2027-03-22T08:00Z", "2027-03-29T07:00Z"),
        ("2027-01-31T00:00", "UTC", "monthly", "2027-02-01T00:00Z", "2027-02-28T00:00Z"),
        ("2027-01-31T00:00", "UTC", "monthly", "2027-02-28T00:00Z", "2027-03-31T00:00Z"),
    ],
)
def test_known_times(first, zone, repeat, after, expected):
    assert next_time(at(first), ZoneInfo(zone), repeat, at(after)) == (expected and at(expected))


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    first=st.datetimes(at("2026-01-01"), at("2027-01-01")),
    zone=st.timezones(),
    after=st.datetimes(at("2027-01-03"), at("2028-01-01"), timezones=st.just(UTC)),
)
def test_a_daily_schedule_neither_skips_nor_doubles_a_day(first, zone, after):
    due = next_time(first, zone, "daily", after)
    following = next_time(first, zone, "daily", due)
    assert timedelta(0) < due - after <= timedelta(hours=26)
    assert timedelta(hours=22) <= following - due <= timedelta(hours=26)
