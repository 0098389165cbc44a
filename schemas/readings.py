"""The ways in which applications store a time, and which of them a column's values allow.

A number alone does not say what it counts, so a column has one stored *reading* for all its values.
Typed columns, retention and partitioning all read times with this module.
"""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from fractions import Fraction
from functools import cache
from typing import NamedTuple

from tidegate.wire.times import Span, match_time

_UNIX = datetime(1970, 1, 1, tzinfo=UTC)
_SECOND = timedelta(seconds=1)
# Clocks that were never set begin in 1970 or 1980.
_EARLIEST_TEXT = datetime(1990, 1, 1, tzinfo=UTC)
# Later for numbers, so that a small count is no time in any reading.
_EARLIEST_NUMBER = _UNIX + 10**9 * _SECOND
_MAX_AHEAD = timedelta(days=366)
_MAX_OFFSET = timedelta(hours=14)
_SECONDS_FROM_YEAR_ONE = 62_135_596_800
_YEAR = timedelta(days=366)
_LATEST = datetime(2100, 1, 1, tzinfo=UTC)
_NAIVE_UNIX, _MICROSECOND = datetime(1970, 1, 1), timedelta(microseconds=1)
_DAY_MS, _JULIAN_UNIX_MS = 86_400_000, 210_866_760_000_000
# Python alone would also read a long number as a time, and `10.5` as half a second past ten.
_match_rare_time = re.compile(
    r"\d{4}-?(?:\d\d-?\d\d|W\d\d(?:-?\d)?)"
    r"(?:[^\d+.Z-](?:[01]\d|2[0-3])(?::?\d\d(?::?\d\d(?:[.,]\d+)?)?)?"
    r" ?(?:Z|[+-]\d\d(?::?\d\d){0,2})?)?",
    re.ASCII,
).fullmatch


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

    def possible(self, now: datetime) -> Span:
        """Return the numbers that could be times, such as a date of birth or of expiry."""
        return Span(False, _usual(self).start, self.number(now + 10 * _YEAR))

    def time_of(self, number: int | float) -> datetime | None:
        """Return a number's time in UTC, to the microsecond and with no zone attached.

        It is None if the number is plainly in another reading, as seconds among milliseconds are.
        """
        if not _usual(self).holds(number) and any(each.holds(number) for each in _rivals(self)):
            return None
        zero, per_second = _SCALES[self]
        try:
            if self is Reading.JULIAN_DAYS:  # SQLite counts them in whole milliseconds.
                micros = (round(number * _DAY_MS) - _JULIAN_UNIX_MS) * 1000
            elif self is Reading.EF_CORE_OFFSET:
                local, bits = divmod(int(number - zero), 2048)
                minutes = bits - 2048 * (bits >= 1024)
                micros = local * 100 - minutes * 60 * 10**6
            elif isinstance(number, int):
                micros = (number - zero) * 10**6 // per_second
            else:
                micros = round((Fraction(number) - zero) * 10**6 / per_second)
            return _NAIVE_UNIX + micros * _MICROSECOND
        except (OverflowError, ValueError):
            return None

    def number_of(self, time: datetime) -> int | float:
        """Return the number for a time from `time_of`. It is an integer if it is whole."""
        micros = (time - _NAIVE_UNIX) // _MICROSECOND
        if self is Reading.JULIAN_DAYS:
            days = (micros / 1000 + _JULIAN_UNIX_MS) / _DAY_MS
            return int(days) if days.is_integer() else days
        zero, per_second = _SCALES[self]
        millionths = int(zero * 10**6 + micros * per_second)
        return millionths / 10**6 if millionths % 10**6 else millionths // 10**6

    def iso_texts(self, numbers: Sequence[int]) -> list[str] | None:
        """Return `time_of` for many integers, as text. None unless all come back exactly."""
        zero, per_second = _SCALES[self]
        usual = _usual(self)
        if self not in _WHOLE_MICROS or not usual.start <= min(numbers) <= max(numbers) < usual.end:
            return None
        unit = _SECOND / int(per_second)
        start = _NAIVE_UNIX - int(zero) * unit
        return [(start + unit * number).isoformat() for number in numbers]

    def in_sql(self, time: str) -> str:
        """Return the SQL for `number_of`, given that of a time."""
        zero, per_second = map(Fraction, _SCALES[self])
        scaled = f"extract(epoch FROM {time}) * {per_second.numerator} / {per_second.denominator}"
        return f"({zero.numerator}::numeric / {zero.denominator} + {scaled})"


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
_WHOLE_MICROS = {
    reading for reading, scale in _SCALES.items() if scale.per_second in (1, 10**3, 10**6)
}
NUMBER_READINGS = tuple[Reading, ...](each for each in Reading if each is not Reading.ISO_8601)


def possible_readings(numbers: Sequence[int | float], now: datetime) -> list[Reading]:
    """Return the readings in which most of these numbers could be times."""
    return [each for each in NUMBER_READINGS if _holds_most(each.possible(now), numbers)]


def plausible_readings(numbers: Sequence[int | float], now: datetime) -> list[Reading]:
    """Return the readings that make plausible times of most of these numbers."""
    return [each for each in NUMBER_READINGS if _holds_most(each.plausible(now), numbers)]


def _holds_most(span: Span, numbers: Sequence[int | float]) -> bool:
    return sum(map(span.holds, numbers)) * 2 > len(numbers)


def certain_reading(numbers: Sequence[int | float], now: datetime) -> Reading | None:
    """Return the reading that makes these numbers plausible times, if no other is possible."""
    possible = possible_readings(numbers, now)
    return (
        possible[0] if len(possible) == 1 and possible == plausible_readings(numbers, now) else None
    )


def read_time(text: str) -> datetime | None:
    """Return the time in a device's text, as `time_of` does. A text without a zone is UTC."""
    if not (found := match_time(text)):
        return None
    _, _, _, _, _, _, sign, hours, minutes = found.groups()
    try:
        if not sign:
            return datetime.fromisoformat(text.rstrip("Z "))
        local = datetime.fromisoformat(text[: found.start(7)].rstrip())
        offset = timedelta(hours=int(hours), minutes=int(minutes or 0))
        return local + offset if sign == "-" else local - offset
    except (ValueError, OverflowError):  # The 30th of February, say.
        return None


def read_any_time(text: str) -> datetime | None:
    """Like `read_time`, and for ISO 8601's rarer forms too, which a retention does not read."""
    if (usual := read_time(text)) or not _match_rare_time(text := text.strip()):
        return usual
    try:
        time = datetime.fromisoformat(text)
        return time.astimezone(UTC).replace(tzinfo=None) if time.tzinfo else time
    except (ValueError, OverflowError):
        return None


@cache
def _usual(reading: Reading) -> Span:
    """Return a reading's numbers up to 2100, without those so near zero that they may be counts."""
    is_apple = reading is Reading.SECONDS_SINCE_2001
    start = datetime(2002, 1, 1, tzinfo=UTC) if is_apple else _UNIX + _YEAR
    return Span(False, reading.number(start), reading.number(_LATEST))


@cache
def _rivals(reading: Reading) -> list[Span]:
    # Seconds since 2001 are no rival: an unset clock gives such numbers in any reading.
    others = set(NUMBER_READINGS) - {reading, Reading.SECONDS_SINCE_2001}
    return [each.before(_LATEST) for each in others]
