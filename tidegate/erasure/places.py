"""Finds the columns of the mirror and history tables that have held a device's column."""

from functools import cached_property

from tidegate.db.connections import Connection
from tidegate.erasure import store as erasure
from tidegate.erasure.models import ErasedTable
from tidegate.erasure.rules import device_names, mirror_names
from tidegate.jobs.rules import Scope
from tidegate.mirror.history.table import history_column, history_table
from tidegate.mirror.layout import layouts
from tidegate.mirror.pages import Walk
from tidegate.mirror.store import HeldColumn, load_held_columns, tables_written_from
from tidegate.mirror.tables import column_types, generation_column
from tidegate.reviews.approval import held_columns
from tidegate.reviews.store import Review, get_review
from tidegate.sources.store import Source


class Places:
    """Where the values of one of a source's tables are."""

    def __init__(self, connection: Connection, source: Source, table: str) -> None:
        self._connection, self._source, self._table = connection, source, table
        self.scope = Scope(source.id, source.name, table)

    @cached_property
    def reviews(self) -> list[Review]:
        ids = erasure.review_ids(self._connection, self._source.id, self._table)
        return [get_review(self._connection, number) for number in ids]

    @cached_property
    def _held(self) -> list[HeldColumn]:
        connection, source_id = self._connection, self._source.id
        tables = tables_written_from(connection, source_id, self._table)
        held = load_held_columns(connection, source_id, tables)
        return held + [each for review in self.reviews for each in held_columns(review.mapping)]

    def names_of(self, column: str) -> set[str]:
        """Return the devices' names for a column, given one of them or the mirror's."""
        known = {name for review in self.reviews for name in review.schema.names}
        return device_names(column, known, [(each.device_name, each.name) for each in self._held])

    def locate(self, names: list[str]) -> tuple[list[ErasedTable], list[Walk]]:
        """Return each table with its columns that have held these, and a walk over each."""
        connection, source, tables, walks = self._connection, self._source, [], []
        for table, layout in sorted(layouts(connection, source.id, [self._table]).items()):
            links = [(e.device_name, e.name) for e in self._held if e.mirror_table == table]
            if present := column_types(connection, source.name, table):
                own = (generation_column(present), layout.mirrored_at)
                columns = [name for name in present if name not in own]
                tables.append(ErasedTable(table, mirror_names(names, links, columns), 0))
                walks.append(Walk(table))
            if history := history_table(connection, source.name, table):
                links = [(name, history_column(mirrored)) for name, mirrored in links]
                kept = column_types(connection, source.name, history)
                columns = [n for n in kept if history_column(n) == n != layout.mirrored_at]
                tables.append(ErasedTable(history, mirror_names(names, links, columns), 0))
                walks.append(Walk(history, is_history=True))
        return tables, walks
