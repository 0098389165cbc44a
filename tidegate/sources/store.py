"""Data sources, their policies, and their live figures."""

import secrets
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache
from typing import Any

from msgspec import Struct

from tidegate.db.connections import Connection, as_json, fetch_named, load_queries
from tidegate.db.notifications import Signal, notify
from tidegate.erasure import erased_columns
from tidegate.errors import Conflict, Invalid, NotFound
from tidegate.metrics.store import Metric, note_measured, record_metrics
from tidegate.sources.models import SourceState, SourceStatus
from tidegate.sources.rules import Policy
from tidegate.sources.stalls import Stall, find_stalls

_SQL = load_queries(__name__)
_RESERVED = ("tidegate", "public", "information_schema")


@dataclass(frozen=True)
class Source:
    id: int
    name: str
    policy: Policy
    enabled: bool
    client_id: str = field(repr=False)
    created_at: datetime
    deleted_at: datetime | None


class SourceView(SourceStatus):
    policy: Policy


class Depth(Struct, frozen=True):
    source_id: int
    bytes: int
    messages: int
    unacknowledged: int = 0


@lru_cache(maxsize=1024)
def _policy(text: str) -> Policy:
    return Policy.model_validate_json(text)


def source_from(row: Any) -> Source:
    """Make a source of a row from `fetch_named`."""
    return Source(
        id=row.id,
        name=row.name,
        policy=_policy(row.policy),
        enabled=row.enabled,
        client_id=row.client_id,
        created_at=row.created_at,
        deleted_at=row.deleted_at,
    )


def get_source(connection: Connection, name: str, *, deleted: bool = False) -> Source:
    """Look up a source. Raises `NotFound`, also for a deleted one unless `deleted` is set."""
    rows = fetch_named(connection, _SQL["select"] + b"\n" + _SQL["by_name"], [name])
    source = source_from(rows[0]) if rows else None
    if source is None or (source.deleted_at and not deleted):
        raise NotFound(f"the source {name} is deleted" if source else f"there is no source {name}")
    return source


def all_sources(connection: Connection) -> list[Source]:
    """List every source, including the deleted ones."""
    return [
        source_from(row) for row in fetch_named(connection, _SQL["select"] + b"\n" + _SQL["all"])
    ]


def lock_source(connection: Connection, name: str) -> None:
    """Keep others from changing the source or its devices until the transaction ends."""
    connection.execute(_SQL["lock"], [name])


def check_name_is_free(connection: Connection, name: str) -> None:
    """Raise `Invalid` or `Conflict` if no new source can have this name."""
    if name.lower() in _RESERVED or name.lower().startswith("pg_"):
        raise Invalid(f"{name} cannot name a source: the Postgres schema of that name is reserved")
    with suppress(NotFound):
        if get_source(connection, name, deleted=True).deleted_at:
            raise Conflict(f"the deleted source {name} keeps its name until it is purged")
        raise Conflict(f"there is already a source {name}")
    if connection.execute(_SQL["schema_exists"], [name]).fetchall()[0][0]:
        raise Conflict(f"the database already has a schema {name}, which is not Tidegate's")


def create_source(connection: Connection, name: str, policy: Policy) -> Source:
    check_name_is_free(connection, name)
    # The client id is random, because any account that knows it can end the connector's session.
    values = [name, policy.model_dump_json(), f"tidegate-{secrets.token_hex(16)}"]
    if not connection.execute(_SQL["create"], values).rowcount:
        raise Conflict(f"there is already a source {name}")
    notify(connection, Signal.SOURCES, name)
    return get_source(connection, name)


def create_views(connection: Connection, source: Source) -> None:
    """Make the source's Postgres schema, with the views for analysts."""
    connection.execute(_SQL["create_views"], [source.name])


def own_views(connection: Connection, source: Source) -> list[str]:
    """Return the names of the views that `create_views` has made."""
    return list(connection.execute(_SQL["own_views"], [source.id]).fetchall()[0][0])


def set_policy(connection: Connection, source: Source, policy: Policy) -> None:
    connection.execute(_SQL["set_policy"], [policy.model_dump_json(), source.id])
    notify(connection, Signal.SOURCES, source.name)
    notify(connection, Signal.LINEAGES)


def set_enabled(connection: Connection, source: Source, enabled: bool) -> None:
    connection.execute(_SQL["set_enabled"], [enabled, source.id])
    notify(connection, Signal.SOURCES, source.name)


def mark_source_deleted(connection: Connection, source: Source) -> None:
    """Mark the source and its devices as deleted, and revoke its tokens."""
    connection.execute(_SQL["mark_deleted"], {"id": source.id})
    notify(connection, Signal.SOURCES, source.name)


def purge_source(connection: Connection, source: Source) -> None:
    connection.execute(_SQL["purge"], [source.id])
    erased_columns.forget_source(connection, source.name)
    notify(connection, Signal.SOURCES, source.name)


def view_sources(
    connection: Connection,
    name: str | None = None,
    *,
    deleted: bool = False,
    after: int = 0,
    limit: int | None = None,
) -> list[SourceView]:
    values = {"name": name, "deleted": deleted, "after": after, "limit": limit}
    rows, stalls = fetch_named(connection, _SQL["views"], values), find_stalls(connection, name)
    return [_view(row, stalls.get(row.name)) for row in rows]


def _view(row: Any, stall: Stall | None) -> SourceView:
    policy, refused = _policy(row.policy), row.too_large_bytes or 0
    state = SourceState(
        connector=row.connector,
        queue_bytes=row.queue_bytes,
        queue_messages=row.queue_messages,
        in_flight_bytes=row.in_flight_bytes,
        halted_since=row.halted_since,
        overflows=row.overflows,
        last_overflow_at=row.last_overflow_at,
        queue_limit_bytes=policy.incoming_queue_bytes,
        in_flight_limit_bytes=policy.in_flight_bytes,
        queue_hazard=row.queue_hazard,
        stalled_since=stall.since if stall else None,
        stalled_partition=stall.partition if stall else None,
        too_large_bytes=refused if refused > policy.incoming_queue_bytes else None,
    )
    return SourceView(
        row.id, row.name, row.enabled, row.created_at, row.deleted_at, row.devices, state, policy
    )


def record_depths(connection: Connection, depths: Sequence[Depth]) -> None:
    connection.execute(_SQL["record_depths"], [as_json(depths)])
    note_measured(connection, [depth.source_id for depth in depths])
    for depth in depths:
        peaks = {
            Metric.QUEUE_BYTES_MAX.value: depth.bytes,
            Metric.QUEUE_MESSAGES_MAX: depth.messages,
        }
        record_metrics(connection, depth.source_id, peaks)


def record_queue_hazard(connection: Connection, source: Source, hazard: str | None) -> None:
    connection.execute(_SQL["record_queue_hazard"], {"source_id": source.id, "hazard": hazard})


def record_too_large(connection: Connection, source: Source, size: int) -> None:
    """Note that the source's queue has refused a message that is larger than its limit."""
    connection.execute(_SQL["record_too_large"], [source.id, size])


def record_overflows(connection: Connection, name: str, count: int) -> None:
    values = {"name": name, "count": count}
    for (source_id,) in connection.execute(_SQL["record_overflows"], values).fetchall():
        record_metrics(connection, source_id, {Metric.OVERFLOWS: count})
