"""Schema reviews, and devices' advice that a schema changed."""

from datetime import datetime

from msgspec import field

from tidegate.api.models import Json, Model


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


class ApprovedReview(Review):
    warnings: list[str] = field(default_factory=list)


class LikelyRename(Model):
    """The device's `column` was probably `was`, whose values are in `mirror_column`."""

    column: str
    was: str
    mirror_column: str


class Touched(Model):
    """A view or an index, and what an approval does to it."""

    name: str
    kind: str
    effect: str
    columns: list[str]

    @property
    def outcome(self) -> str:
        """The effect in words."""
        columns = ", ".join(self.columns) or "the table"
        return {
            "rebuilt": f"made again for the new type of {columns}",
            "follows_rename": f"follows the rename of {columns}",
            "reads_null": f"gets NULL for {columns}",
            "stale": f"stays on {columns}, which this schema no longer writes",
        }.get(self.effect, self.effect)


class OfferedIndex(Model):
    """The device's key or one of its indexes, on the mirror's columns."""

    name: str
    columns: list[str]
    exists: bool
    chosen: bool

    def __str__(self) -> str:
        state = "exists" if self.exists else "will be made" if self.chosen else "offered"
        return f"{self.name} ({', '.join(self.columns)}): {state}"


class Partition(Model):
    column: str
    interval: str

    def __str__(self) -> str:
        return f"by {self.column}, a partition for each {self.interval}"


class FullReview(Review):
    """A review with what its reviewer needs: the changes, samples, and what approving would do."""

    compared_with: int | None
    diff: SchemaDiff
    sample_rows: list[Json]
    proposal: TableMapping | None
    ddl: list[str]
    notes: list[str]
    likely_renames: list[LikelyRename] = field(default_factory=list)
    views: list[Touched] = field(default_factory=list)
    indexes: list[Touched] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    obstacles: list[str] = field(default_factory=list)
    offered_indexes: list[OfferedIndex] = field(default_factory=list)
    partition: Partition | None = None
    kind: str = "rows"

    @property
    def open_indexes(self) -> list[str]:
        """The names of the offered indexes that neither exist nor are chosen."""
        return [each.name for each in self.offered_indexes if not (each.exists or each.chosen)]

    @property
    def open_renames(self) -> list[LikelyRename]:
        """The likely renames that the proposal does not follow."""
        written = {column.name for column in self.proposal.columns} if self.proposal else set()
        return [each for each in self.likely_renames if each.mirror_column not in written]


class SchemaObservation(Model):
    source: str
    device: str
    source_table: str
    schema_hash: str
    observed_at: datetime
