"""Which tables and columns may leave the device. No I/O.

Rules go by name, and migrations change names. So what a rule excluded is remembered, and the
exclusion follows it through a rename or into a copy of its table. In doubt, data stays.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from .sqlite.catalog import Skipped, Table


@dataclass(frozen=True)
class TableRule:
    """Which columns to sync, and which changes, for tables that match `pattern`."""

    pattern: str
    include_columns: Sequence[str] | None = None
    exclude_columns: Sequence[str] = ()
    keep_history: bool = False
    every_change: bool = False


@dataclass(frozen=True)
class Rules:
    """The user's choice of tables and columns."""

    include_tables: Sequence[str] | None = None
    exclude_tables: Sequence[str] = ()
    tables: Sequence[TableRule] = ()

    def for_table(self, table: str) -> list[TableRule]:
        return [rule for rule in self.tables if _matches(table, [rule.pattern])]

    def unused(self, tables: Sequence[str]) -> list[str]:
        """The names and patterns that match none of these tables."""
        patterns = [*(self.include_tables or ()), *self.exclude_tables]
        patterns += [rule.pattern for rule in self.tables]
        return [p for p in dict.fromkeys(patterns) if not any(_matches(t, [p]) for t in tables)]

    def excludes_table(self, table: str) -> bool:
        return _matches(table, self.exclude_tables) or _left_out(table, self.include_tables)

    def excludes_column(self, table: str, column: str) -> bool:
        return any(
            _matches(column, rule.exclude_columns) or _left_out(column, rule.include_columns)
            for rule in self.for_table(table)
        )

    def lists_column(self, table: str, column: str) -> bool:
        """Return whether an `include_columns` names the column."""
        return any(_matches(column, rule.include_columns or ()) for rule in self.for_table(table))


@dataclass
class Seen:
    """What is remembered of a table from one schema discovery to the next."""

    columns: list[str]
    # Each withheld column, with the table and column that a rule excluded.
    withheld: dict[str, list[str]] = field(default_factory=dict)
    # The name under which a rule excluded the whole table.
    excluded_as: str | None = None
    # Whether the table has had every column that its rules name.
    rules_fit: bool = False


@dataclass(frozen=True)
class Chosen:
    """A table that syncs."""

    table: Table
    # The columns that stay on the device, each with the reason.
    withheld: Mapping[str, str]
    keep_history: bool
    every_change: bool = False

    @property
    def name(self) -> str:
        return self.table.name

    @property
    def columns(self) -> list[str]:
        return [column.name for column in self.table.columns if column.name not in self.withheld]


@dataclass(frozen=True)
class Refused:
    """A table that the user expects to sync, and that cannot until the rules are fixed."""

    name: str
    reason: str


def choose(
    catalog: Sequence[Table | Skipped], rules: Rules, before: Mapping[str, Seen]
) -> tuple[list[Chosen | Skipped | Refused], dict[str, Seen]]:
    """Decide on each table. Returns the decisions, and what to pass as `before` the next time."""
    present = {table.name for table in catalog}
    # What is gone may come back under another name, so its exclusions are kept for a while.
    gone = {name: seen for name, seen in before.items() if name not in present}
    after = dict([item for item in gone.items() if item[1].withheld or item[1].excluded_as][-100:])
    decisions: list[Chosen | Skipped | Refused] = []
    for table in catalog:
        if isinstance(table, Skipped):
            decisions.append(table)
            continue
        seen = after[table.name] = Seen([column.name for column in table.columns])
        seen.excluded_as = _excluded_as(table.name, seen.columns, rules, before)
        seen.withheld = _withheld(table.name, seen.columns, rules, before)
        unmatched = _unmatched(table.name, seen.columns, rules)
        known = before.get(table.name)
        seen.rules_fit = not unmatched or (known is not None and known.rules_fit)
        decisions.append(_decide(table, seen, rules, unmatched))
    return decisions, after


def _decide(
    table: Table, seen: Seen, rules: Rules, unmatched: list[str]
) -> Chosen | Skipped | Refused:
    name = table.name
    if seen.excluded_as == name:
        return Skipped(name, "it is excluded")
    if seen.excluded_as:
        reason = f"it may be the excluded table {seen.excluded_as!r}, renamed or copied"
        return Skipped(name, f"{reason}: name it in include_tables to sync it")
    if not seen.rules_fit:
        return Refused(name, f"it has no column {unmatched[0]!r} to exclude: is that misspelt?")
    withheld = {
        column: "it is excluded"
        if origin == [name, column]
        else f"it may be the excluded column {origin[1]!r} of {origin[0]!r}"
        for column, origin in seen.withheld.items()
    }
    for column in table.columns:
        if column.generated and seen.withheld and not rules.lists_column(name, column.name):
            withheld.setdefault(column.name, "it may be computed from an excluded column")
        if column.read_error:
            reason = f"only the application can compute it ({column.read_error})"
            withheld.setdefault(column.name, reason)
        if column.pk_ordinal and column.name in withheld:
            return Refused(name, "a column of its primary key is excluded")
    if len(withheld) == len(table.columns):
        return Refused(name, "all its columns are excluded")
    keep_history = any(rule.keep_history for rule in rules.for_table(name))
    every_change = any(rule.every_change for rule in rules.for_table(name))
    return Chosen(table, withheld, keep_history, every_change)


def _excluded_as(
    name: str, columns: list[str], rules: Rules, before: Mapping[str, Seen]
) -> str | None:
    if rules.excludes_table(name):
        return name
    if name.lower() in map(str.lower, rules.include_tables or ()):
        return None
    if name in before:
        earlier = _under_known_name(name, columns, before)
    else:  # It may be another table, renamed, or copied for a rebuild as `name_new`.
        earlier = [
            seen
            for other, seen in before.items()
            if seen.columns == columns
            or (other.lower() in name.lower() and _is_like(seen, columns))
        ]
    origins = (seen.excluded_as for seen in earlier)
    return next((origin for origin in origins if origin and rules.excludes_table(origin)), None)


def _withheld(
    name: str, columns: list[str], rules: Rules, before: Mapping[str, Seen]
) -> dict[str, list[str]]:
    if name in before:
        earlier = _under_known_name(name, columns, before)
    else:  # A new table with most of another's columns may be that one, renamed or copied.
        earlier = [seen for seen in before.values() if _is_like(seen, columns)]
    withheld = {}
    for seen in earlier:
        for column, origin in seen.withheld.items():
            if rules.excludes_column(*origin):
                for successor in _successors(column, seen.columns, columns):
                    if not rules.lists_column(name, successor):
                        withheld[successor] = origin
    withheld.update({c: [name, c] for c in columns if rules.excludes_column(name, c)})
    return withheld


def _under_known_name(name: str, columns: list[str], before: Mapping[str, Seen]) -> list[Seen]:
    """The table that had the name, and any that may have been renamed to take its place."""
    if before[name].columns == columns:
        return [before[name]]
    return [before[name], *(seen for seen in before.values() if seen.columns == columns)]


def _is_like(seen: Seen, columns: list[str]) -> bool:
    return 2 * len({*seen.columns} & {*columns}) > len(seen.columns)


def _successors(column: str, old: list[str], new: list[str]) -> list[str]:
    """The columns of `new` that may hold what `column` held in `old`."""
    place = old.index(column)
    if column in new[: place + 1]:
        return [column]
    # ALTER TABLE never moves a column to the right, so it was renamed or dropped.
    successors = [name for name in new if name not in old or name == column]
    return successors + [name for name in new[place : place + 1] if column in new]


def _unmatched(name: str, columns: list[str], rules: Rules) -> list[str]:
    """Exclusions that name this very table and a column that it lacks."""
    return [
        pattern
        for rule in rules.for_table(name)
        if rule.pattern.lower() == name.lower()
        for pattern in rule.exclude_columns
        if "*" not in pattern and not any(_matches(column, [pattern]) for column in columns)
    ]


def _matches(name: str, patterns: Iterable[str]) -> bool:
    name = name.lower()  # As in SQLite, case does not count.
    return any(name == p or fnmatchcase(name, p) for p in map(str.lower, patterns))


def _left_out(name: str, included: Sequence[str] | None) -> bool:
    return included is not None and not _matches(name, included)
