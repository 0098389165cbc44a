"""How a mirror table is cut into partitions by time. All times are UTC, with no zone attached."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from msgspec import Struct

from tidegate.errors import Invalid
from tidegate.mirror.rules.mapping import (
    NUMBER_TYPES,
    TIME_TYPES,
    ColumnType,
    Interval,
    Mapping,
    PartitionChoice,
    parse_time,
)
from tidegate.retention.rules import SAMPLE_TIME
from tidegate.schemas.batch import Kind
from tidegate.schemas.readings import NUMBER_READINGS, Reading, certain_reading, possible_readings
from tidegate.schemas.values import Value

_AHEAD = {Interval.DAY: 7, Interval.WEEK: 4, Interval.MONTH: 2, Interval.YEAR: 1}
# An earlier time gets no partition, so wrong clocks cannot make tables without end.
_BEHIND = {Interval.DAY: 366, Interval.WEEK: 260, Interval.MONTH: 120, Interval.YEAR: 20}
_LABELS = {Interval.MONTH: "%Y_%m", Interval.YEAR: "%Y"}


class Period(NamedTuple):
    start: datetime
    end: datetime

    def overlaps(self, other: "Period") -> bool:
        return self.start < other.end and other.start < self.end


class Partitioning(Struct, frozen=True):
    column: str
    """By the mirror's name for it."""
    interval: Interval
    reading: Reading = Reading.ISO_8601

    def period(self, time: datetime, shift: int = 0) -> Period:
        """Return the period that holds this time, or the one `shift` periods later."""
        return Period(self._start(time, shift), self._start(time, shift + 1))

    def upcoming(self, now: datetime) -> Iterator[Period]:
        """Yield the periods that have a partition before any row needs it."""
        return (self.period(now, shift) for shift in range(_AHEAD[self.interval] + 1))

    def past(self, now: datetime) -> Period:
        """Return the time before the present period in which a row gets a partition made."""
        return Period(self._start(now, -_BEHIND[self.interval]), self._start(now, 0))

    def label(self, period: Period) -> str:
        return period.start.strftime(_LABELS.get(self.interval, "%Y_%m_%d"))

    def literal(self, time: datetime) -> str:
        """Return a time as a value of the column, in SQL."""
        if self.reading is not Reading.ISO_8601:
            return str(self.reading.number(time.replace(tzinfo=UTC)))
        return f"'{time:%Y-%m-%d} 00:00:00+00'"

    def parse(self, text: str) -> datetime | None:
        """Return the time in a value of the column as Postgres prints it, if it is one."""
        if self.reading is Reading.ISO_8601:
            return parse_time(text)
        try:
            number = int(text) if text.lstrip("-").isdigit() else float(text)
        except ValueError:
            return None
        time = self.reading.clock_time(number)
        return time and time.replace(tzinfo=None)

    def _start(self, time: datetime, shift: int) -> datetime:
        day = datetime(time.year, time.month, time.day)
        match self.interval:
            case Interval.DAY:
                return day + timedelta(days=shift)
            case Interval.WEEK:
                return day + timedelta(weeks=shift, days=-day.weekday())
            case Interval.MONTH:
                year, month = divmod(day.year * 12 + day.month - 1 + shift, 12)
                return datetime(year, month + 1, 1)
            case Interval.YEAR:
                return datetime(day.year + shift, 1, 1)


def choose_partitioning(
    choice: PartitionChoice,
    kind: Kind,
    mapping: Mapping,
    samples: Sequence[dict[str, Value]],
    now: datetime,
) -> Partitioning:
    """Follow an operator's choice. Raises `Invalid` if the column cannot hold times."""
    if kind == "telemetry" and choice.column == SAMPLE_TIME:
        return Partitioning(SAMPLE_TIME, choice.interval)
    by_name = {c.source: c for c in mapping.columns} | {c.name: c for c in mapping.columns}
    if (column := by_name.get(choice.column)) is None:
        raise Invalid(f"the mirror would have no column {choice.column!r} to partition by")
    if column.type in TIME_TYPES:
        if choice.reading in NUMBER_READINGS and choice.reading is not column.reading:
            raise Invalid(
                f"to read {choice.column!r} as {choice.reading}, give the column that reading, "
                "or a number type"
            )
        return Partitioning(column.name, choice.interval)
    if column.type not in NUMBER_TYPES:
        raise Invalid(
            f"{choice.column!r} is {column.type}: to partition by it, choose the type "
            "timestamp, timestamptz or date for it too"
        )
    numbers = [v for row in samples if isinstance(v := row.get(column.source), int | float)]
    reading = choice.reading or certain_reading(numbers, now)
    if reading is None or reading not in NUMBER_READINGS:
        allowed = possible_readings(numbers, now)
        raise Invalid(
            f"the samples do not show what the numbers in {choice.column!r} count: choose the "
            f"partition's reading from {', '.join(allowed if allowed[1:] else NUMBER_READINGS)}"
        )
    if reading == Reading.JULIAN_DAYS and column.type is ColumnType.BIGINT:
        raise Invalid(f"Julian days have fractions: give {choice.column!r} the type numeric")
    return Partitioning(column.name, choice.interval, reading)
