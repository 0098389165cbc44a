"""Guesses which of a schema's new columns are old ones under another name."""

from collections import Counter
from collections.abc import Container
from difflib import SequenceMatcher
from itertools import product

from msgspec import Struct

from tidegate.reviews.rules.schema import TableSchema, diff, retypes
from tidegate.schemas.uplink import Column

_NUMERIC = ("INTEGER", "REAL", "NUMERIC")
_SIMILAR = 0.6
# Comparing names is slow. With more pairs than this, only a column's place and affinity count.
_MAX_PAIRS = 2500


class Rename(Struct, frozen=True):
    """The device's `column` was probably `was`, whose values are in `mirror_column`."""

    column: str
    was: str
    mirror_column: str


def likely_renames(old: TableSchema, new: TableSchema) -> dict[str, str]:
    """Pair added columns with removed ones, and return the old name for each new one.

    `RENAME COLUMN` keeps a column's place and affinity. A rebuild may move or retype it, so a pair
    needs only two of: the same place, the same affinity, and a similar name or no rival.
    """
    changes = diff(old, new)
    kept = old.names & new.names
    was_at, now_at = _places(old, kept), _places(new, kept)
    removed, added = changes.removed, changes.added
    if len(removed) * len(added) > _MAX_PAIRS:
        by_place = {was_at[was.name]: was for was in removed}
        placed = [(by_place.get(now_at[now.name]), now) for now in added]
        return {now.name: was.name for was, now in placed if was and not retypes(was, now)}
    rivals = Counter(column.decl_type_affinity for column in (*removed, *added))
    scored = []
    for was, now in product(removed, added):
        same_place, same_affinity = was_at[was.name] == now_at[now.name], not retypes(was, now)
        likeness = _likeness(was, now)
        alone = same_affinity and rivals[now.decl_type_affinity] <= 2
        both_numbers = all(c.decl_type_affinity.upper() in _NUMERIC for c in (was, now))
        alike = same_affinity or (both_numbers and same_place)
        signs = same_place + alike + bool(likeness or alone)
        if signs >= 2 and bool(was.pk_ordinal) == bool(now.pk_ordinal):
            scored.append((2 * same_affinity + same_place + 2 * likeness, now.name, was.name))
    found: dict[str, str] = {}
    for _, name, old_name in sorted(scored, key=lambda each: -each[0]):
        if name not in found and old_name not in found.values():
            found[name] = old_name
    return {column.name: found[column.name] for column in added if column.name in found}


def _places(schema: TableSchema, kept: Container[str]) -> dict[str, tuple[str | None, int]]:
    """Give each column's place as the kept column before it, and its distance from that one."""
    places, after, distance = {}, None, 0
    for column in schema.columns:
        after, distance = (column.name, 0) if column.name in kept else (after, distance + 1)
        places[column.name] = (after, distance)
    return places


def _likeness(was: Column, now: Column) -> float:
    ratio = SequenceMatcher(None, was.name.lower()[:63], now.name.lower()[:63]).ratio()
    return ratio if ratio >= _SIMILAR else 0
