"""Decides which columns of an existing mirror table a mapping adds, renames or converts.

It refuses a mapping that would write a device's column over other values.
"""

from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from tidegate.db.connections import Connection
from tidegate.errors import Invalid
from tidegate.mirror.history.table import history_column, history_table
from tidegate.mirror.rules.exact import common_type, with_type
from tidegate.mirror.rules.mapping import Choices, ColumnChoice, MappedColumn, Mapping, free_name
from tidegate.mirror.schema.conversion import Conversion
from tidegate.mirror.schema.plan import Plan
from tidegate.mirror.store import load_held_columns
from tidegate.mirror.tables import column_types, quoted, run
from tidegate.reviews.store import Review


class Alteration:
    """Compares a plan's mapping with the table's `present` columns and their types."""

    def __init__(
        self,
        plan: Plan,
        review: Review,
        approved: Sequence[Review],
        choices: Choices,
        present: dict[str, str],
    ) -> None:
        self._plan, self._review, self._choices = plan, review, choices
        self._present = dict(present)
        self._wanted = {column.name for column in plan.mapping.columns}
        self._writers: defaultdict[str, dict[int, MappedColumn]] = defaultdict(dict)
        """How each approved schema maps a mirror column, by its name and then by review."""
        for each in approved:
            if each.mapping and each.mapping.table == plan.mapping.table:
                for column in each.mapping.columns:
                    self._writers[column.name][each.id] = column

    def decide(self) -> None:
        """Fill in the plan's `added`, `renamed` and `conversions`. Raises `Invalid` on a clash."""
        plan, present, review_id = self._plan, self._present, self._review.id
        unshared = {
            writers[review_id].source: name
            for name, writers in self._writers.items()
            if writers.keys() == {review_id} and name in present
        }
        for column in plan.mapping.columns:
            name, own = column.name, unshared.get(column.source)
            if name not in present and own and own not in self._wanted:
                plan.renamed[own], name = column.name, own
            if name not in present:
                plan.added.append(column)
            elif present[name] != column.type or self._is_respelt(name, column):
                plan.conversions.append(self._convert(name, column, is_own=name == own))

    def _is_respelt(self, name: str, column: MappedColumn) -> bool:
        """Whether the column keeps its type, and its cells would stand for other values."""
        old = self._writers[name].get(self._review.id)
        return bool(old and old.type is column.type and old.form != column.form)

    def _convert(self, name: str, column: MappedColumn, *, is_own: bool) -> Conversion:
        old_type, writers = self._present[name], self._writers[name]
        choice = self._choices.columns.get(column.source, ColumnChoice())
        chosen = choice.type or choice.reading or choice.fitted
        # Not if the column is a user's, or the device's other one, or was retyped by hand.
        continues = bool(writers) and all(
            each.type == old_type
            and (each.source == column.source or each.source not in self._review.schema.names)
            for each in writers.values()
        )
        widens = continues and all(
            common_type(each.type, column.type) is column.type for each in writers.values()
        )
        if not (is_own or widens or (continues and chosen)):
            raise Invalid(
                f"the mirror's column {name!r} is {old_type} and in other "
                f"use: to make {column.source!r} {column.type}, give it another name too"
            )
        retired = None
        if choice.fitted and continues:
            self._plan.notes.append(f"{name!r} becomes {column.type}, which loses no value")
        elif chosen or not widens:
            taken = self._present.keys() | self._wanted
            retired = free_name(f"{name}_was_{old_type.split()[0]}", taken)
            self._present[retired] = old_type
            self._plan.notes.append(f"the values that {name!r} holds now stay in {retired!r}")
        else:
            self._plan.notes.append(
                f"{name!r} is widened from {old_type} to {column.type}, which holds both exactly"
            )
        mapped = {review_id: (old, with_type(old, column)) for review_id, old in writers.items()}
        if own := writers.get(self._review.id):
            for review_id, (old, new) in mapped.items():
                if choice.reading and old.reading == own.reading:
                    mapped[review_id] = (old, replace(new, reading=column.reading))
            mapped[self._review.id] = (own, column)
        return Conversion(name, old_type, column.type, retired, mapped)


def column_definition(column: MappedColumn) -> str:
    return f"{quoted(column.name)} {column.type}"


def history_only_columns(
    connection: Connection, review: Review, table: str, present: dict[str, str]
) -> set[str]:
    """Return the columns that only a mirror's history table has, and no device's column has had."""
    if not (history := history_table(connection, review.source, table)):
        return set()
    names = column_types(connection, review.source, history).keys() - present.keys()
    held = {each.name for each in load_held_columns(connection, review.source_id, [table])}
    return {name for name in names - held if history_column(name) == name}


def check_unoccupied(
    connection: Connection, review: Review, approved: Sequence[Review], mapping: Mapping
) -> None:
    """Raise `Invalid` if a column is newly given a name under which other values are kept.

    It may take over from a column that the schema no longer has, which is how a rename is followed.
    """
    writers: defaultdict[str, set[str]] = defaultdict(set)
    for each in approved:
        if each.mapping and each.mapping.table == mapping.table:
            for column in each.mapping.columns:
                writers[column.name].add(column.source)
    placed = [column for column in mapping.columns if column.source not in writers[column.name]]
    if not placed:
        return
    holders = defaultdict(set, {name: set(sources) for name, sources in writers.items()})
    for held in load_held_columns(connection, review.source_id, [mapping.table]):
        holders[held.name].add(held.device_name)
    history = history_table(connection, review.source, mapping.table)
    tables = {t: column_types(connection, review.source, t) for t in (mapping.table, history) if t}
    sent = review.schema.names
    for column in placed:
        others = holders[column.name] - {column.source}
        if writers[column.name]:
            others &= sent
        if not others and holders[column.name]:
            continue
        for table, present in tables.items():
            name = history_column(column.name) if table == history else column.name
            # An empty column that another schema goes on writing would not stay empty.
            is_written = bool(others & writers[column.name])
            if name in present and (is_written or _has_values(connection, review, table, name)):
                whose = f"the values of {min(others)!r}" if others else "values that no device sent"
                raise Invalid(
                    f"naming {column.source!r} {column.name!r} would overwrite {whose} in "
                    f"{table!r}: choose another name, or first give that column a free one"
                )


def _has_values(connection: Connection, review: Review, table: str, column: str) -> bool:
    query = f"SELECT FROM {quoted(review.source, table)} WHERE {quoted(column)} IS NOT NULL LIMIT 1"
    return bool(run(connection, query).rowcount)
