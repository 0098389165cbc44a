"""What ingest keeps about the senders of messages: who they are, and what they last reported."""

from collections.abc import Collection, Mapping, Sequence

from msgspec.structs import replace

from tidegate.schemas.ingress import Uplink
from tidegate.schemas.uplink import Reply, Status
from tidegate.store.database import Connection, as_json, storable
from tidegate.store.queries import load_queries
from tidegate.topics.mqtt import is_name

_SQL = load_queries("positions")


def device_ids(connection: Connection, source_id: int, names: Collection[str]) -> dict[str, int]:
    """Leaves out deleted devices. One that the broker let in by itself is registered."""
    values = {"source_id": source_id, "names": as_json(list(filter(is_name, names)))}
    found = connection.execute(_SQL["devices"], values).fetchall()
    if len(found) < len(names):
        connection.execute(_SQL["register"], values)
        found = connection.execute(_SQL["devices"], values).fetchall()
    return {name: number for name, number, deleted in found if not deleted}


def unprocessed(connection: Connection, source_id: int, uplinks: Sequence[Uplink]) -> list[Uplink]:
    """Leave out records that Kafka has handed out before, and count the others as processed.

    This locks the partitions' positions, so that two workers never have one device at once.
    """
    values = {"source_id": source_id, "partitions": sorted({each.partition for each in uplinks})}
    positions = {row[0]: row[1:] for row in connection.execute(_SQL["lock_positions"], values)}
    fresh = []
    for uplink in uplinks:
        next_offset, appended_at = positions[uplink.partition]
        if uplink.offset >= next_offset or uplink.appended_at > appended_at:
            positions[uplink.partition] = (uplink.offset + 1, uplink.appended_at)
            fresh.append(uplink)
    if fresh:
        moved = [(partition, *position) for partition, position in positions.items()]
        connection.execute(_SQL["move_positions"], [as_json(moved), source_id])
    return fresh


def lock_partition(connection: Connection, source_id: int, partition: int) -> None:
    connection.execute(_SQL["lock_positions"], {"source_id": source_id, "partitions": [partition]})


def record_statuses(connection: Connection, statuses: Mapping[int, Status]) -> None:
    rows = [
        {
            "device_id": device_id,
            "tables": [
                replace(table, capture_error=table.capture_error and storable(table.capture_error))
                for table in status.tables
            ],
        }
        for device_id, status in statuses.items()
    ]
    if rows:
        connection.execute(_SQL["statuses"], [as_json(rows)])


def record_reply(connection: Connection, device_id: int, reply: Reply, payload: bytes) -> None:
    connection.execute(_SQL["reply"], [device_id, reply.request_id, payload])
