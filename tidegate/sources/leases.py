"""How connectors share out the sources, and what they read and report about them.

Each statement commits alone, so a connector that stalls holds no lock that another needs.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from msgspec import Struct

from tidegate.db.connections import Connection, as_json, fetch_named, load_queries
from tidegate.db.heartbeats import beat
from tidegate.db.notifications import Signal, notify
from tidegate.sources.store import Source, source_from

_SQL = load_queries(__name__)

LEASE_SECONDS = 6


class Lease(NamedTuple):
    source: Source
    term: int
    first: bool
    """No connector has had the source before, so nothing of it is in Kafka."""


class Holding(NamedTuple):
    leases: list[Lease]
    share: int
    """How many of them the connector should keep."""
    has_peers: bool


class Position(NamedTuple):
    """Everything before this is committed."""

    appended_at: int
    next_offset: int


class Flow(Struct, frozen=True):
    source_id: int
    in_flight_bytes: int
    halted_for: float | None
    waiting_for: float | None
    waiting_partition: int | None


def hold_sources(connection: Connection, owner: str) -> Holding:
    """Renew the owner's leases, and claim free sources up to an equal share."""
    values = {"owner": owner, "seconds": LEASE_SECONDS}
    beat(connection, "connector", owner)
    renewed = fetch_named(connection, _SQL["renew"], values)
    leases = [Lease(source_from(row), row.term, first=False) for row in renewed]
    (census,) = fetch_named(connection, _SQL["census"], values)
    share = -(-census.sources // max(census.connectors, 1))
    if census.free and len(leases) < share:
        claimed = fetch_named(connection, _SQL["claim"], values | {"count": share - len(leases)})
        leases += [Lease(source_from(row), row.term, first=row.term == 1) for row in claimed]
    return Holding(leases, share, census.connectors > 1)


def release_sources(connection: Connection, owner: str, source_ids: Collection[int]) -> None:
    connection.execute(_SQL["release"], {"owner": owner, "sources": list(source_ids)})
    notify(connection, Signal.SOURCES)


def retire(connection: Connection, owner: str) -> None:
    """Let the other connectors take over now, rather than when the leases run out."""
    connection.execute(_SQL["retire"], [owner])
    connection.execute(_SQL["release"], {"owner": owner, "sources": None})
    notify(connection, Signal.SOURCES)


def read_positions(
    connection: Connection, source_ids: Collection[int]
) -> dict[int, dict[int, Position]]:
    """Read how far the workers have committed, by source and then by partition."""
    found: dict[int, dict[int, Position]] = {source_id: {} for source_id in source_ids}
    for row in fetch_named(connection, _SQL["positions"], [list(found)]):
        found[row.source_id][row.partition] = Position(row.appended_at, row.next_offset)
    return found


def report_flows(connection: Connection, owner: str, flows: Sequence[Flow]) -> None:
    connection.execute(_SQL["report"], {"owner": owner, "flows": as_json(flows)})
