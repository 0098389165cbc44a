"""The timelines of each device's database. The lock on the device's partition guards them."""

from tidegate.db.connections import Connection, as_json, fetch_as, load_queries
from tidegate.lineages.rules.generations import Timeline
from tidegate.lineages.rules.state import Lineage

_SQL = load_queries(__name__)
_MAX_HOLDERS = 5000


def of_device(connection: Connection, device_id: int) -> list[Timeline]:
    return fetch_as(connection, Timeline, _SQL["of_device"], [device_id])


def save(connection: Connection, device_id: int, timelines: list[Timeline]) -> None:
    if timelines:
        connection.execute(_SQL["save"], [device_id, as_json([t._asdict() for t in timelines])])


def earlier_holders(
    connection: Connection, lineage: Lineage, database: str
) -> dict[str, list[int]]:
    """Return the other devices that had a database first, each with its timelines of it."""
    values = {"source_id": lineage.source_id, "device_id": lineage.device_id, "database": database}
    found = connection.execute(_SQL["earlier_holders"], {**values, "most": _MAX_HOLDERS})
    return dict(found.fetchall())
