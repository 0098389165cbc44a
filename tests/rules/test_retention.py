"""Which values are old times, and how time is cut into partitions."""

from datetime import UTC, datetime, timedelta, timezone
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tidegate.device.protocol.times import TICKS_PER_SECOND, is_before
from tidegate.mapping.model import Interval
from tidegate.mapping.partitioning import Partitioning
from tidegate.mapping.retention import Expiry, expired_positions
from tidegate.schemas.uplink import Row

CUTOFF = datetime(2026, 3, 1, 12, tzinfo=UTC)
SECOND = int(CUTOFF.timestamp())
NO_TIMES = [None, "", "soon", "2020-13-01", "0000-01-01", "2020-01-01 25:00", "1/2/2020", b"2020"]
NO_TIMES += [0, -1, 12345, 2459000.5, 20200101, 202001011200, 20200101120000, float("-inf")]

times = st.datetimes(datetime(2002, 1, 1), datetime(2200, 1, 1))
near = st.integers(-200_000, 200_000).map(lambda seconds: CUTOFF + timedelta(seconds=seconds))
zones = st.integers(-12 * 4, 14 * 4).map(lambda n: timezone(timedelta(minutes=15 * n)))


def spellings(time, zone):
    naive = time.replace(tzinfo=None)
    texts = [time.astimezone(zone).isoformat(), str(naive), f"{naive.isoformat()}.000Z"]
    return [*texts, time.timestamp(), *(int(time.timestamp()) * n for n in TICKS_PER_SECOND)]


@given(near, zones)
def test_every_spelling_of_a_time_expires_at_the_same_moment(time, zone):
    for value in spellings(time, zone):
        rows = [Row(1, "insert", {"id": 1}, {"at": value})]
        assert expired_positions(rows, Expiry("at", CUTOFF)) == [0] * (time < CUTOFF), value


@pytest.mark.parametrize("value", NO_TIMES)
def test_what_is_no_time_never_expires(value):
    assert not is_before(value, SECOND)


def test_a_time_in_the_key_expires_its_row_but_not_a_delete():
    key = {"at": "2020-01-01"}
    rows = [Row(1, "delete", key), Row(2, "insert", key, {"v": 1})]
    assert expired_positions(rows, Expiry("at", CUTOFF)) == [1]


@given(times, st.sampled_from(Interval), st.sampled_from([None, *TICKS_PER_SECOND]))
def test_periods_cover_all_time_once_and_their_bounds_read_back(time, interval, ticks):
    cut = Partitioning("at", interval, ticks)
    periods = list(cut.upcoming(time))
    assert cut.past(time).end == periods[0].start <= time < periods[0].end
    assert all(one.end == other.start for one, other in pairwise(periods))
    assert len(set(map(cut.label, periods))) == len(periods) > 1
    assert cut.parse(cut.literal(periods[0].end).strip("'")) == periods[0].end
