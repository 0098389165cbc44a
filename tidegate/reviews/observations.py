"""Devices' advice that a schema changed. Each device's newest 2,000 are kept."""

from dataclasses import dataclass
from datetime import datetime

from tidegate.db.connections import Connection, fetch_as
from tidegate.db.queries import load_queries
from tidegate.schemas.uplink import Observation

_SQL = load_queries(__name__)


@dataclass(frozen=True)
class SchemaObservation:
    id: int
    source: str
    device: str
    source_table: str
    schema_hash: str
    observed_at: datetime
    received_at: datetime


def record(connection: Connection, device_id: int, seen: Observation) -> None:
    values = [device_id, seen.source_table, seen.schema_hash, seen.observed_at]
    connection.execute(_SQL["record"], values)
    connection.execute(_SQL["trim"], [device_id])


def page(
    connection: Connection, source: str | None, device: str | None, after: int, limit: int
) -> list[SchemaObservation]:
    values = {"source": source, "device": device, "after": after, "limit": limit}
    return fetch_as(connection, SchemaObservation, _SQL["page"], values)
