"""Ingress positions: for each source and Kafka partition, how far Postgres has the records.

They commit with the rows, so a record that Kafka delivers twice is applied once.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from tidegate.db.connections import Connection, as_json, fetch_as, load_queries
from tidegate.schemas.ingress import Uplink

_SQL = load_queries(__name__)


@dataclass(slots=True)
class PartitionPosition:
    """The end of what is committed of one partition."""

    partition: int
    next_offset: int
    appended_at: int

    def advance(self, uplink: Uplink) -> bool:
        """Move past a record. Returns False, without moving, if the record was committed before."""
        # The time counts too, since offsets begin again when Kafka loses its data.
        if uplink.offset < self.next_offset and uplink.appended_at <= self.appended_at:
            return False
        # A new leader's clock may be behind the old one's, so the time never goes back.
        self.appended_at = max(self.appended_at, uplink.appended_at)
        self.next_offset = uplink.offset + 1
        return True


def lock(
    connection: Connection, source_id: int, partitions: Iterable[int]
) -> dict[int, PartitionPosition]:
    """Lock and read a source's positions, by partition."""
    values = {"source_id": source_id, "partitions": sorted(partitions)}
    found = fetch_as(connection, PartitionPosition, _SQL["lock_positions"], values)
    return {position.partition: position for position in found}


def save(connection: Connection, source_id: int, positions: dict[int, PartitionPosition]) -> None:
    moved = [(each.partition, each.next_offset, each.appended_at) for each in positions.values()]
    connection.execute(_SQL["move_positions"], [as_json(moved), source_id])
