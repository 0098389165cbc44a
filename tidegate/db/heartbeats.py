"""Signs of life from workers and connectors."""

from collections.abc import Sequence
from datetime import datetime

from msgspec import Struct

from tidegate.db.connections import Connection, as_json


class Failure(Struct, frozen=True):
    """Work that keeps failing in a worker. With no `source`, it concerns them all."""

    service: str
    source: str | None
    error: str
    since: datetime


def beat(
    connection: Connection, role: str, instance: str, failures: Sequence[Failure] = ()
) -> None:
    connection.execute(
        "INSERT INTO tidegate.heartbeats (role, instance, failures) VALUES (%s, %s, %s::jsonb)"
        " ON CONFLICT (role, instance) DO UPDATE SET seen_at = now(), failures = excluded.failures",
        [role, instance, as_json(failures)],
    )
