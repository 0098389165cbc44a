"""Schema reviews, and devices' notices that a schema changed."""

from dataclasses import field
from datetime import datetime
from enum import StrEnum
from typing import Any, Literal, TypeAlias

from tidegate.answers import Model, about
from tidegate.mirror.rules.mapping import ColumnType, Interval
from tidegate.mirror.rules.spellings import Style
from tidegate.reviews.rules.questions import Reason
from tidegate.reviews.rules.schema import Classification
from tidegate.schemas.batch import Kind
from tidegate.schemas.readings import Reading

Status: TypeAlias = Literal["queued", "approved", "rejected"]


class Effect(StrEnum):
    REBUILT = "rebuilt"
    FOLLOWS_RENAME = "follows_rename"
    READS_NULL = "reads_null"
    STALE = "stale"


class ColumnView(Model):
    name: str
    decl_type_affinity: str
    pk_ordinal: int
    not_null: bool


class ChangedColumn(Model):
    before: ColumnView
    after: ColumnView


class DiffView(Model):
    added: list[ColumnView]
    removed: list[ColumnView]
    changed: list[ChangedColumn]


class SpellingView(Model):
    """How the device writes times."""

    separator: str
    fraction_digits: int
    zone: str
    trim: str = about("What is left out when it is zero", default="")


class MappedColumnView(Model):
    source: str
    name: str
    type: ColumnType
    affinity: str
    spelling: SpellingView | None
    numbers_as_text: bool = about("Whether a text such as `12` stands for a number", default=False)
    reading: Reading | None = about("What the numbers in a column of times count", default=None)
    style: Style | None = about("How the device writes other values as text", default=None)
    key_order: list[str] = about("The order of the keys in its JSON", default=[])
    is_fixed: bool = about("Whether only an operator changes its type", default=False)

    @property
    def described_type(self) -> str:
        return f"{self.type} from {self.reading}" if self.reading else str(self.type)


class MappingView(Model):
    table: str
    columns: list[MappedColumnView]
    ignored: list[str]


class QuestionView(Model):
    """Why an approved review is queued again. Its rows are mirrored meanwhile."""

    column: str
    reason: Reason


class ReviewView(Model):
    id: int
    source: str
    source_table: str
    kind: Kind
    schema_hash: str
    status: Status
    classification: Classification
    action_version: int
    columns: list[ColumnView]
    inferred: bool = about("Whether the columns were read off the rows")
    mapping: MappingView | None
    devices_waiting: list[str] = about("The first hundred")
    device_count: int
    staged_rows: int = about("All that those devices have staged for the table")
    created_at: datetime
    decided_at: datetime | None
    decided_by: str | None
    reason: str | None
    questions: list[QuestionView] = field(
        default_factory=list,
        kw_only=True,
        metadata={"description": "What an approved schema still needs decided"},
    )
    own_rows: int | None = field(
        default=None, kw_only=True, metadata={"description": "Of `staged_rows`, this schema's"}
    )
    other_reviews: list[int] = field(
        default_factory=list,
        kw_only=True,
        metadata={"description": "Not approved, and those rows wait for them too"},
    )

    @property
    def waiting_rows(self) -> int:
        return self.staged_rows if self.own_rows is None else self.own_rows


class ApprovedReview(ReviewView):
    warnings: list[str] = about("What the approval has done to queries")


class RenameView(Model):
    """The device's `column` was probably `was`. To follow that, name it `mirror_column`."""

    column: str
    was: str
    mirror_column: str


class TouchedView(Model):
    """A view or an index, what the approval does to it, and through which of the columns."""

    name: str
    kind: str
    effect: Effect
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


class OfferedIndexView(Model):
    """The device's key, named `key`, or one of its indexes, on the mirror's columns."""

    name: str
    columns: list[str]
    exists: bool = about("Whether the mirror has an index that begins with these")
    chosen: bool = about("Whether this approval would make it")

    def __str__(self) -> str:
        state = "exists" if self.exists else "will be made" if self.chosen else "offered"
        return f"{self.name} ({', '.join(self.columns)}): {state}"


class MisfitView(Model):
    """Values for which a column is, or would be, NULL. `_exact` keeps them."""

    column: str
    rows: int
    sampled: int | None = about("Among how many sample values. Null if it is the mirror's count")
    examples: list[Any]
    is_fixed: bool = about("Whether the proposal holds them")

    def __str__(self) -> str:
        among = f" of {self.sampled:,} samples" if self.sampled else " in the mirror"
        examples = ", ".join(f"{each!r:.40}" for each in self.examples)
        outcome = ". The proposed type holds them" if self.is_fixed else ""
        return f"{self.column}: {self.rows:,}{among}, such as {examples}{outcome}"


class OfferView(Model):
    """A more useful type that the column's values allow. To take it, choose these two."""

    column: str
    type: ColumnType
    reading: Reading | None
    example: str = about("What the first value would be")

    def __str__(self) -> str:
        return f"{self.column} as {self.reading or self.type}: {self.example}"


class PartitionView(Model):
    column: str
    interval: Interval

    def __str__(self) -> str:
        return f"by {self.column}, a partition for each {self.interval}"


class ReviewDetail(ReviewView):
    """A review, with what approving it would do."""

    compared_with: int | None = about("The nearest of the approved reviews that are older")
    diff: DiffView
    sample_rows: list[dict[str, Any]]
    proposal: MappingView | None = about("Null if choices are needed: see `notes`")
    ddl: list[str]
    notes: list[str]
    likely_renames: list[RenameView] = about(default=[])
    misfits: list[MisfitView] = about(default=[])
    offers: list[OfferView] = about(default=[])
    views: list[TouchedView] = about(default=[])
    indexes: list[TouchedView] = about(default=[])
    offered_indexes: list[OfferedIndexView] = about(default=[])
    partition: PartitionView | None = None
    no_partition: str | None = about("Why the table cannot be partitioned", default=None)
    warnings: list[str] = about("What the approval would do to queries", default=[])
    obstacles: list[str] = about("Why the approval would be refused", default=[])

    @property
    def open_indexes(self) -> list[str]:
        """The names of the offered indexes that neither exist nor are chosen."""
        return [each.name for each in self.offered_indexes if not (each.exists or each.chosen)]

    @property
    def open_renames(self) -> list[RenameView]:
        """The likely renames that the proposal does not follow."""
        written = {column.name for column in self.proposal.columns} if self.proposal else set()
        return [each for each in self.likely_renames if each.mirror_column not in written]


class SchemaObservation(Model):
    id: int
    source: str
    device: str
    source_table: str
    schema_hash: str
    observed_at: datetime
    received_at: datetime
