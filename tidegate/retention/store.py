"""Removes expired rows from mirror and history tables, a few pages at a time.

It walks a table in its order on disk, so it needs no index, which every write would pay for.
"""

from datetime import UTC, datetime
from typing import NamedTuple

from tidegate.corrections.corrector import Corrector
from tidegate.db.connections import Connection, load_queries
from tidegate.mirror.history.table import history_column, history_table
from tidegate.mirror.layout import layouts
from tidegate.mirror.rules.mapping import NUMBER_TYPES, RESIDUE, TIME_TYPES, ColumnType
from tidegate.mirror.schema.partitions import PartitionedTable
from tidegate.mirror.store import MirrorTable
from tidegate.mirror.tables import column_types, quoted, run
from tidegate.retention.rules import DELETED_AT, SAMPLE_TIME, column_reading, time_column
from tidegate.reviews import store as reviews
from tidegate.schemas.readings import Reading
from tidegate.wire.times import GO_SUFFIX, ISO_TIME, Span

PAGES_AT_ONCE = 256

_SQL = load_queries(__name__)
_LOCKED = "ctid = ANY ($1::tid[])"


def in_pages(first_page: int) -> str:
    """Return the condition that a row is in the pages of one step."""
    return f"ctid >= '({first_page},0)' AND ctid < '({first_page + PAGES_AT_ONCE},0)'"


def _lock_in_pages(
    connection: Connection, relation: str, condition: str, values: list[object], first_page: int
) -> list[str]:
    """Lock the rows of some pages that meet a condition, and return the values for `_LOCKED`.

    The condition can call the row `candidate`. A row that somebody has locked is left for later.
    """
    wanted = f"{in_pages(first_page)} AND {condition}"
    query = _SQL["lock"].decode().format(table=relation, condition=wanted)
    return [places for (places,) in run(connection, query, values) if places]


def _next_page(connection: Connection, relation: str, first_page: int) -> int | None:
    ((pages,),) = connection.execute(_SQL["pages"], [relation])
    return end if (end := first_page + PAGES_AT_ONCE) < pages else None


class TimeColumn(NamedTuple):
    """The column of one mirror table that a retention reads.

    Its SQL reads the value that the device sent, which is in `_exact` if the column does not give
    it back. It takes `device_names` as `$1`.
    """

    name: str
    type: str
    device_names: list[str]
    reading: Reading | None = None
    """That of the mappings, if the devices write the column's times as numbers."""
    numbered: tuple[tuple[int, Reading], ...] = ()
    """The reviews of the schemas that do so, each with its reading."""
    has_residue: bool = False

    @property
    def number(self) -> str:
        """The SQL for the value if it is a number, or else NULL."""
        own = f"{quoted(self.name)}::numeric" if self.type in NUMBER_TYPES else "NULL"
        if self.numbered:
            name, more = quoted(self.name), ""
            if self.has_residue:
                more = f" + coalesce(({self._kept_in(RESIDUE)} #>> '{{}}')::numeric, 0)"
            cases = (
                f"WHEN {review} THEN {each.in_sql(name)}{more}" for review, each in self.numbered
            )
            own = f"CASE _schema {' '.join(cases)} END"
        return self._sent("number", own, f"({self._exact})::numeric")

    @property
    def is_set(self) -> str:
        return f"({quoted(self.name)} IS NOT NULL OR {self._exact} IS NOT NULL)"

    def within(self, span: Span) -> str:
        """Return the condition that `span.holds` the value. Verify relies on the two agreeing."""
        value, start, end = self.number, repr(span.start), repr(span.end)
        if span.is_text:
            own = f"{quoted(self.name)}::timestamptz" if self.type in TIME_TYPES else "NULL"
            if self.numbered:
                listed = ", ".join(str(review) for review, _ in self.numbered)
                own = f"CASE WHEN _schema NOT IN ({listed}) THEN {own} END"
            if self.type == ColumnType.TEXT:
                own = _parsed(quoted(self.name))
            value = self._sent("string", own, _parsed(f"({self._exact} #>> '{{}}')"))
            start, end = f"to_timestamp({start})", f"to_timestamp({end})"
        # Unlike two comparisons, a range computes the value once.
        kind, end = ("tstzrange" if span.is_text else "numrange"), f"greatest({start}, {end})"
        return f"coalesce({value} <@ {kind}({start}, {end}), false)"

    @property
    def _exact(self) -> str:
        return self._kept_in("_exact")

    def _kept_in(self, column: str) -> str:
        places = range(1, max(len(self.device_names), 1) + 1)
        return f"coalesce({', '.join(f'{column} -> ($1::text[])[{n}]' for n in places)})"

    def _sent(self, json_type: str, own: str, exact: str) -> str:
        return (
            f"CASE WHEN {self._exact} IS NULL THEN {own} "
            f"WHEN jsonb_typeof({self._exact}) = '{json_type}' THEN {exact} END"
        )


class ExpiredRows(NamedTuple):
    """The rows of one table's mirror whose `column`, in this reading, is before `cutoff`."""

    source_id: int
    source_table: str
    column: TimeColumn
    reading: Reading
    cutoff: datetime

    @property
    def condition(self) -> str:
        """The SQL that says whether the row `candidate` is one of them. It takes `values`."""
        is_old = self.column.within(self.reading.before(self.cutoff))
        return _SQL["is_expired"].decode().format(is_old=is_old, source_id=self.source_id)

    @property
    def values(self) -> list[object]:
        return [self.column.device_names, self.source_table]

    def delete(
        self, connection: Connection, corrector: Corrector, table: str, relation: str, page: int
    ) -> int | None:
        """Delete them from some pages of a table or its partition. Returns the next page."""
        if locked := _lock_in_pages(connection, relation, self.condition, self.values, page):
            corrector.delete([table], _LOCKED, locked, partition=relation)
        return _next_page(connection, relation, page)

    def count_unreadable(
        self, connection: Connection, relation: str, first_page: int, now: datetime
    ) -> tuple[int, int]:
        """Count the values in some pages that are no plausible time, and the numbers among them."""
        column = self.column
        query = (
            f"SELECT count(*), count({column.number}) FROM {relation} WHERE {in_pages(first_page)} "
            f"AND {column.is_set} AND NOT {column.within(self.reading.plausible(now))}"
        )
        ((values, numbers),) = run(connection, query, [column.device_names])
        return values, numbers

    def drop_partition(
        self, connection: Connection, corrector: Corrector, table: PartitionedTable, by_row: bool
    ) -> bool:
        """Drop one partition that has only such rows, and return whether there was any.

        With `by_row`, somebody has to be told of each row, so it drops only an empty one.
        """
        for relation in self._ended(connection, table):
            if not self._has_to_stay(connection, relation, by_row):
                run(connection, f"LOCK TABLE {relation} IN SHARE MODE")  # Queries go on.
                if not self._has_to_stay(connection, relation, by_row):
                    corrector.before_drop(table.name, relation)
                    run(connection, f"LOCK TABLE ONLY {table.relation}, {relation}")
                    run(connection, f"DROP TABLE {relation}")
                    return True
        return False

    def undroppable(
        self, connection: Connection, table: PartitionedTable, by_row: bool
    ) -> list[str]:
        """List the partitions from which they have to be deleted row by row."""
        cut = table.partitioning
        reading = self.column.reading or cut.reading
        whole = (self.column.name, self.reading) == (cut.column, reading)
        found = [p.relation for p in table.partitions(connection) if not (whole and p.period)]
        ended = self._ended(connection, table)
        return found + [each for each in ended if self._has_to_stay(connection, each, by_row)]

    def _ended(self, connection: Connection, table: PartitionedTable) -> list[str]:
        if self.column.name != table.partitioning.column:
            return []
        cutoff = self.cutoff.astimezone(UTC).replace(tzinfo=None)
        return [
            p.relation for p in table.partitions(connection) if p.period and p.period.end <= cutoff
        ]

    def _has_to_stay(self, connection: Connection, relation: str, by_row: bool) -> bool:
        if by_row:
            return bool(run(connection, f"SELECT FROM {relation} LIMIT 1").rowcount)
        query = f"SELECT FROM {relation} AS candidate WHERE NOT ({self.condition}) LIMIT 1"
        return bool(run(connection, query, self.values).rowcount)


def retention_columns(
    connection: Connection, source_id: int, source_table: str, wanted: str
) -> dict[str, TimeColumn]:
    """Return a retention's column in each mirror table that an approved schema writes it to."""
    approved = reviews.of_table(connection, source_id, source_table, "approved")
    mappings = [each.mapping for each in approved if each.mapping]
    name = time_column(wanted, mappings)
    if wanted == SAMPLE_TIME and any(each.schema.kind == "telemetry" for each in approved):
        name = SAMPLE_TIME
    if name is None and wanted == DELETED_AT:
        name = "_tg_deleted_at"
    if name is None:
        return {}
    sent = sorted({c.source for mapping in mappings for c in mapping.columns if c.name == name})
    numbered = tuple(
        (each.id, column.regular_reading)
        for each in approved
        for column in (each.mapping.columns if each.mapping else ())
        if column.name == name and column.regular_reading
    )
    found = {}
    for table, layout in sorted(layouts(connection, source_id, [source_table]).items()):
        if kind := column_types(connection, approved[0].source, table).get(name):
            read = (
                (column_reading(wanted, mappings), numbered) if kind in TIME_TYPES else (None, ())
            )
            found[table] = TimeColumn(name, kind, sent, *read, layout.has_residue)
    return found


class ExpiredEnds(NamedTuple):
    """The ended rows in a history table whose time is before a retention's cutoff."""

    history: str
    relation: str
    has_ended: str
    """The SQL that says whether an entry is an ended row's last."""
    condition: str
    """The SQL that also says whether that row is expired. It takes `values`."""
    values: list[object]

    @classmethod
    def of(
        cls, connection: Connection, source: str, table: str, expired: ExpiredRows
    ) -> "ExpiredEnds | None":
        """Return those of a mirror table, or None if it has no record to read the time from."""
        if not (history := history_table(connection, source, table)):
            return None
        present, column = column_types(connection, source, history), expired.column
        column = column._replace(name=history_column(column.name))
        if "_tg_ended_by" not in present or present.get(column.name) != column.type:
            return None
        span = expired.reading.before(expired.cutoff)
        is_old = column.within(span)
        if column.name == "_tg_deleted_at":  # An entry from before there was a record lacks it.
            recorded = column._replace(name="_recorded_at").within(span)
            is_old = f"CASE WHEN _tg_row IS NULL THEN {recorded} ELSE {is_old} END"
        ((record_from,),) = connection.execute(_SQL["record_from"], [expired.source_id, table])
        has_ended = _SQL["has_ended"].decode().format(record_from=record_from)
        condition = f"{has_ended} AND {is_old}"
        return cls(history, quoted(source, history), has_ended, condition, [column.device_names])

    def delete(self, connection: Connection, corrector: Corrector, first_page: int) -> int | None:
        """Delete those of some pages, with their versions. Returns the next page, if any."""
        wanted = f"{in_pages(first_page)} AND {self.condition}"
        query = _SQL["with_versions"].decode().format(history=self.relation, condition=wanted)
        if ids := [each for (each,) in run(connection, query, self.values) if each]:
            corrector.delete([self.history], "_history_id = ANY ($1::bigint[])", ids)
        return _next_page(connection, self.relation, first_page)


def _parsed(text: str) -> str:
    return _SQL["parse_time"].decode().format(text=text, pattern=ISO_TIME, suffix=GO_SUFFIX)


class ExpiredVersions(NamedTuple):
    """The entries of a mirror's history table that no reading since `cutoff` needs.

    These are only versions that `history = "all"` wrote, never a displaced row. The table can still
    be read as it was at any moment since the cutoff. So a version is removed only if it had been
    replaced by then, according to the history table or to the mirror.
    """

    source: str
    table: MirrorTable
    history: str
    mirrored_at: str | None
    cutoff: datetime
    record_from: int | None = None
    """The last entry from before there was a record, if deleted rows are kept."""

    @property
    def relation(self) -> str:
        return quoted(self.source, self.history)

    def delete(self, connection: Connection, corrector: Corrector, first_page: int) -> int | None:
        """Delete them from some pages of the history table. Returns the next page, if any."""
        # A write that has found a row's last version must not lose it before adding the next.
        lock = self._statement("lock_writers", pages=in_pages(first_page))
        found = run(connection, lock, [self.cutoff, self.table.source_id, self.table.source_table])
        busy = [device for (device,) in found]
        written = quoted("mirror", self.mirrored_at) if self.mirrored_at else "NULL::timestamptz"
        is_in_record = "false"
        if self.record_from is not None:
            is_in_record = f"(_tg_ended_by IS NOT NULL OR _history_id <= {self.record_from})"
        parts = {"written": written, "is_in_record": is_in_record}
        condition = self._statement("is_expired_version", **parts)
        values = [self.cutoff, busy]
        if locked := _lock_in_pages(connection, self.relation, condition, values, first_page):
            if self.record_from is None:  # The record may show rows that were deleted earlier.
                corrector.delete([self.history], f"{_LOCKED} AND _op = 'delete'", locked)
            run(connection, f"DELETE FROM {self.relation} WHERE {_LOCKED}", locked)
        return _next_page(connection, self.relation, first_page)

    def _statement(self, name: str, **parts: str) -> str:
        mirror, is_version = quoted(self.source, self.table.name), _SQL["is_version"].decode()
        return (
            _SQL[name]
            .decode()
            .format(history=self.relation, mirror=mirror, is_version=is_version, **parts)
        )


class Replication(NamedTuple):
    """What logical replication does with a partitioned mirror."""

    is_published: bool
    stalled_by_partitions: list[str]
    """The publications that would send a new partition's rows to a subscriber that lacks it."""


def replication_of(connection: Connection, table: PartitionedTable) -> Replication:
    found = connection.execute(_SQL["publications"], [table.source, table.relation]).fetchall()
    return Replication(bool(found), [name for name, stalls in found if stalls])
