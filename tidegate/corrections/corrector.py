"""Changes and deletes mirrored rows for an amendment, an erasure, a purge or an expiry.

A consumer of row events gets a `u` or a `d` for each row. An incremental model finds a new
`_mirrored_at` on a changed row, and a line in the view `_corrections` for those that have gone.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from collections.abc import Mapping as Lookup
from datetime import datetime
from functools import cached_property

from msgspec import convert

from tidegate.db import clock
from tidegate.db.connections import Connection, load_queries
from tidegate.db.faults import blame_database
from tidegate.lineages.rules.state import Lineage
from tidegate.lineages.rules.versions import Image, Origin, Reason, readings, removals
from tidegate.mirror.history.full_history import record_baseline
from tidegate.mirror.history.table import changed_at, history_table
from tidegate.mirror.layout import layouts
from tidegate.mirror.read import reads
from tidegate.mirror.read.images import UNMAPPED, Wanted, image_of
from tidegate.mirror.rules.mapping import Mapping
from tidegate.mirror.tables import column_types, existing, quoted, run
from tidegate.reviews import store as reviews
from tidegate.row_events import store as row_topics
from tidegate.row_events.publisher import RowEncoder, RowPublisher, ensure_row_topic
from tidegate.row_events.rules.fields import Published
from tidegate.sources.store import Source

_SQL = load_queries(__name__)

_Keys = dict[str, list[str]]
"""By device."""


class Corrector:
    """Works on the mirror and history tables of one of a source's tables, in one transaction.

    In an amendment, `was` is how the rows were published before it, and `unwritten` has by review
    where the mirror still holds the columns that it left out.
    """

    def __init__(
        self,
        connection: Connection,
        source: Source,
        source_table: str,
        reason: Reason,
        was: Published | None = None,
        unwritten: Lookup[int, Mapping] | None = None,
    ) -> None:
        self._connection, self._source, self._source_table = connection, source, source_table
        self._reason, self._was, self._now = reason, was, clock.now()
        self._recording = source.policy.recording(source_table)
        self._unwritten = unwritten or {}
        self._layouts = layouts(connection, source.id, [source_table])
        self._mirrors = sorted(existing(connection, source.name, list(self._layouts)))
        self.publishes = self._recording.row_events and bool(self._mirrors)
        self.publishes &= was is None or was.field_count > 0
        if self.publishes and source.deleted_at:
            self.publishes = bool(row_topics.find(connection, source.name, source_table))

    @cached_property
    def _mappings(self) -> dict[int, Mapping]:
        found = self._connection.execute(_SQL["mappings"], [self._source.id, self._source_table])
        return {number: convert(each, Mapping) for number, each in found}

    @cached_property
    def _publisher(self) -> RowPublisher:
        connection, table = self._connection, self._source_table
        if approved := reviews.of_table(connection, self._source.id, table, "approved"):
            topic = ensure_row_topic(connection, approved)
        else:  # A deleted source lists no reviews. Its topics stay as they were.
            topic = row_topics.lock_or_create(connection, self._source.name, table)
        encoder = RowEncoder(topic.fields, self._mappings, self._now, self._was)
        return RowPublisher(connection, topic, encoder)

    @cached_property
    def _mirror_of(self) -> dict[str, str]:
        """The mirror of each mirror and history table."""
        where = (self._connection, self._source.name)
        found = {history_table(*where, name) or name: name for name in self._mirrors}
        return found | {name: name for name in self._mirrors}

    def is_behind(self) -> bool:
        """Return whether so many row events wait for Kafka that this work should wait too."""
        return self.publishes and self._publisher.is_behind(self._source.policy.row_outbox_bytes)

    @property
    def lane(self) -> tuple[str | None, int]:
        """The topic of its row events, if it has any, and how many bytes of them may wait."""
        topic = self._publisher.topic if self.publishes else None
        return topic, self._source.policy.row_outbox_bytes

    def update(
        self, table: str, where: str, values: Sequence[object] = (), changes: Sequence[str] = ()
    ) -> int:
        """Mark rows of a mirror or history table as changed, make any `changes`, and count them."""
        is_mirror, stamp = table in self._mirrors, self._stamp(table)
        if is_mirror and stamp and self._recording.history == "all":
            # The history table has to know since when a row has stood, and that time now changes.
            own = self._keys(table, where, values)
            wanted = [Wanted(device, [table], keys) for device, keys in own.items()]
            if wanted and self._layouts[table].has_record:
                record_baseline(self._connection, self._source.name, table, stamp, wanted)
        if stamp:
            changes = [*changes, f"{quoted(stamp)} = statement_timestamp()"]
        if not changes:
            return self.republish(table, where, values)
        update = f"UPDATE {self._quoted(table)} SET {', '.join(changes)} WHERE {where}"
        if not (is_mirror and self.publishes):
            return run(self._connection, update, values).rowcount
        changed = run(self._connection, f"{update} RETURNING _device, _key", values).fetchall()
        self._publish_updates(table, _by_device(changed))
        return len(changed)

    def republish(self, table: str, where: str, values: Sequence[object] = ()) -> int:
        """Publish rows whose events would now be different, though the mirror is the same."""
        keys = self._keys(table, where, values) if self.publishes and table in self._mirrors else {}
        self._publish_updates(table, keys)
        return sum(map(len, keys.values()))

    def delete(
        self,
        tables: Sequence[str],
        where: str,
        values: Sequence[object] = (),
        *,
        device: str | None = None,
        partition: str | None = None,
    ) -> int:
        """Delete rows from mirror or history tables, and count them.

        Nobody else may change those rows meanwhile. Name the `device` if they are all of one, and a
        quoted `partition` of the one table if `where` is about that.
        """
        for table in tables:
            if self.publishes and table in self._mirrors:
                self._publish_deletes(table, self._keys(table, where, values, partition))
        total = 0
        for table in tables:
            gone = f"DELETE FROM {partition or self._quoted(table)} WHERE {where}"
            query = f"WITH gone AS ({gone} RETURNING *) {self._tally(table)} FROM gone"
            ((count, through),) = run(self._connection, query, values)
            if count:
                self.note(table, device, through)
            total += count
        return total

    def before_drop(self, table: str, partition: str) -> None:
        """Note that a quoted partition goes with its rows. It publishes nothing."""
        ((count, through),) = run(self._connection, f"{self._tally(table)} FROM {partition}")
        if count:
            self.note(table, None, through)

    def before_purge(self, table: str, where: str) -> None:
        """Publish a delete for each of these rows, since their mirror is about to be dropped."""
        self._publish_deletes(table, self._keys(table, where))

    def note(self, table: str, device: str | None = None, through: datetime | None = None) -> None:
        """Have models read a table's rows again: all or a device's, mirrored through a time."""
        where = {"source_id": self._source.id, "table": self._mirror_of.get(table, table)}
        line = {"device": device, "through": through, "reason": self._reason.value}
        with blame_database():
            self._connection.execute(_SQL["note"], where | line)

    def _stamp(self, table: str) -> str | None:
        """Return the table's name for `_mirrored_at`, if it has the column."""
        layout = self._layouts.get(self._mirror_of.get(table, ""))
        name = layout.mirrored_at if layout else None
        return name if name in column_types(self._connection, self._source.name, table) else None

    def _tally(self, table: str) -> str:
        """Begin a query for the number of rows, and the latest `_mirrored_at` that they show."""
        stamp = self._stamp(table)
        time = quoted(stamp) if stamp else "NULL"
        if table not in self._mirrors:
            time = changed_at(stamp)
        return f"SELECT count(*), coalesce(max({time}::timestamptz), 'epoch')"

    def _keys(
        self, table: str, where: str, values: Sequence[object] = (), partition: str | None = None
    ) -> _Keys:
        query = f"SELECT _device, _key FROM {partition or self._quoted(table)} WHERE {where}"
        return _by_device(run(self._connection, query, values))

    def _publish_updates(self, table: str, keys: _Keys) -> None:
        if found := list(self._published_rows(table, keys)):
            self._publisher.publish(
                c for origin, rows in found for c in readings(origin, rows, "u")
            )

    def _publish_deletes(self, table: str, keys: _Keys) -> None:
        if found := list(self._published_rows(table, keys)):
            self._publisher.publish(removals(origin, rows) for origin, rows in found)

    def _published_rows(
        self, table: str, keys: _Keys
    ) -> Iterator[tuple[Origin, list[tuple[str, Image]]]]:
        """Yield each device's rows with these keys, unless another mirror has taken them over."""
        connection, source = self._connection, self._source
        copies, readable = defaultdict(list), {**self._mappings, **self._unwritten}
        for name in self._mirrors if keys else ():
            for row in reads.rows_at(connection, source.name, name, readable, keys):
                is_written = self._mappings.get(row.review_id, UNMAPPED).table == name
                copies[row.device, row.key].append(
                    ((row.epoch_rank, row.commit_seq, is_written, name), row)
                )
        found = defaultdict(list)
        for (device, key), own in sorted(copies.items()):
            (*_, holder), row = max(own, key=lambda each: each[0])
            if holder == table:
                found[device].append((key, image_of(row)))
        for device, rows in found.items():
            # The mirror may have outlived the lineage.
            owner = Lineage(
                id=0,
                source_id=source.id,
                device_id=0,
                source=source.name,
                device=device,
                source_table=self._source_table,
            )
            yield Origin(owner, self._reason, self._now.isoformat(), 0, 0, 0), rows

    def _quoted(self, table: str) -> str:
        return quoted(self._source.name, table)


def _by_device(rows: Iterable[Sequence[str]]) -> _Keys:
    keys = defaultdict(list)
    for device, key in rows:
        keys[device].append(key)
    return keys
