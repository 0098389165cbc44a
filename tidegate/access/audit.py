"""The record of who changed what, and of who read rows."""

from collections.abc import Mapping
from datetime import timedelta

from tidegate.access.models import AuditEntry
from tidegate.db.connections import Connection, as_json, fetch_as, load_queries, storable
from tidegate.revocations import store as record

_SQL = load_queries(__name__)
_ONE_READING = timedelta(minutes=15)


def record_action(
    connection: Connection,
    actor: str,
    action: str,
    source: str | None,
    subject: str,
    detail: Mapping[str, object] | None = None,
) -> None:
    """Add an entry to the audit log, and to the record that outlasts a restore.

    Call it in the transaction that makes the change, once the change is made.
    """
    record_note(connection, actor, action, source, subject, detail or {})
    record.add(connection, actor, action, source, subject, detail or {})


def record_note(
    connection: Connection,
    actor: str,
    action: str,
    source: str | None,
    subject: str,
    detail: Mapping[str, object],
) -> None:
    """Add an entry to the audit log alone, for something that a restore could not undo."""
    connection.execute(_SQL["record"], [actor, action, source, storable(subject), as_json(detail)])


def record_reading(
    connection: Connection, actor: str, source: str, subject: str, through: str
) -> None:
    """Add an entry for rows that are about to be shown, unless the same one was added lately.

    It changes nothing that a restore could undo, so the record of revocations does not get it.
    """
    values = {
        "actor": actor,
        "source": source,
        "subject": storable(subject),
        "lately": _ONE_READING,
    }
    connection.execute(_SQL["reading"], values | {"detail": as_json({"through": through})})


def list_actions(
    connection: Connection, source: str | None, action: str | None, before: int, limit: int
) -> list[AuditEntry]:
    """List audit entries, newest first. `before` is 0 for the first page."""
    values = {"source": source, "action": action, "before": before, "limit": limit}
    return fetch_as(connection, AuditEntry, _SQL["page"], values)
