"""The record of who changed what."""

from collections.abc import Mapping

from tidegate.store.database import Connection, as_json, storable


def record_action(
    connection: Connection,
    actor: str,
    action: str,
    source: str | None,
    subject: str,
    detail: Mapping[str, object] | None = None,
) -> None:
    """Call it in the transaction that makes the change."""
    connection.execute(
        "INSERT INTO tidegate.audit_log (actor, action, source, subject, detail)"
        " VALUES (%s, %s, %s, %s, %s::jsonb)",
        [actor, action, source, storable(subject), as_json(detail or {})],
    )
