"""Finds the other names of a key whose columns the device has renamed.

A row's `_key` has the device's column names in it, so the record looks for a row under each.
"""

from collections.abc import Iterable

from tidegate.mirror.write.writes import KeyNames
from tidegate.reviews.store import Review


def key_columns(review: Review) -> set[str]:
    """Return the device's names for the columns of a schema's key."""
    return {column.name for column in review.schema.columns if column.pk_ordinal}


def other_key_names(review: Review, approved: Iterable[Review]) -> tuple[KeyNames, ...]:
    """Return how other schemas name the same key, which they write to the same mirror columns."""
    own = _mirrored_key(review)
    found = {
        tuple(sorted((own[place], name) for place, name in other.items()))
        for other in map(_mirrored_key, approved)
        if other.keys() == own.keys() and other != own
    }
    return tuple(sorted(found))


def _mirrored_key(review: Review) -> dict[tuple[str, str], str]:
    """Return the device's name for each column of the key, by its mirror table and column."""
    mapping, key = review.mapping, key_columns(review)
    if mapping is None:
        return {}
    return {(mapping.table, c.name): c.source for c in mapping.columns if c.source in key}
