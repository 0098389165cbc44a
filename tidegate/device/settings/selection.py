"""Which tables and columns may leave the device. No I/O.

Rules go by name, and migrations change names. So what a rule excluded is remembered, and the
exclusion follows it through a rename or into a copy of its table. In doubt, data stays.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from ..sqlite import change_triggers
from ..sqlite.catalog import Skipped, Table
from .exclusions import Exclusion, Suspected, matches, resembles, suspected_columns
from .migration_tools import tool_of


@dataclass(frozen=True)
class TableRule:
    """Which columns to sync, and which changes, for tables that match `pattern`."""

    pattern: str
    include_columns: Sequence[str] | None = None
    exclude_columns: Sequence[str] = ()
    keep_history: bool = False
    every_change: bool | None = None
    flush_interval: float | None = None
    priority: str | None = None
    renamed_from: str | None = None
    is_from_cloud: bool = False


@dataclass(frozen=True)
class Rules:
    """The user's choice of tables and columns."""

    include_tables: Sequence[str] | None = None
    exclude_tables: Sequence[str] = ()
    tables: Sequence[TableRule] = ()
    # The tables of this database that the cloud writes. They are never sent back.
    received: Sequence[str] = ()
    # The device's own rules, if the cloud has added to them.
    without_cloud: Rules | None = None

    @property
    def own(self) -> Rules:
        return self.without_cloud or self

    @cached_property
    def has_cloud_exclusions(self) -> bool:
        return len(self.exclusions()) > len(self.own.exclusions())

    def receives(self, table: str) -> bool:
        return table.lower() in map(str.lower, self.received)

    def for_table(self, table: str) -> list[TableRule]:
        return [rule for rule in self.tables if matches(table, [rule.pattern])]

    def by_precedence(self, table: str) -> list[TableRule]:
        """The cloud's come before the device's, a name before a pattern, and later ones first."""
        rules = self.for_table(table)[::-1]
        return sorted(
            rules, key=lambda r: (not r.is_from_cloud, r.pattern.lower() != table.lower())
        )

    def unused(self, tables: Sequence[str]) -> list[str]:
        """The names and patterns that match none of these tables."""
        patterns = [*(self.include_tables or ()), *self.exclude_tables]
        patterns += [rule.pattern for rule in self.tables]
        return [p for p in dict.fromkeys(patterns) if not any(matches(t, [p]) for t in tables)]

    def exclusions(self) -> list[Exclusion]:
        """Return each thing that the rules keep back by name."""
        found = [Exclusion(pattern) for pattern in self.exclude_tables]
        for rule in self.tables:
            found += [Exclusion(rule.pattern, column) for column in rule.exclude_columns]
            if rule.include_columns is not None and "*" not in rule.include_columns:
                found.append(Exclusion(rule.pattern, only=tuple(rule.include_columns)))
        return found

    def choices(self) -> tuple[object, ...]:
        """Return what the cloud can change of that which is captured, and how."""
        modes = [(r.pattern, r.every_change) for r in self.tables if r.every_change is not None]
        return self.exclusions(), modes

    def lists_table(self, table: str) -> bool:
        """Return whether `include_tables` has the table's very name."""
        return table.lower() in map(str.lower, self.include_tables or ())

    def asks_for(self, table: str) -> bool:
        """Return whether the table is included by more than `*`, or has a rule of its own."""
        patterns = [pattern for pattern in self.include_tables or () if pattern != "*"]
        own_rules = [rule for rule in self.tables if rule.pattern.lower() == table.lower()]
        return matches(table, patterns) or bool(own_rules)

    def excludes_table(self, table: str) -> bool:
        return matches(table, self.exclude_tables) or _left_out(table, self.include_tables)

    def excludes_renamed(self, old: str, now: str) -> bool:
        """Return whether a table stays: a rule excludes either name, or includes neither."""
        is_named = any(matches(name, self.exclude_tables) for name in (old, now))
        return is_named or (self.excludes_table(old) and self.excludes_table(now))

    def excludes_column(self, table: str, column: str) -> bool:
        return any(
            matches(column, rule.exclude_columns) or _left_out(column, rule.include_columns)
            for rule in self.for_table(table)
        )

    def lists_column(self, table: str, column: str) -> bool:
        """Return whether an `include_columns` names the column."""
        return any(matches(column, rule.include_columns or ()) for rule in self.for_table(table))


@dataclass
class Seen:
    """What is remembered of a table from one schema discovery to the next."""

    columns: list[str]
    # Each withheld column, with the table and column that a rule excluded.
    withheld: dict[str, list[str]] = field(default_factory=dict)
    # The name under which a rule excluded the whole table.
    excluded_as: str | None = None
    # Whether the table has had every column that its rules name. Only earlier agents set it.
    rules_fit: bool = False
    # The exclusions that matched something while this table existed. They are no typos of it.
    matched: list[str] | None = None
    # The unmatched exclusions of whole tables that may have meant this one.
    taken_for: list[str] = field(default_factory=list)
    # Whether it was passed over as a migration tool's own table.
    is_tool_table: bool = False


@dataclass(frozen=True)
class Chosen:
    """A table that syncs."""

    table: Table
    # The columns that stay on the device, each with the reason.
    withheld: Mapping[str, str]
    keep_history: bool
    every_change: bool = False
    # The withheld columns that an unmatched exclusion may have meant.
    suspected: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return self.table.synced_as

    @property
    def columns(self) -> list[str]:
        return [column.name for column in self.table.columns if column.name not in self.withheld]


@dataclass(frozen=True)
class Refused:
    """A table that the user expects to sync, and that cannot until the rules are fixed."""

    name: str
    reason: str


def choose(
    catalog: Sequence[Table | Skipped],
    rules: Rules,
    before: Mapping[str, Seen],
    captured: Collection[str] = (),
) -> tuple[list[Chosen | Skipped | Refused], dict[str, Seen]]:
    """Decide on each table. Returns the decisions, and what to pass as `before` the next time.

    `captured` names the tables that already have a journal.
    """
    present = {table.name for table in catalog}
    # What is gone may come back under another name, so its exclusions are kept for a while.
    gone = [(name, seen) for name, seen in before.items() if name not in present]
    after = dict([(n, s) for n, s in gone if s.withheld or s.excluded_as or s.taken_for][-100:])
    columns = {t.name: [c.name for c in t.columns] if isinstance(t, Table) else [] for t in catalog}
    suspects = find_suspects(columns, rules, before, captured)
    matched = {str(each) for each in rules.exclusions() if each.matches_any(columns)}
    earlier, current = _matched_before(rules, before), set(map(str, rules.exclusions()))
    decisions: list[Chosen | Skipped | Refused] = []
    for table in catalog:
        if isinstance(table, Skipped):
            decisions.append(table)
            continue
        name, known = table.name, before.get(table.name)
        seen = after[name] = Seen(columns[name], taken_for=suspects[name].taken_for)
        seen.excluded_as = _excluded_as(name, seen.columns, rules, before)
        seen.withheld = _withheld(name, seen.columns, rules, before)
        if table.old_name:
            _apply_old_rules(table.old_name, name, seen, rules)
        seen.matched = sorted(matched | current.intersection(earlier.get(name, ())))
        was_synced = name in captured or (known is not None and not known.is_tool_table)
        seen.is_tool_table = bool(tool_of(name)) and not (was_synced or rules.asks_for(name))
        decisions.append(_decide(table, seen, rules, suspects[name]))
    return decisions, after


def narrowed(
    own: Chosen | Skipped | Refused, with_cloud: Chosen | Skipped | Refused
) -> Chosen | Skipped | Refused:
    """Combine two decisions on a table, so that nothing leaves that `own` keeps back."""
    if not isinstance(own, Chosen):
        return with_cloud if isinstance(with_cloud, Skipped) and isinstance(own, Refused) else own
    if not isinstance(with_cloud, Chosen):
        return with_cloud
    return replace(with_cloud, withheld={**with_cloud.withheld, **own.withheld})


def _apply_old_rules(old: str, name: str, seen: Seen, rules: Rules) -> None:
    """Have the rules for a renamed table's old name hold for it too."""
    if not rules.excludes_renamed(old, name):
        seen.excluded_as = None if seen.excluded_as in (old, name) else seen.excluded_as
    elif not seen.excluded_as:
        seen.excluded_as = old
    for column in seen.columns:
        if rules.excludes_column(old, column) and not rules.lists_column(name, column):
            seen.withheld.setdefault(column, [old, column])


def assume_worst(
    catalog: Sequence[Table | Skipped], rules: Rules, captured: Collection[str]
) -> dict[str, Seen]:
    """Rebuild a lost `before`, excluding all that may be a renamed or copied exclusion."""
    tables = {t.name: [c.name for c in t.columns] for t in catalog if isinstance(t, Table)}
    before = {
        name: Seen(columns, matched=[], is_tool_table=bool(tool_of(name)))
        for name, columns in tables.items()
        if captured  # Otherwise no agent has run on this database, so nothing was remembered.
    }
    for each in rules.exclusions():
        is_gone = not each.matches_any(tables)
        named = [name for name in tables if matches(name, [each.table])]
        for name, seen in before.items():
            if each.only is not None:
                meant = suspected_columns(each, name, seen.columns, has_table=bool(named))
                seen.withheld.update({column: [each.table, column] for column in meant})
            elif each.column is not None:
                may_be_any = is_gone and name in (named or tables)
                meant = [c for c in seen.columns if may_be_any or resembles(c, each.column)]
                seen.withheld.update({column: [each.table, each.column] for column in meant})
            elif name not in captured:
                seen.excluded_as = each.table
    return before


def unmatched_exclusions(
    tables: Collection[str], rules: Rules, seen: Mapping[str, Seen]
) -> list[Exclusion]:
    """Return the exclusions that have never matched. `seen` is what `choose` returned."""
    matched = {each for table in seen.values() for each in table.matched or ()}
    names: dict[str, list[str]] = {name: [] for name in tables}
    return [e for e in rules.exclusions() if str(e) not in matched and not e.matches_any(names)]


def rule_warnings(tables: Collection[str], rules: Rules, seen: Mapping[str, Seen]) -> list[str]:
    """Return a sentence for each rule that matches nothing. `seen` is what `choose` returned."""
    unused = rules.unused(list(tables))
    return [f"The rule for {name!r} matches no table: is it misspelt?" for name in unused] + [
        f"No column matches {each}: is it misspelt?"
        for each in unmatched_exclusions(tables, rules, seen)
        if each.table not in unused
    ]


def find_suspects(
    tables: Mapping[str, list[str]],
    rules: Rules,
    before: Mapping[str, Seen],
    captured: Collection[str] = (),
) -> dict[str, Suspected]:
    """Return what each table keeps back because of the exclusions that match nothing."""
    found = {name: Suspected() for name in tables}
    matched = _matched_before(rules, before)
    for exclusion in rules.exclusions():
        if exclusion.matches_any(tables):
            continue
        label = str(exclusion)
        reason = f"{label} matches nothing, and may mean this: is it misspelt?"
        has_table = any(matches(name, [exclusion.table]) for name in tables)
        has_matched = any(label in each for each in matched.values())
        taken = [seen.columns for seen in before.values() if label in seen.taken_for]
        for name, columns in tables.items():
            if label in matched.get(name, ()):
                continue
            suspected, is_similar = found[name], resembles(name, exclusion.table)
            if exclusion.column is None and exclusion.only is None:
                # With the state file lost, a table with no journal may be one that it kept back.
                was_kept = columns in taken or (captured and not before and name not in captured)
                if (is_similar or was_kept) and not rules.lists_table(name):
                    suspected.reason = reason
                    suspected.taken_for.append(label)
                continue
            meant = suspected_columns(exclusion, name, columns, has_table=has_table)
            suspected.columns.update({c: reason for c in meant if not rules.lists_column(name, c)})
            if exclusion.column is None or "*" in exclusion.column:
                continue
            is_listed = all(rules.lists_column(name, column) for column in columns)
            if name.lower() == exclusion.table.lower():
                lacks = f"it has no column {exclusion.column!r} to exclude"
                suspected.reason = f"{lacks}: is that misspelt?"
            elif is_similar and not (has_table or has_matched or meant or is_listed):
                suspected.reason = reason
    return found


def _matched_before(rules: Rules, before: Mapping[str, Seen]) -> dict[str, list[str]]:
    """Return `Seen.matched` of each table, worked out where an earlier agent did not keep it."""
    tables = {name: seen.columns for name, seen in before.items()}
    matched = [str(each) for each in rules.exclusions() if each.matches_any(tables)]
    return {
        name: matched + _dropped(name, seen, rules) if seen.matched is None else seen.matched
        for name, seen in before.items()
    }


def _dropped(name: str, seen: Seen, rules: Rules) -> list[str]:
    """Return the table's own exclusions that once fitted it, and resemble no column now."""
    return [
        str(each)
        for each in rules.exclusions()
        if seen.rules_fit
        and each.column
        and each.table.lower() == name.lower()
        and not suspected_columns(each, name, seen.columns, has_table=True)
    ]


def _decide(
    table: Table, seen: Seen, rules: Rules, suspected: Suspected
) -> Chosen | Skipped | Refused:
    name = table.name
    if seen.excluded_as == name:
        return Skipped(name, "it is excluded")
    if seen.excluded_as:
        reason = f"it may be the excluded table {seen.excluded_as!r}, renamed or copied"
        return Skipped(name, f"{reason}: name it in include_tables to sync it")
    if seen.is_tool_table and (tool := tool_of(name)):
        reason = f"it belongs to {tool.name}: name it in include_tables to sync it"
        return Skipped(name, reason, is_expected=True)
    if suspected.reason:
        return Refused(table.synced_as, suspected.reason)
    withheld = {
        column: "it is excluded"
        if origin == [name, column]
        else f"it may be the excluded column {origin[1]!r} of {origin[0]!r}"
        for column, origin in seen.withheld.items()
    }
    guessed = {c: why for c, why in suspected.columns.items() if c not in withheld}
    withheld.update(guessed)
    has_exclusions = bool(withheld)
    for column in table.columns:
        if column.pk_ordinal and column.name in guessed:
            return Refused(
                table.synced_as, f"its key column {column.name!r} stays: {guessed[column.name]}"
            )
        if column.generated and has_exclusions and not rules.lists_column(name, column.name):
            withheld.setdefault(column.name, "it may be computed from an excluded column")
        if column.read_error:
            reason = f"only the application can compute it ({column.read_error})"
            withheld.setdefault(column.name, reason)
        if column.pk_ordinal and column.name in withheld:
            return Refused(table.synced_as, "a column of its primary key is excluded")
    if len(withheld) == len(table.columns):
        return Refused(
            table.synced_as, next(iter(guessed.values()), "all its columns are excluded")
        )
    own_rules = [*rules.for_table(name), *rules.for_table(table.synced_as)]
    keep_history = any(rule.keep_history for rule in own_rules)
    ranked = (*rules.by_precedence(name), *rules.by_precedence(table.synced_as))
    said = (r.every_change for r in ranked if r.is_from_cloud and r.every_change is not None)
    every_change = next(said, any(rule.every_change for rule in own_rules))
    if every_change and (unsupported := change_triggers.why_unsupported(table)):
        return Refused(table.synced_as, unsupported)
    return Chosen(table, withheld, keep_history, every_change, tuple(guessed))


def _excluded_as(
    name: str, columns: list[str], rules: Rules, before: Mapping[str, Seen]
) -> str | None:
    if rules.excludes_table(name):
        return name
    if rules.lists_table(name):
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
    in_its_place = new[place : place + 1]
    return successors + [name for name in in_its_place if column in new or name in old[:place]]


def _left_out(name: str, included: Sequence[str] | None) -> bool:
    return included is not None and not matches(name, included)
