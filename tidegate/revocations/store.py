"""Postgres's copy of the record, the gate that the roles pass, and the report of a restore."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple
from uuid import UUID

from msgspec import convert

from tidegate.db.connections import (
    Connection,
    DatabaseError,
    as_json,
    fetch_as,
    load_queries,
    storable,
)
from tidegate.errors import Unavailable
from tidegate.revocations.models import LostChange, Restore
from tidegate.revocations.rules import Cause, Entry, Fence, Run

_SQL = load_queries(__name__)

_ADDITIONS = ["device.create", "device.enrol", "device.enrol_again", "device.label"]
FACTS = {
    "token.revoke": "tokens_facts",
    "enrolment_token.revoke": "enrolment_token_facts",
    "device.create": "device_facts",
    "device.enrol": "enrolled_facts",
    "device.enrol_again": "device_facts",
    "device.rotate_request": "device_facts",
    "device.rotate_offer": "device_facts",
    "device.rotate": "device_facts",
    "device.revoke": "device_facts",
    "device.replace": "device_facts",
    "device.delete": "device_facts",
    "device.label": "label_facts",
    "device.purge": "purged_device_facts",
    "lineage.delete": "lineage_facts",
    "source.delete": "source_facts",
    "source.purge": "source_facts",
    "column.erase": "column_facts",
    "column.readmit": "column_facts",
    "rows.erase": "rows_facts",
    "rows.readmit": "rows_facts",
    "webhook.set": "webhook_facts",
    "webhook.delete": "webhook_facts",
    "settings.change": "settings_facts",
    "job.finish": "job_facts",
}
"""The actions that last through a restore, each with the query that gives its facts."""
_CHANGE_NOTHING = (
    "device.enrol_refused",
    "device.locked_out",
    "device.read_log",
    "restore.acknowledge",
)
_MAX_REPORTED = 1000


def add(
    connection: Connection,
    actor: str,
    action: str,
    source: str | None,
    subject: str,
    detail: Mapping[str, object],
) -> None:
    """Add the entry of a change that this transaction has just made. `detail` is left out of it."""
    if action in _CHANGE_NOTHING:
        return
    values = {"actor": actor, "action": action, "source": source, "subject": subject, "facts": None}
    if action in FACTS:
        ((facts,),) = connection.execute(_SQL[FACTS[action]], values | {"detail": as_json(detail)})
        values["facts"] = None if facts is None else as_json(facts)
    elif action.startswith("review."):  # Its number means nothing in a restored database.
        subject = str(detail["source_table"])
    connection.execute(_SQL["add"], values | {"subject": storable(subject)})


def unpublished(connection: Connection) -> list[Entry]:
    """Return the first of the entries that Kafka lacks."""
    return fetch_as(connection, Entry, _SQL["select"] + b"\n" + _SQL["unpublished"], [])


def later_than(connection: Connection, entry: Entry) -> list[Entry]:
    query = _SQL["select"] + b"\n" + _SQL["later"]
    return fetch_as(connection, Entry, query, [entry.source, entry.position])


def last_position(connection: Connection) -> int:
    return int(connection.execute(_SQL["last_position"]).fetchall()[0][0])


def ids(connection: Connection) -> dict[UUID, bool]:
    """Return every entry's id, with whether Kafka is believed to have it."""
    return dict(connection.execute(_SQL["ids"]).fetchall())


def set_in_kafka(connection: Connection, ids: Collection[UUID], in_kafka: bool) -> None:
    connection.execute(_SQL["set_in_kafka"], [in_kafka, list(ids)])


def count_at_risk(connection: Connection, source: str | None = None) -> int:
    """Count the revocations, deletions and erasures that a restore could still undo."""
    values = {"source": source, "additions": _ADDITIONS}
    return int(connection.execute(_SQL["count_at_risk"], values).fetchall()[0][0])


def recover(connection: Connection, entries: Sequence[Entry]) -> bool:
    """Store entries of Kafka's copy. Returns False if another process already has."""
    return bool(connection.execute(_SQL["recover"], [as_json(entries)]).rowcount)


def audit_again(connection: Connection, entry: Entry) -> None:
    values = [entry.actor, entry.action, entry.source, entry.subject, entry.at]
    connection.execute(_SQL["audit_again"], values)


def expired(connection: Connection, hours: float) -> list[UUID]:
    """Return some entries that are older than this, and that no restore needs."""
    return [each for (each,) in connection.execute(_SQL["expired"], [hours])]


def delete(connection: Connection, ids: Collection[UUID]) -> None:
    connection.execute(_SQL["delete"], [list(ids)])


def fences(connection: Connection, source: str) -> list[Fence]:
    return [
        convert(row, Fence, strict=False) for (row,) in connection.execute(_SQL["fences"], [source])
    ]


class Unchecked(Unavailable):
    """Postgres may have gone back in time, and the record has not been applied to it yet."""

    def __str__(self) -> str:
        return (
            "Postgres was restarted, failed over or restored, and Kafka's record of revocations is"
            " not applied to it yet. If this lasts, the log of the API or a worker has the cause"
        )


class Runs(NamedTuple):
    is_checked: bool
    checked: Run
    now: Run


def read_runs(connection: Connection) -> Runs:
    """Return the run that was last compared with Kafka's copy, and the present one."""
    ((is_checked, started_at, copy, timeline, *now),) = connection.execute(_SQL["runs"])
    return Runs(is_checked, Run(started_at, copy, timeline), Run(now[0], now[1], None))


def require_checked(connection: Connection) -> Run:
    """The gate: raise `Unchecked` unless the record is applied to this run, which it returns."""
    if not (runs := read_runs(connection)).is_checked:
        raise Unchecked
    return runs.now


def read_timeline(connection: Connection) -> str | None:
    """Return what a promotion changes, or None on a hosted Postgres that does not tell."""
    with suppress(DatabaseError):
        return str(connection.execute(_SQL["timeline"]).fetchall()[0][0])
    return None


def note_setback(connection: Connection, cause: Cause, *, record_lost: bool) -> None:
    connection.execute(_SQL["note_setback"], [cause, record_lost])


def mark_checked(connection: Connection, run: Run, last_position: int) -> None:
    """Open the gate. Call it outside a transaction."""
    values = [last_position, run.started_at, run.copy, run.timeline]
    connection.execute(_SQL["mark_checked"], values)


def last_restore(connection: Connection, source: str | None) -> Restore | None:
    """Report a restore or failover of the last week, unless it is acknowledged."""
    if not (found := connection.execute(_SQL["setback"]).fetchone()):
        return None
    cause, noticed_at, record_lost, since = found

    def changes(lasting: bool) -> tuple[int, list[LostChange]]:
        values = {"since": since, "lasting": lasting, "source": source, "limit": _MAX_REPORTED}
        rows = connection.execute(_SQL["recovered"], values).fetchall()
        return rows[0][0] if rows else 0, [LostChange(*row[1:]) for row in rows]

    return Restore(cause, noticed_at, record_lost, *changes(True), *changes(False))


def acknowledge_restore(connection: Connection) -> None:
    connection.execute(_SQL["acknowledge"])
