"""Finds the columns of a new schema that may be a left-out column under another name.

A device does not say what it renamed. So where that cannot be told, every column that it could be
is left out too, until an operator chooses to mirror it.
"""

from collections.abc import Sequence
from typing import NamedTuple

from tidegate.reviews.rules.schema import TableSchema, retypes

# A shorter name would match as a part of too many other names.
_SHORTEST_PART = 4


class Approved(NamedTuple):
    """An approved schema, and the columns that its mapping leaves out."""

    schema: TableSchema
    ignored: Sequence[str]


def suspects_in_table(new: TableSchema, earlier: Sequence[Approved]) -> dict[str, str]:
    """Return the left-out column that each suspect may be. `earlier` has the newest first."""
    decided = {name for each in earlier for name in each.schema.names}
    found: dict[str, str] = {}
    for place, old in enumerate(earlier):
        gone = [name for name in old.ignored if not _is_settled(name, old, new, earlier[:place])]
        unknown = _any_new_column(new, old, gone) | _by_name(new, old)
        unknown = {name: was for name, was in unknown.items() if name not in decided}
        found = _in_its_place(new, old, gone) | unknown | found
    return found


def suspects_from_table(
    new: TableSchema, old: Approved, *, same_name: bool, same_pattern: bool, came_later: bool
) -> dict[str, str]:
    """Return the same for a new table, which may be the table of `old` under another name.

    It is, if the names differ only in case, or match one pattern and half the columns are in
    common: a pattern such as `*` says nothing by itself. It may be, if most columns are in common.
    """
    named = _by_name(new, old)
    gone = [name for name in old.ignored if name not in new.names]
    shared = {name.lower() for name in new.names} & {name.lower() for name in old.schema.names}
    shared |= {name.lower() for name in named}
    width = max(len(new.columns), len(old.schema.columns))
    if same_name or (same_pattern and len(shared) * 2 >= width):
        return _any_new_column(new, old, gone) | named
    if len(shared) * 2 <= width:
        return named if same_pattern else {}
    lost = [column for column in old.schema.columns if column.name in gone and came_later]
    unknown = _any_new_column(new, old, gone)
    return {
        now.name: was.name
        for now in new.columns
        for was in lost
        if now.name in unknown and not retypes(was, now)
    } | named


def is_alike(one: str, other: str) -> bool:
    """Return whether one name is the other, or part of it, apart from case and punctuation."""
    short, long = sorted(
        ("".join(filter(str.isalnum, name.lower())) or name for name in (one, other)), key=len
    )
    return short == long or (len(short) >= _SHORTEST_PART and short in long)


def _is_settled(name: str, old: Approved, new: TableSchema, later: Sequence[Approved]) -> bool:
    """Return whether `new` still has the column, or follows a review that saw it go."""
    added = new.names - old.schema.names
    return name in new.names or any(
        name not in (names := each.schema.names) and added & names for each in later
    )


def _by_name(new: TableSchema, old: Approved) -> dict[str, str]:
    mirrored = old.schema.names.difference(old.ignored)
    added = [column.name for column in new.columns if column.name not in mirrored]
    same = set(old.ignored).intersection(added)
    others = [name for name in added if name not in same]
    alike = {name: was for name in others for was in old.ignored if is_alike(name, was)}
    return alike | {name: name for name in same}


def _any_new_column(new: TableSchema, old: Approved, gone: Sequence[str]) -> dict[str, str]:
    """If a left-out column is gone, return each new one that is not an old one in another case."""
    known = {name.lower() for name in old.schema.names}
    return {c.name: gone[0] for c in new.columns if gone and c.name.lower() not in known}


def _in_its_place(new: TableSchema, old: Approved, gone: Sequence[str]) -> dict[str, str]:
    """Return the mirrored names that a left-out column has now, if renames alone made `new`."""
    pairs = list(zip(old.schema.columns, new.columns, strict=False))
    if len(pairs) < len(old.schema.columns) or any(retypes(*pair) for pair in pairs):
        return {}
    lost = set(gone).difference(_by_name(new, old).values())
    mirrored = old.schema.names.difference(old.ignored)
    return {now.name: was.name for was, now in pairs if was.name in lost and now.name in mirrored}
