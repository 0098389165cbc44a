"""What an approval means for those who query the mirror: its views, indexes and warnings."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

from tidegate.db.connections import Connection
from tidegate.mirror.dependents import Dependent, Index, View
from tidegate.mirror.rules.mapping import Choices, ColumnChoice, ColumnType, MappedColumn, Mapping
from tidegate.mirror.schema.conversion import Conversion
from tidegate.mirror.write.renamed_keys import key_columns
from tidegate.reviews import store as reviews
from tidegate.reviews.models import Effect
from tidegate.reviews.rules.left_out import is_alike
from tidegate.reviews.rules.renames import Rename, likely_renames
from tidegate.reviews.rules.schema import TableSchema
from tidegate.reviews.store import Review


@dataclass(frozen=True)
class Touched:
    """A view or an index, and what an approval does to it."""

    name: str
    kind: str
    effect: Effect
    columns: list[str]


@dataclass
class Impact:
    views: list[Touched] = field(default_factory=list)
    indexes: list[Touched] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    obstacles: list[str] = field(default_factory=list)
    """Why the approval would be refused."""

    def add(self, dependents: Iterable[Dependent], effect: Effect, names: Collection[str]) -> None:
        for each in dependents:
            columns = [name for name in each.columns if name in names]
            if isinstance(each, View):
                self.views.append(Touched(str(each), each.kind, effect, columns))
            else:
                self.indexes.append(Touched(str(each), "index", effect, columns))


@dataclass(frozen=True)
class Dependents:
    """The views and indexes of one mirror table."""

    views: list[View]
    indexes: list[Index]

    def using(self, columns: Collection[str]) -> list[Dependent]:
        return [each for each in (*self.views, *self.indexes) if each.uses(columns)]

    def views_reading(self, columns: Collection[str]) -> list[View]:
        return [view for view in self.views if view.uses(columns)]


def predecessors(connection: Connection, review: Review) -> list[Review]:
    """List the approved schemas that devices may come from: those in use, and the nearest."""
    base = reviews.compared_with(connection, review)
    found = {each.id: each for each in (base, *reviews.in_use(connection, review)) if each}
    return [each for each in found.values() if each.id != review.id]


def offered_renames(connection: Connection, review: Review) -> list[Rename]:
    """List the likely renames of a schema that is not approved yet."""
    if review.mapping:
        return []
    approved = reviews.of_table(connection, review.source_id, review.source_table, "approved")
    known = {name for each in approved for name in each.schema.names}
    written = {
        column.name
        for each in approved
        for column in (each.mapping.columns if each.mapping else ())
        if column.source in review.schema.names
    }
    found: dict[str, Rename] = {}
    for earlier in predecessors(connection, review):
        assert earlier.mapping
        mirrored = {column.source: column.name for column in earlier.mapping.columns}
        lost_left_out = not review.schema.names.issuperset(earlier.mapping.ignored)
        for name, was in likely_renames(earlier.schema, review.schema).items():
            if lost_left_out and not is_alike(name, was):
                continue  # Following a wrong guess would mirror the left-out column.
            if name not in known and was in mirrored and mirrored[was] not in written:
                found[name] = Rename(name, was, mirrored[was])
                known.add(name)
                written.add(mirrored[was])
    return list(found.values())


def require_choices(
    impact: Impact, renames: Sequence[Rename], written: Collection[str], choices: Choices
) -> None:
    """Object to each likely rename for which nobody has said whether it is one."""
    for each in renames:
        choice = choices.columns.get(each.column, ColumnChoice())
        if each.mirror_column not in written and choice.name is None and choice.ignore is None:
            impact.obstacles.append(
                f"{each.column!r} looks like {each.was!r}, renamed: name it "
                f"{each.mirror_column!r} to go on in that column, or mirror it as a new one"
            )


def warn_of_conversions(
    impact: Impact, conversions: Sequence[Conversion], dependents: Dependents
) -> None:
    """List what the changes of type rebuild, and object if a view is not Tidegate's to rebuild."""
    names = [conversion.name for conversion in conversions]
    impact.add(dependents.using(names), Effect.REBUILT, names)
    for conversion in conversions:
        views = dependents.views_reading([conversion.name])
        if views and conversion.new_type is ColumnType.TEXT:
            impact.warnings.append(
                f"{conversion.name!r} becomes text, so it sorts and compares as text in "
                f"{_listed(views)}"
            )
    for view in dependents.views_reading(names):
        if not view.may_change:
            impact.obstacles.append(
                f"the {view.kind} {view} has to be made again, and Tidegate may not do that: "
                f"grant the role {view.owner!r} to Tidegate's role, or drop the view first"
            )


def warn_of_dropped(
    impact: Impact,
    dropped: Sequence[MappedColumn],
    renames: Sequence[Rename],
    dependents: Dependents,
) -> None:
    """Warn of each mirror column that goes NULL, because the new schema lacks its column."""
    names = list(dict.fromkeys(column.name for column in dropped))
    impact.add(dependents.using(names), Effect.READS_NULL, names)
    successors = {rename.mirror_column: rename.column for rename in renames}
    for name in names:
        views = dependents.views_reading([name])
        warning = f"{name!r} goes NULL in every row that has this schema"
        warning += f", and is read by {_listed(views)}" if views else ". No view reads it"
        if name in successors:
            warning += f". If {successors[name]!r} is the same column, name it {name!r}"
        impact.warnings.append(warning)


def warn_of_new_key(
    connection: Connection, impact: Impact, review: Review, mapping: Mapping
) -> None:
    """Warn if the record would get its rows a second time, under another key."""

    def key_of(each: Review, mapped: Mapping) -> set[str]:
        return {column.name for column in mapped.columns if column.source in key_columns(each)}

    key = key_of(review, mapping)
    earlier = [key_of(e, e.mapping) for e in predecessors(connection, review) if e.mapping]
    if any(each != key for each in earlier):
        impact.warnings.append(
            "the key changes, so each row that a device still has will be in the __all view twice,"
            " and with keep_history in the mirror. The older copies end as deleted"
        )


def warn_of_stale(
    impact: Impact, old: Mapping, left: Sequence[str] | None, dependents: Dependents, allowed: bool
) -> None:
    """Object to views on columns that the device still sends, and that the mapping stops writing.

    `left` are those columns of `old`, or None if the rows go to another table.
    """
    if left is None:
        what, views = f"the table {old.table!r}", dependents.views
        names = [column.name for column in old.columns]
        impact.add([*views, *dependents.indexes], Effect.STALE, names)
    else:
        what, views = ", ".join(map(repr, left)), dependents.views_reading(left)
        impact.add(dependents.using(left), Effect.STALE, left)
    if not views:
        return
    said = f"this schema would no longer write {what}, which is read by {_listed(views)}"
    if allowed:
        impact.warnings.append(said)
    else:
        impact.obstacles.append(
            f"{said}: change or drop those views first, or set allow_stale_views"
        )


def dropped_columns(
    earlier: Iterable[Mapping], schema: TableSchema, mapping: Mapping
) -> list[MappedColumn]:
    """Return the columns that earlier schemas write in the mapping's table, and this one lacks."""
    written, sent = {column.name for column in mapping.columns}, schema.names
    columns = [column for old in earlier if old.table == mapping.table for column in old.columns]
    return [each for each in columns if each.name not in written and each.source not in sent]


def _listed(views: Iterable[View]) -> str:
    return ", ".join(map(str, views))
