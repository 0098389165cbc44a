"""The ways in which applications store a time, and which of them a column's values allow.

A number alone does not say what it counts, so a column has one stored *reading* for all its values.
A value that the reading does not make a plausible time is no time.
"""

from collections.abc import Mapping as Lookup
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from fractions import Fraction
from typing import NamedTuple

from tidegate.wire.times import Span

_UNIX = datetime(1970, 1, 1, tzinfo=UTC)
_SECOND = timedelta(seconds=1)
# Clocks that were never set begin in 1970 or 1980.
_EARLIEST_TEXT = datetime(1990, 1, 1, tzinfo=UTC)
# Later for numbers, so that a small count is no time in any reading.
_EARLIEST_NUMBER = _UNIX + 10**9 * _SECOND
_MAX_AHEAD = timedelta(days=366)
_MAX_OFFSET = timedelta(hours=14)
_SECONDS_FROM_YEAR_ONE = 62_135_596_800


class Reading(StrEnum):
    ISO_8601 = "iso8601"
    UNIX_SECONDS = "unix_seconds"
    UNIX_MILLISECONDS = "unix_milliseconds"
    UNIX_MICROSECONDS = "unix_microseconds"
    UNIX_NANOSECONDS = "unix_nanoseconds"
    DOTNET_TICKS = "dotnet_ticks"
    DOTNET_BINARY_UTC = "dotnet_binary_utc"
    DOTNET_BINARY_LOCAL = "dotnet_binary_local"
    EF_CORE_OFFSET = "ef_core_offset"
    JULIAN_DAYS = "julian_days"
    SECONDS_SINCE_2001 = "seconds_since_2001"

    def number(self, time: datetime) -> int | float:
        """Return the number that stands for a time, to the second. `iso8601` gives Unix seconds."""
        zero, per_second = _SCALES[self]
        number = Fraction(zero + (time - _UNIX) // _SECOND * per_second)
        return int(number) if number.denominator == 1 else float(number)

    def clock_time(self, number: int | float) -> datetime | None:
        """Return the time that a number stands for, to the second, or None if no calendar has it.

        It is UTC, except that `ef_core_offset` gives the time on the device's own clock.
        """
        zero, per_second = _SCALES[self]
        try:
            return _UNIX + (Fraction(number) - zero) // per_second * _SECOND
        except (OverflowError, ValueError):
            return None

    def before(self, end: datetime) -> Span:
        """Return the values that are plausible times, and before `end` in any zone."""
        is_text = self is Reading.ISO_8601
        if self is Reading.EF_CORE_OFFSET:
            end -= _MAX_OFFSET
        start = _EARLIEST_TEXT if is_text else _EARLIEST_NUMBER
        return Span(is_text, self.number(start), self.number(end))

    def plausible(self, now: datetime) -> Span:
        """Return the values that are plausible times."""
        return self.before(now + _MAX_AHEAD)


class _Scale(NamedTuple):
    zero: int | Fraction
    """The number at the start of 1970."""
    per_second: int | Fraction


UNIX_READINGS = {
    1: Reading.UNIX_SECONDS,
    10**3: Reading.UNIX_MILLISECONDS,
    10**6: Reading.UNIX_MICROSECONDS,
    10**9: Reading.UNIX_NANOSECONDS,
}
_SCALES = {
    Reading.ISO_8601: _Scale(0, 1),
    **{reading: _Scale(0, ticks) for ticks, reading in UNIX_READINGS.items()},
    Reading.DOTNET_TICKS: _Scale(_SECONDS_FROM_YEAR_ONE * 10**7, 10**7),
    # `DateTime.ToBinary` puts the kind in the two highest bits.
    Reading.DOTNET_BINARY_UTC: _Scale(_SECONDS_FROM_YEAR_ONE * 10**7 + 2**62, 10**7),
    Reading.DOTNET_BINARY_LOCAL: _Scale(_SECONDS_FROM_YEAR_ONE * 10**7 - 2**63, 10**7),
    # Tenths of a millisecond on the local clock, above 11 bits that hold the offset.
    Reading.EF_CORE_OFFSET: _Scale(_SECONDS_FROM_YEAR_ONE * 10**4 << 11, 10**4 << 11),
    Reading.JULIAN_DAYS: _Scale(Fraction("2440587.5"), Fraction(1, 86_400)),
    Reading.SECONDS_SINCE_2001: _Scale(-978_307_200, 1),
}
NUMBER_READINGS = tuple[Reading, ...](each for each in Reading if each is not Reading.ISO_8601)


def allowed_readings(plausible: Lookup[Reading, int], values: int) -> list[Reading]:
    """Return the readings that make times of most of a column's values, given each one's count."""
    return [reading for reading, count in plausible.items() if count * 2 > values]
