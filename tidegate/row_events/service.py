"""What an operator's actions mean for row events."""

from collections.abc import Sequence

from tidegate.access.audit import record_action
from tidegate.db import clock, locks
from tidegate.db.connections import Connection
from tidegate.errors import Conflict, NotFound
from tidegate.ingest.unit_of_work import unit_of_work
from tidegate.lineages.rules.state import Lineage
from tidegate.lineages.rules.versions import Origin, Reason, removals
from tidegate.mirror.read.images import Images
from tidegate.mirror.tables import existing
from tidegate.reviews import store as reviews
from tidegate.row_events import row_backfills
from tidegate.row_events import store as row_topics
from tidegate.row_events.publisher import ensure_row_topic, publisher_for
from tidegate.sources.rules import Policy
from tidegate.sources.store import Source


def follow_policy(connection: Connection, source: Source, policy: Policy) -> None:
    """Prepare the tables whose row events a new policy turns on, in its transaction."""

    def turns_on(table: str) -> bool:
        return policy.recording(table).row_events > source.policy.recording(table).row_events

    named = policy.tables.keys() | source.policy.tables.keys()
    if not (policy.row_events > source.policy.row_events or any(map(turns_on, named))):
        return
    # A transaction that has read the old policy must not write after the backfill has begun.
    locks.fence_source(connection, source.id)
    for table in filter(turns_on, row_topics.approved_tables(connection, source.id)):
        ensure_row_topic(connection, reviews.of_table(connection, source.id, table, "approved"))
        if policy.backfills(table):
            row_backfills.request(connection, source.id, table)


def request_backfill(connection: Connection, source: str, table: str, actor: str) -> list[int]:
    """Have all of a table's mirrored rows published as `r`. Returns the ids of its lineages."""
    with unit_of_work(connection, source) as work:
        if table not in row_topics.approved_tables(connection, work.source.id):
            raise NotFound(f"{source} has no approved table {table!r}")
        if not work.policy.recording(table).row_events:
            raise Conflict(f"the policy does not have row_events on for {table!r}")
        record_action(connection, actor, "row_events.backfill", source, table, {})
        return row_backfills.request(connection, work.source.id, table)


def publish_removal(
    connection: Connection, source: Source, device: str, table: str, mirrors: Sequence[str]
) -> None:
    """Publish a delete for each of a device's rows of a table, before an operator removes them."""
    if not source.policy.recording(table).row_events:
        return
    if not (approved := reviews.of_table(connection, source.id, table, "approved")):
        return
    now, present = clock.now(), existing(connection, source.name, mirrors)
    # A deleted device has rows in the mirror, and no lineage.
    owner = Lineage(
        id=0,
        source_id=source.id,
        device_id=0,
        source=source.name,
        device=device,
        source_table=table,
    )
    origin = Origin(owner, Reason.OPERATOR, now.isoformat(), 0, 0, 0)
    images = Images(connection, source.name, {r.id: r.mapping for r in approved if r.mapping})
    pages = images.pages(device, [name for name in mirrors if name in present])
    publisher_for(connection, approved, now).publish(removals(origin, page) for page in pages)
