"""Which values are old times, and how time is cut into partitions."""

from datetime import UTC, datetime, timedelta, timezone
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tidegate.mirror.rules.mapping import Interval
from tidegate.mirror.rules.partitioning import Partitioning
from tidegate.retention.rules import Expiry, expired_positions
from tidegate.schemas.readings import NUMBER_READINGS, Reading
from tidegate.schemas.rows import ColumnarRows
from tidegate.schemas.uplink import Row

CUTOFF = datetime(2026, 3, 1, 12, tzinfo=UTC)
NO_TIMES = [None, "", "soon", "2020-13-01", "0000-01-01", "2020-01-01 25:00", "1/2/2020", b"2020"]
NO_TIMES += [0, -1, 12345, 20200101, float("-inf"), "1970-01-01 00:00:07", "1980-01-06"]

times = st.datetimes(datetime(2002, 1, 1), datetime(2200, 1, 1))
near = st.integers(-200_000, 200_000).map(lambda seconds: CUTOFF + timedelta(seconds=seconds))
zones = st.integers(-12 * 4, 14 * 4).map(lambda n: timezone(timedelta(minutes=15 * n)))


def spellings(time, zone):
    naive = time.replace(tzinfo=None)
    texts = [time.astimezone(zone).isoformat(), str(naive), f"{naive.isoformat()}.000Z"]
    texts += [f"{naive} +0000 UTC", f"{time.astimezone(zone):%Y-%m-%d %H:%M:%S %z} +03 m=+0.5"]
    numbers = [(each, each.number(time)) for each in NUMBER_READINGS]
    return [*((Reading.ISO_8601, text) for text in texts), *numbers]


@given(near, zones)
def test_every_spelling_of_a_time_expires_at_the_same_moment(time, zone):
    for reading, value in spellings(time, zone):
        rows = [Row(1, "insert", {"id": 1}, {"at": value})]
        # Its number is the device's local time, which may be 14 hours behind.
        margin = timedelta(hours=14 * (reading is Reading.EF_CORE_OFFSET))
        expired = expired_positions(ColumnarRows.of(rows), Expiry("at", CUTOFF, reading))
        assert expired == [0] * (time < CUTOFF - margin), (reading, value)


@pytest.mark.parametrize(
    ("reading", "number"),
    [
        (Reading.EF_CORE_OFFSET, 1309376224542720000),
        (Reading.DOTNET_TICKS, 639343859640000000),
        (Reading.JULIAN_DAYS, 2461406.8),
        (Reading.SECONDS_SINCE_2001, 820481964),
    ],
)
def test_numbers_stand_for_the_day_that_their_writers_mean(reading, number):
    assert f"{reading.clock_time(number):%Y-%m-%d}" == "2027-01-01"


@pytest.mark.parametrize("value", NO_TIMES)
def test_what_is_no_time_never_expires(value):
    assert not any(reading.before(CUTOFF).holds(value) for reading in Reading)


def test_a_time_in_the_key_expires_its_row_but_not_a_delete():
    key = {"at": "2020-01-01"}
    rows = [Row(1, "delete", key), Row(2, "insert", key, {"v": 1})]
    assert expired_positions(ColumnarRows.of(rows), Expiry("at", CUTOFF)) == [1]


@given(times, st.sampled_from(Interval), st.sampled_from(Reading))
def test_periods_cover_all_time_once_and_their_bounds_read_back(time, interval, reading):
    cut = Partitioning("at", interval, reading)
    periods = list(cut.upcoming(time))
    assert cut.past(time).end == periods[0].start <= time < periods[0].end
    assert all(one.end == other.start for one, other in pairwise(periods))
    assert len(set(map(cut.label, periods))) == len(periods) > 1
    assert cut.parse(cut.literal(periods[0].end).strip("'")) == periods[0].end
