"""Lists a source's devices by how far they are complete."""

from tidegate.completeness.models import Laggard
from tidegate.completeness.store import Selection
from tidegate.db.connections import Connection, as_json, fetch_as, load_queries

_SQL = load_queries(__name__)


def furthest_behind(
    connection: Connection, chosen: Selection, offset: int, limit: int
) -> list[Laggard]:
    """List the devices, each with the tables that hold it back. Those never seen come last."""
    values = {"source_id": chosen.source_id, "labels": as_json(chosen.labels)}
    return fetch_as(connection, Laggard, _SQL["page"], values | {"offset": offset, "limit": limit})
