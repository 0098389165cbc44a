"""The history of published events, which the API pages through and streams."""

from collections.abc import Sequence
from dataclasses import dataclass

from tidegate.db.connections import Connection, as_json, fetch_as, load_queries
from tidegate.events.models import PublishedEvent
from tidegate.schemas.events import Event

_SQL = load_queries(__name__)


@dataclass(frozen=True)
class EventFilter:
    types: list[str] | None = None
    source: str | None = None
    device: str | None = None
    source_table: str | None = None


def append(connection: Connection, events: Sequence[Event]) -> None:
    """Add events to the history. Only the relay may call this, under its lane's lock."""
    if events:
        rows = [
            {
                "n": n,
                "type": event.TYPE,
                "source": event.source,
                "device": getattr(event, "device", None),
                "source_table": event.source_table,
                "occurred_at": event.occurred_at,
                "data": event,
            }
            for n, event in enumerate(events)
        ]
        connection.execute(_SQL["append"], [as_json(rows)])


def last_position(connection: Connection) -> int:
    return int(connection.execute(_SQL["last_position"]).fetchall()[0][0])


def list_events(
    connection: Connection,
    wanted: EventFilter,
    after: int,
    limit: int,
    *,
    newest_first: bool = False,
) -> list[PublishedEvent]:
    """List the events that come after the position `after`, or from the start if that is 0."""
    query = _SQL["select"] + b"\n" + _SQL["backwards" if newest_first else "forwards"]
    values = vars(wanted) | {"after": after, "limit": limit}
    events = fetch_as(connection, PublishedEvent, query, values)
    for event in events:
        del event.data["event"]  # The outbox's tag, which `type` says better.
    return events
