"""The approved schemas that one transaction writes with."""

from collections.abc import Collection

from tidegate.db import locks
from tidegate.ingest.unit_of_work import UnitOfWork
from tidegate.mirror.layout import Layout, layouts
from tidegate.mirror.tables import column_types
from tidegate.mirror.write.renamed_keys import other_key_names
from tidegate.mirror.write.writes import Target
from tidegate.reviews import store as reviews
from tidegate.reviews.store import Review


class Targets:
    """Looks up where each approved schema's rows go, and keeps that fixed until the commit."""

    def __init__(self, work: UnitOfWork) -> None:
        self._connection, self._source = work.connection, work.source
        self._approved: dict[str, list[Review]] = {}
        self._layouts: dict[str, Layout] = {}
        self._pinned: set[str] = set()
        self._targets: dict[int, Target] = {}

    def load(self, tables: Collection[str]) -> None:
        """Pin and read the approved mappings of many tables, in three statements for them all."""
        if tables:
            self._pinned |= locks.pin_mappings(self._connection, self._source.id, tables)
            self._approved |= {table: [] for table in tables}
            for review in reviews.of_tables(self._connection, self._source.id, tables, "approved"):
                self._approved[review.source_table].append(review)
            self._layouts |= layouts(self._connection, self._source.id, tables)

    def approved(self, source_table: str) -> list[Review]:
        if source_table not in self._approved:
            self.load([source_table])
        return self._approved[source_table]

    def layout(self, mirror_table: str) -> Layout:
        """Return the layout of a mirror table whose source table is loaded."""
        return self._layouts[mirror_table]

    def invalidate(self, source_table: str) -> None:
        """Drop what is cached of a table, after an approval in this transaction."""
        for review in self._approved.pop(source_table, ()):
            self._targets.pop(review.id, None)

    def get(self, source_table: str, review_id: int) -> Target | None:
        """Return the schema's target, or None if it is unapproved or an approval is changing it."""
        if review_id not in self._targets:
            approved = self.approved(source_table)
            review = next((each for each in approved if each.id == review_id), None)
            if review is None or source_table not in self._pinned:
                return None
            self._targets[review_id] = self._target(review, approved)
        return self._targets[review_id]

    def _target(self, review: Review, approved: list[Review]) -> Target:
        mapping, source = review.mapping, self._source.name
        assert mapping
        foreign = {
            column.name
            for other in approved
            if other.mapping and other.mapping.table == mapping.table
            for column in other.mapping.columns
        } - {column.name for column in mapping.columns}
        if foreign:  # Dropping an old version's column must not break the new one.
            foreign &= column_types(self._connection, source, mapping.table).keys()
        kind, key_names = review.schema.kind, other_key_names(review, approved)
        layout = self.layout(mapping.table)
        return Target(source, review.id, kind, mapping, tuple(sorted(foreign)), key_names, layout)
