"""Schema reviews, and devices' advice that a schema changed."""

from datetime import datetime

from tidegate.models.base import Json, Model


class DeviceColumn(Model):
    name: str
    decl_type_affinity: str
    pk_ordinal: int
    not_null: bool


class ChangedColumn(Model):
    before: DeviceColumn
    after: DeviceColumn


class SchemaDiff(Model):
    added: list[DeviceColumn]
    removed: list[DeviceColumn]
    changed: list[ChangedColumn]


class MappedColumn(Model):
    """The device's column `source` is the mirror's column `name`."""

    source: str
    name: str
    type: str


class TableMapping(Model):
    table: str
    columns: list[MappedColumn]
    ignored: list[str]


class Review(Model):
    id: int
    source: str
    source_table: str
    status: str
    classification: str
    action_version: int
    columns: list[DeviceColumn]
    mapping: TableMapping | None
    devices_waiting: list[str]
    device_count: int
    staged_rows: int
    created_at: datetime
    decided_at: datetime | None
    decided_by: str | None
    reason: str | None


class FullReview(Review):
    """A review with what its reviewer needs: the changes, samples, and what approving would do."""

    compared_with: int | None
    diff: SchemaDiff
    sample_rows: list[Json]
    proposal: TableMapping | None
    ddl: list[str]
    notes: list[str]


class SchemaObservation(Model):
    source: str
    device: str
    source_table: str
    schema_hash: str
    observed_at: datetime
