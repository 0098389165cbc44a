"""Makes and drops the partitions of a mirror table.

A row whose period has no partition waits in the default partition. Postgres allows no primary key
over the whole table that leaves out the time, so each partition has its own.
"""

import re
from collections.abc import Container, Iterator
from datetime import datetime
from typing import NamedTuple

from tidegate.db.connections import Connection, load_queries
from tidegate.mirror.row_security import follow_mirror
from tidegate.mirror.rules.mapping import free_name
from tidegate.mirror.rules.partitioning import Partitioning, Period
from tidegate.mirror.tables import names_in_use, quoted, run

_SQL = load_queries(__name__)
_BOUNDS = re.compile(r"FOR VALUES FROM \('?(.*?)'?\) TO \('?(.*?)'?\)")


class Partition(NamedTuple):
    relation: str
    """Quoted, with its schema."""
    is_default: bool
    period: Period | None
    """None for the default partition, and for one that somebody made with an open end."""


class PartitionedTable(NamedTuple):
    source: str
    name: str
    partitioning: Partitioning

    @property
    def relation(self) -> str:
        return quoted(self.source, self.name)

    def first_partitions(self, now: datetime, taken: Container[str]) -> Iterator[str]:
        """Yield the DDL that follows the table's own `CREATE TABLE`."""
        # A publication may send changes under the table's name, and it has no key.
        yield f"ALTER TABLE {self.relation} REPLICA IDENTITY FULL"
        for period in (None, *self.partitioning.upcoming(now)):
            yield from self._create(period, taken)

    def partitions(self, connection: Connection) -> list[Partition]:
        found = []
        for schema, name, bounds in connection.execute(_SQL["list"], [self.relation]):
            texts = match.groups() if (match := _BOUNDS.fullmatch(bounds)) else ("", "")
            start, end = map(self.partitioning.parse, texts)
            period = Period(start, end) if start and end else None
            found.append(Partition(quoted(schema, name), bounds == "DEFAULT", period))
        return found

    def add_next(self, connection: Connection, now: datetime) -> bool:
        """Make one partition that is missing, and return whether there was any."""
        present = self.partitions(connection)
        default = next((each.relation for each in present if each.is_default), None)
        if default is None:
            self._run_create(connection, None)
            return True
        covered = [each.period for each in present if each.period]
        for period in self._wanted(connection, default, now):
            if not any(map(period.overlaps, covered)):
                self._add(connection, default, period)
                return True
        return False

    def _wanted(self, connection: Connection, default: str, now: datetime) -> Iterator[Period]:
        """Yield the upcoming periods, and then past ones that have rows waiting, newest first."""
        yield from self.partitioning.upcoming(now)
        left = self.partitioning.past(now)
        while True:
            ((newest,),) = run(connection, self._statement("newest", default, left))
            if not (newest and (time := self.partitioning.parse(newest))):
                return
            yield (period := self.partitioning.period(time))
            left = Period(left.start, period.start)

    def _add(self, connection: Connection, default: str, period: Period) -> None:
        """Make a partition. Postgres refuses while its rows are in the default one."""
        run(connection, f"LOCK TABLE ONLY {self.relation}, {default}")
        if not run(connection, self._statement("newest", default, period)).fetchall()[0][0]:
            self._run_create(connection, period)
            return
        stored = connection.execute(_SQL["stored_columns"], [self.relation])
        columns = ", ".join(quoted(name) for (name,) in stored)
        run(connection, self._statement("take_out", default, period, columns))
        self._run_create(connection, period)
        run(connection, self._statement("put_back", default, period, columns))

    def _run_create(self, connection: Connection, period: Period | None) -> None:
        for statement in self._create(period, names_in_use(connection, self.source)):
            run(connection, statement)
        follow_mirror(connection, self.source, self.name)

    def _create(self, period: Period | None, taken: Container[str]) -> list[str]:
        label, bounds = "default", "DEFAULT"
        if period:
            label = self.partitioning.label(period)
            bounds = "FOR VALUES FROM ({}) TO ({})".format(*map(self.partitioning.literal, period))
        name = quoted(self.source, free_name(f"{self.name}__{label}", taken))
        return [
            f"CREATE TABLE {name} PARTITION OF {self.relation} (PRIMARY KEY (_device, _key))\n"
            f"    {bounds}",
            f"ALTER TABLE {name} REPLICA IDENTITY FULL",
        ]

    def _statement(self, name: str, default: str, period: Period, columns: str = "") -> str:
        start, end = map(self.partitioning.literal, period)
        names = {"table": self.relation, "default": default, "columns": columns}
        column = quoted(self.partitioning.column)
        return _SQL[name].decode().format(column=column, start=start, end=end, **names)
