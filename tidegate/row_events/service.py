"""What an operator's actions mean for row events."""

from tidegate.access.audit import record_action
from tidegate.db import locks
from tidegate.db.connections import Connection
from tidegate.errors import Conflict, NotFound
from tidegate.ingest.unit_of_work import unit_of_work
from tidegate.jobs.store import OWN_ACTOR
from tidegate.reviews import store as reviews
from tidegate.row_events import store as row_topics
from tidegate.row_events.backfill import begin_backfills
from tidegate.row_events.publisher import ensure_row_topic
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
            begin_backfills(connection, source, table, OWN_ACTOR)


def request_backfill(connection: Connection, source: str, table: str, actor: str) -> list[int]:
    """Have all of a table's mirrored rows published as `r`. Returns the ids of its lineages."""
    with unit_of_work(connection, source) as work:
        if table not in row_topics.approved_tables(connection, work.source.id):
            raise NotFound(f"{source} has no approved table {table!r}")
        if not work.policy.recording(table).row_events:
            raise Conflict(f"the policy does not have row_events on for {table!r}")
        record_action(connection, actor, "row_events.backfill", source, table, {})
        return begin_backfills(connection, work.source, table, actor)
