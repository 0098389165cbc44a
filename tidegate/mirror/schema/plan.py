"""What approving a schema would do."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from tidegate.mirror.dependents import View
from tidegate.mirror.layout import Layout
from tidegate.mirror.rules.evidence import Offer
from tidegate.mirror.rules.mapping import MappedColumn, Mapping
from tidegate.mirror.schema.conversion import Conversion
from tidegate.mirror.schema.impact import Impact
from tidegate.reviews.rules.questions import Question
from tidegate.reviews.rules.renames import Rename
from tidegate.schemas.values import Value


@dataclass(frozen=True)
class OfferedIndex:
    """The device's key or one of its indexes, with the mirror columns that it would have."""

    name: str
    columns: list[str]
    exists: bool
    chosen: bool


@dataclass(frozen=True)
class Misfit:
    """How many values of a column do not fit: among so many samples, or else in the mirror."""

    column: str
    rows: int
    sampled: int | None
    examples: Sequence[Value]
    is_fixed: bool
    """Whether the plan's mapping holds them."""


@dataclass
class Plan:
    mapping: Mapping
    notes: list[str]
    ddl: list[str] = field(default_factory=list)
    locked: list[str] = field(default_factory=list)
    """The existing tables that the DDL alters, which shuts their readers out."""
    is_large: bool = False
    """Whether the table has too many rows to rewrite or to index while it is locked."""
    later_ddl: list[str] = field(default_factory=list)
    """The part of `ddl` that a job runs afterwards, since it reads all of a large table."""
    renamed: dict[str, str] = field(default_factory=dict)
    """Columns of the mirror table, from the old name to the new."""
    moves_values: bool = False
    """Whether an amendment has to write the schema's mirrored rows again."""
    needs_snapshot: bool = False
    """Whether it asks for values that only the schema's devices have."""
    repairs: bool = False
    """Whether it makes again what was dropped by hand, and with it the values of any schema."""
    added: list[MappedColumn] = field(default_factory=list)
    conversions: list[Conversion] = field(default_factory=list)
    history_conversions: list[tuple[str, Conversion]] = field(default_factory=list)
    """Each with the history table's name."""
    refreshed: list[View] = field(default_factory=list)
    """Materialized views to fill again, once the mirror's values are final."""
    view_of_statement: dict[str, View] = field(default_factory=dict)
    renames: list[Rename] = field(default_factory=list)
    """The renames on the device that seem likely, whether or not the mapping follows them."""
    suspects: dict[str, str] = field(default_factory=dict)
    """The columns that are left out only because each may be this left-out column."""
    misfits: list[Misfit] = field(default_factory=list)
    offers: list[Offer] = field(default_factory=list)
    questions: list[Question] = field(default_factory=list)
    """What an operator has to be asked, unless one approves the plan."""
    impact: Impact = field(default_factory=Impact)
    layout: Layout = field(default_factory=Layout)
    offered_indexes: list[OfferedIndex] = field(default_factory=list)

    @property
    def names(self) -> set[str]:
        """The mirror columns that the mapping writes."""
        return {column.name for column in self.mapping.columns}

    @property
    def all_conversions(self) -> list[tuple[str, Conversion]]:
        """The conversions of the mirror and of its history, each with its table's name."""
        return [(self.mapping.table, each) for each in self.conversions] + self.history_conversions

    def add_for_view(self, view: View, statements: Sequence[str]) -> None:
        self.ddl += statements
        self.view_of_statement |= dict.fromkeys(statements, view)

    def after_ddl(self, review_id: int, old: Mapping) -> Mapping:
        """Return how to read a schema's mirrored rows, once their columns have been changed."""
        if old.table != self.mapping.table:
            return old
        converted = {
            each.name: each.mapped[review_id][1]
            for each in self.conversions
            if review_id in each.mapped
        }
        columns = [
            replace(converted.get(each.name, each), name=self.renamed.get(each.name, each.name))
            for each in old.columns
        ]
        return replace(old, columns=tuple(columns))
