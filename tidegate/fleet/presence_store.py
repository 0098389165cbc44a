"""What has been announced of each device's presence, and since when each source is heard."""

from collections.abc import Sequence
from datetime import datetime

from tidegate.db.connections import Connection, as_json, fetch_as
from tidegate.db.queries import load_queries
from tidegate.fleet.presence_rules import Presence

_SQL = load_queries(__name__)


def note_check(connection: Connection, source_id: int) -> datetime | None:
    """Return since when the source's messages can reach Postgres, or None if they cannot now.

    It locks the source's check until the transaction ends.
    """
    since: datetime | None = connection.execute(_SQL["note_check"], [source_id]).fetchall()[0][0]
    return since


def load_unsettled(connection: Connection, source_id: int) -> list[Presence]:
    """Load the devices whose last contact may disagree with what was announced."""
    return fetch_as(connection, Presence, _SQL["unsettled"], [source_id])


def save(connection: Connection, changed: Sequence[Presence]) -> None:
    if changed:
        connection.execute(_SQL["save"], [as_json(changed)])
