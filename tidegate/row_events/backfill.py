"""Publishes the rows that a mirror already has, as `r`, a page in each transaction."""

import logging

import psycopg

from tidegate.db import locks
from tidegate.db.connections import Connection, describe, is_transient
from tidegate.errors import NotFound
from tidegate.ingest.unit_of_work import UnitOfWork, unit_of_work
from tidegate.lineages.rules.state import Lineage
from tidegate.lineages.rules.versions import Origin, Reason, readings
from tidegate.mirror.read.images import Images
from tidegate.mirror.tables import existing, short_lock_timeout
from tidegate.reviews import store as reviews
from tidegate.row_events import row_backfills
from tidegate.row_events.publisher import publisher_for

log = logging.getLogger(__name__)


def backfill(connection: Connection) -> bool:
    """Publish the next page of the lineage whose turn it is. Returns whether one was due."""
    if (due := row_backfills.next_due(connection)) is None:
        return False
    source, lineage_id = due
    try:
        with unit_of_work(connection, source, wait=False) as work:
            for lineage in work.lock([lineage_id]):
                _publish_page(work, lineage)
    except (locks.Fenced, NotFound):
        row_backfills.postpone(connection, lineage_id)
    except psycopg.Error as error:  # One table's trouble must not hold up the others.
        row_backfills.postpone(connection, lineage_id)
        if not is_transient(error):
            said = describe(error)
            log.warning("backfill of lineage %d: %s", lineage_id, said, extra={"source": source})
    return True


def _publish_page(work: UnitOfWork, lineage: Lineage) -> None:
    connection, table = work.connection, lineage.source_table
    if (progress := row_backfills.lock(connection, lineage.id)) is None:
        return
    if not work.policy.recording(table).row_events:
        row_backfills.finish(connection, lineage.id)
        return
    if not locks.pin_mappings(connection, lineage.source_id, [table]):
        raise locks.Fenced("an approval is changing the mirror")
    approved = reviews.of_table(connection, lineage.source_id, table, "approved")
    publisher = publisher_for(connection, approved, work.out.now)
    if publisher.is_behind(work.policy.row_outbox_bytes):
        row_backfills.postpone(connection, lineage.id)
        return
    present = existing(connection, lineage.source, lineage.mirror_tables)
    tables = [name for name in lineage.mirror_tables if name in present]
    images = Images(connection, lineage.source, {r.id: r.mapping for r in approved if r.mapping})
    with short_lock_timeout(connection):
        page = next(images.pages(lineage.device, tables, progress.after_key), None)
    if page is None:
        row_backfills.finish(connection, lineage.id)
        return
    origin = Origin(lineage, Reason.BACKFILL, progress.requested_at.isoformat(), 0, 0, 0)
    publisher.publish(readings(origin, page))
    row_backfills.advance(connection, lineage.id, page[-1][0])
