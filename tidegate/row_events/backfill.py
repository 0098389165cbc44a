"""The job that publishes the rows that a mirror already has, as `r`. Each lineage has its own."""

from datetime import datetime

from tidegate.db import locks
from tidegate.db.connections import Connection
from tidegate.jobs import store as jobs
from tidegate.jobs.rules import Scope
from tidegate.jobs.steps import Step, Task
from tidegate.lineages.rules.versions import Origin, Reason, readings
from tidegate.lineages.store import LineageFilter, all_lineages, get_lineage
from tidegate.mirror import pages
from tidegate.mirror.read.images import Images
from tidegate.mirror.tables import existing
from tidegate.reviews import store as reviews
from tidegate.row_events.publisher import publisher_for
from tidegate.sources.store import Source


class Backfill(Task, tag="backfill"):
    requested_at: datetime
    after: str = ""

    @property
    def cancellable(self) -> bool:
        return True

    def count(self, step: Step) -> int:
        assert step.scope.lineage_id
        lineage = get_lineage(step.connection, step.scope.lineage_id)
        tables = list(existing(step.connection, lineage.source, lineage.mirror_tables))
        where = (step.connection, lineage.source, tables, lineage.device)
        return pages.count_rows(*where, after=self.after)

    def advance(self, step: Step) -> bool:
        lineage, work, connection = step.lineage, step.work, step.connection
        if not work.policy.recording(lineage.source_table).row_events:
            return False
        approved = reviews.of_table(connection, lineage.source_id, lineage.source_table, "approved")
        publisher = publisher_for(connection, approved, work.out.now)
        step.wait_for_lane(publisher.topic, work.policy.row_outbox_bytes)
        present = existing(connection, lineage.source, lineage.mirror_tables)
        tables = [name for name in lineage.mirror_tables if name in present]
        mappings = {review.id: review.mapping for review in approved if review.mapping}
        images = Images(connection, lineage.source, mappings)
        with pages.by_index(connection):
            page = next(images.pages(lineage.device, tables, self.after), None)
        if page is None:
            return False
        origin = Origin(lineage, Reason.BACKFILL, self.requested_at.isoformat(), 0, 0, 0)
        publisher.publish(readings(origin, page))
        self.after = page[-1][0]
        step.rows += len(page)
        return True


def begin_backfills(connection: Connection, source: Source, table: str, actor: str) -> list[int]:
    """Begin a backfill of each of the table's lineages, or begin it again. Returns their ids."""
    locks.lock_mappings(connection, source.id, table)  # Wait for rows that are being expired.
    jobs.supersede(connection, "backfill", source.id, table)
    ((now,),) = connection.execute("SELECT clock_timestamp()")
    found = all_lineages(connection, LineageFilter(source.name, None, table))
    scopes = [
        Scope(source.id, source.name, table, e.device, e.id) for e in found if e.mirror_tables
    ]
    for scope in scopes:
        jobs.create(connection, scope, Backfill(now), actor)
    return [scope.lineage_id for scope in scopes if scope.lineage_id]
