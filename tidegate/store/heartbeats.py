"""Signs of life from workers and connectors."""

from tidegate.store.database import Connection


def beat(connection: Connection, role: str, instance: str) -> None:
    connection.execute(
        "INSERT INTO tidegate.heartbeats (role, instance) VALUES (%s, %s)"
        " ON CONFLICT (role, instance) DO UPDATE SET seen_at = now()",
        [role, instance],
    )
