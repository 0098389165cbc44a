"""Finds what a table's `retention` means in its mirror tables, and expires their rows."""

from datetime import UTC, datetime
from typing import NamedTuple

from tidegate.mapping.retention import SAMPLE_TIME, time_column
from tidegate.mirror.expiry import delete_in_pages, exempt_devices_sql, is_before_sql
from tidegate.mirror.partitions import PartitionedTable
from tidegate.mirror.tables import run
from tidegate.store import reviews
from tidegate.store.database import Connection


class ExpiredRows(NamedTuple):
    """The rows of one mirror table whose `column`, of the type `kind`, is before `cutoff`."""

    source_id: int
    table: str
    column: str
    kind: str
    cutoff: datetime

    def delete(self, connection: Connection, relation: str, first_page: int) -> int | None:
        """Delete them from some pages of the table or a partition. Returns the next page."""
        is_old = is_before_sql(self.column, self.kind, self.cutoff)
        condition = f"{is_old} AND _device <> ALL ({exempt_devices_sql(self.source_id, '$1')})"
        return delete_in_pages(connection, relation, condition, [self.table], first_page)

    def drop_partition(self, connection: Connection, table: PartitionedTable) -> bool:
        """Drop one partition that has only such rows, and return whether there was any."""
        for relation in self._ended(connection, table):
            if not self._has_exempt(connection, relation):
                run(connection, f"LOCK TABLE ONLY {table.relation}, {relation}")
                if not self._has_exempt(connection, relation):
                    run(connection, f"DROP TABLE {relation}")
                    return True
        return False

    def undroppable(self, connection: Connection, table: PartitionedTable) -> list[str]:
        """List the partitions from which they have to be deleted row by row."""
        whole = self.column == table.partitioning.column
        found = [p.relation for p in table.partitions(connection) if not (whole and p.period)]
        return found + [
            r for r in self._ended(connection, table) if self._has_exempt(connection, r)
        ]

    def _ended(self, connection: Connection, table: PartitionedTable) -> list[str]:
        if self.column != table.partitioning.column:
            return []
        cutoff = self.cutoff.astimezone(UTC).replace(tzinfo=None)
        return [
            p.relation for p in table.partitions(connection) if p.period and p.period.end <= cutoff
        ]

    def _has_exempt(self, connection: Connection, relation: str) -> bool:
        exempt = exempt_devices_sql(self.source_id, "$1")
        query = f"SELECT FROM {relation} WHERE _device = ANY ({exempt}) LIMIT 1"
        return bool(run(connection, query, [self.table]).rowcount)


def retention_column(
    connection: Connection, source_id: int, source_table: str, wanted: str
) -> str | None:
    """Return the mirror's name for a retention's column, or None if no approved schema has it."""
    approved = reviews.of_table(connection, source_id, source_table, "approved")
    if wanted == SAMPLE_TIME and any(each.schema.kind == "telemetry" for each in approved):
        return SAMPLE_TIME
    return time_column(wanted, (each.mapping for each in approved if each.mapping))
