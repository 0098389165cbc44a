"""Settles how a new retention reads its column, shows what it would remove, and finds faults."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from tidegate.db.connections import Connection
from tidegate.errors import Invalid
from tidegate.lineages.store import follows_deletes
from tidegate.mirror.rules.mapping import NUMBER_TYPES, TIME_TYPES
from tidegate.mirror.store import maintenance_errors
from tidegate.mirror.tables import quoted, run
from tidegate.retention.rules import DELETED_AT, reading_of
from tidegate.retention.store import ExpiredEnds, ExpiredRows, retention_columns
from tidegate.reviews import store as reviews
from tidegate.schemas.readings import Reading, certain_reading, possible_readings
from tidegate.sources.rules import Policy, Retention
from tidegate.sources.store import Source
from tidegate.terminal import counted

# Ids and counters can look like times of long ago, but seldom like times of this month.
_RECENT = timedelta(days=31)
# An even sample of a column's numbers, with the largest.
_QUANTILES = "ARRAY(SELECT generate_series(1, 500) / 500::float8)"


@dataclass(frozen=True)
class RetentionPreview:
    """How a new retention reads its column, and what it does to the rows that are mirrored now."""

    table: str
    column: str
    reading: Reading
    rows: int
    expired_rows: int
    unreadable_rows: int
    summary: str


def settle_retentions(
    connection: Connection, source: Source, wanted: Policy
) -> tuple[Policy, list[RetentionPreview]]:
    """Return the policy to store in place of the source's, and a preview of each new retention.

    A retention with no reading keeps the one that its column had, or gets the only one that the
    mirrored values allow. Raises `Invalid` if they leave that open, or it could expire nothing.
    """
    tables, previews = dict(wanted.tables), []
    for table, own in wanted.tables.items():
        if not (retention := own.retention):
            continue
        old = source.policy.retention(table)
        if old and old.column == retention.column and not retention.reading:
            retention = retention.model_copy(update={"reading": old.reading})
        if retention != old:
            mirror = _Mirror(connection, source, table, retention)
            if problem := mirror.missing_column():
                raise Invalid(problem)
            if mirror.reading and retention.reading not in (None, mirror.reading):
                raise Invalid(
                    f"the mirror reads {retention.column!r} of {table!r} as {mirror.reading}, and "
                    "so does a retention: to change that, amend its review with another reading"
                )
            reading = retention.reading or mirror.reading or mirror.find_reading()
            previews.append(preview := mirror.preview(reading))
            if preview.reading not in (Reading.ISO_8601, mirror.reading):
                retention = retention.model_copy(update={"reading": preview.reading})
        tables[table] = own.model_copy(update={"retention": retention})
    return wanted.model_copy(update={"tables": tables}), previews


def retention_readings(connection: Connection, source: Source) -> dict[str, Reading]:
    """Return how each retention reads its column, by the devices' tables."""
    return {
        table: reading_of(
            own.retention, reviews.mappings_by_id(connection, source.id, table).values()
        )
        for table, own in source.policy.tables.items()
        if own.retention
    }


def retention_problems(connection: Connection, source: Source) -> dict[str, str]:
    """Return why old rows are not expired or partitions not made, by the devices' tables."""
    problems = maintenance_errors(connection, source.id)
    for table, own in source.policy.tables.items():
        if own.retention:
            mirror = _Mirror(connection, source, table, own.retention)
            if problem := mirror.missing_column() or mirror.missing_reading():
                problems[table] = problem
    return problems


class _Mirror:
    """The mirror tables of one device table, as a retention sees them."""

    def __init__(
        self, connection: Connection, source: Source, table: str, retention: Retention
    ) -> None:
        self._connection, self._source, self._table = connection, source, table
        self._retention = retention
        self._columns = retention_columns(connection, source.id, table, retention.column)
        self._now: datetime = connection.execute("SELECT now()").fetchall()[0][0]

    @property
    def reading(self) -> Reading | None:
        """The one with which the mapping makes times of the column's numbers."""
        return next((each.reading for each in self._columns.values() if each.reading), None)

    def missing_column(self) -> str | None:
        """Say so if the table is approved, and its rows cannot be expired by this column."""
        where = (self._connection, self._source.id, self._table)
        if self._columns or not reviews.of_table(*where, "approved"):
            return None
        return (
            f"the mirror of {self._table!r} has no column {self._retention.column!r} of times, "
            "numbers or text, or that name stands for two columns"
        )

    def missing_reading(self) -> str | None:
        if self.reading and (own := self._retention.reading) not in (None, self.reading):
            return f"the retention reads its column as {own}, and the mirror as {self.reading}"
        holds_numbers = any(each.type in NUMBER_TYPES for each in self._columns.values())
        return self._retention.lacks_reading if holds_numbers else None

    def find_reading(self) -> Reading:
        """Return `iso8601` for text, or the reading that a review would give the numbers."""
        values, texts, numbers = 0, 0, list[int | float]()
        for table, column in self._columns.items():
            is_time = column.within(Reading.ISO_8601.plausible(self._now))
            spread = (
                f"percentile_disc({_QUANTILES}) WITHIN GROUP (ORDER BY ({column.number})::numeric)"
            )
            parts = [_count(column.is_set), _count(is_time), spread]
            found, read, sample = self._select(table, parts, [column.device_names])
            values, texts = values + found, texts + read
            numbers += map(float, sample or ())
        possible = possible_readings(numbers, self._now)
        holds_times = texts or all(each.type in TIME_TYPES for each in self._columns.values())
        if not values or texts * 2 > values or (holds_times and not possible):
            return Reading.ISO_8601
        newest = {
            each: each.clock_time(max(filter(each.possible(self._now).holds, numbers))) or self._now
            for each in possible
        }
        reading = certain_reading(numbers, self._now)
        if reading and newest[reading] > self._now - _RECENT:
            return reading
        evidence = "most of its values are no plausible time in any reading"
        if newest:
            times = (f"as {each} it is {time:%Y-%m-%d}" for each, time in newest.items())
            evidence = f"of its newest value, {', and '.join(times)}"
        raise Invalid(
            f"it is not certain how to read {self._retention.column!r} of {self._table!r}: "
            f"{evidence}. If it holds times, set retention.reading to one of {', '.join(Reading)}"
        )

    def preview(self, reading: Reading) -> RetentionPreview:
        retention, totals = self._retention, [0, 0, 0]
        cutoff = retention.cutoff(self._now)
        for table, column in self._columns.items():
            expired = ExpiredRows(self._source.id, self._table, column, reading, cutoff)
            unreadable = f"{column.is_set} AND NOT {column.within(reading.plausible(self._now))}"
            parts = ["count(*)", _count(expired.condition), _count(unreadable)]
            found = self._select(table, parts, expired.values)
            totals = [total + count for total, count in zip(totals, found, strict=True)]
            if ended := ExpiredEnds.of(self._connection, self._source.name, table, expired):
                query = (
                    f"SELECT {_count(ended.has_ended)}, {_count(ended.condition)} "
                    f"FROM {ended.relation} AS candidate"
                )
                ((deleted, old),) = run(self._connection, query, ended.values)
                totals[:2] = totals[0] + deleted, totals[1] + old
        rows, gone, kept = totals
        which, place = "Rows", "mirror"
        if retention.column == DELETED_AT or follows_deletes(
            self._connection, self._source.id, self._table
        ):
            which, place = "Deleted rows", "record"
        summary = (
            f"{which} of {self._table} whose {retention.column} is more than "
            f"{counted(retention.days, 'day')} old are removed from the {place}. It is read as "
            f"{reading}, by which {gone:,} of {counted(rows, 'row')} would go now."
        )
        if kept:
            summary += f" Kept, as no plausible time: {kept:,}."
        if reading is Reading.ISO_8601 and not rows and retention.column != DELETED_AT:
            summary += (
                " Numbers never expire until you set retention.reading, or the mirror reads them"
                " as times."
            )
        return RetentionPreview(self._table, retention.column, reading, rows, gone, kept, summary)

    def _select(self, table: str, parts: list[str], values: list[object]) -> list[Any]:
        query = f"SELECT {', '.join(parts)} FROM {quoted(self._source.name, table)} AS candidate"
        return list(run(self._connection, query, values).fetchall()[0])


def _count(condition: str) -> str:
    return f"count(*) FILTER (WHERE {condition})"
