"""Finds what an exclusion that matches nothing may have meant. No I/O.

Its name is misspelt, or what it names was renamed, or does not exist yet. The agent cannot tell
which, so whatever resembles it stays on the device.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from fnmatch import fnmatchcase
from typing import NamedTuple

_MAX_PHRASE_WORDS = 4


class Exclusion(NamedTuple):
    """One thing that the rules keep back: a table, a column, or all but the columns in `only`."""

    table: str
    column: str | None = None
    only: tuple[str, ...] | None = None

    def __str__(self) -> str:
        if self.only is not None:
            return f"the include_columns of {self.table!r}"
        name = self.table if self.column is None else f"{self.table}.{self.column}"
        return f"the exclusion of {name!r}"

    @property
    def has_wildcard(self) -> bool:
        return "*" in self.table + (self.column or "")

    def matches_any(self, tables: Mapping[str, Sequence[str]]) -> bool:
        """Return whether it names something among these tables, each given with its columns."""
        return any(
            self.column is None or any(matches(column, [self.column]) for column in columns)
            for name, columns in tables.items()
            if matches(name, [self.table])
        )


@dataclass
class Suspected:
    """What one table keeps back because of exclusions that match nothing."""

    # Why the whole table stays, if it does.
    reason: str | None = None
    # The columns that stay, each with the reason.
    columns: dict[str, str] = field(default_factory=dict)
    # The exclusions of whole tables that may have meant this one.
    taken_for: list[str] = field(default_factory=list)

    def covers(self, columns: Iterable[str]) -> bool:
        """Return whether rows with these columns have to stay."""
        return bool(self.reason or self.columns.keys() & columns)


def matches(name: str, patterns: Iterable[str]) -> bool:
    name = name.lower()  # As in SQLite, case does not count.
    return any(name == p or fnmatchcase(name, p) for p in map(str.lower, patterns))


def suspected_columns(
    exclusion: Exclusion, table: str, columns: Sequence[str], *, has_table: bool
) -> list[str]:
    """Return the columns of a table that an unmatched exclusion of columns may have meant.

    Without `has_table`, no table has the name that it gives, so it may have meant any table.
    """
    is_similar = resembles(table, exclusion.table)
    if exclusion.only is not None:
        has_all = all(any(matches(c, [p]) for c in columns) for p in exclusion.only)
        is_meant = is_similar or (has_all and bool(exclusion.only))
        return [c for c in columns if is_meant and not matches(c, exclusion.only)]
    pattern = exclusion.column or ""
    if is_similar or (not has_table and _words(pattern)):
        return [column for column in columns if resembles(column, pattern)]
    return []


def resembles(name: str, pattern: str) -> bool:
    """Return whether someone who typed `pattern` may have meant `name`.

    That is so if they differ by a typo or a plural, or if one is a part of the other.
    """
    if matches(name, [pattern]):
        return True
    ours, theirs = _words(name), _words(pattern)
    whole, typed = "".join(ours), "".join(theirs)
    if not whole or not typed:
        return False
    ends = [whole[: len(typed)], whole[-len(typed) :]] if "*" in pattern and len(typed) > 4 else []
    return (
        any(_is_typo(each, typed) for each in (whole, *ends))
        or _is_part(typed, ours)
        or _is_part(whole, theirs)
    )


def _words(name: str) -> list[str]:
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())
    return [re.sub(r"(?<=..)ies$", "y", word) for word in words]


def _is_typo(one: str, other: str) -> bool:
    longest = max(len(one), len(other))
    allowed = 1 if longest < 7 else 2
    if longest < 2 or abs(len(one) - len(other)) > allowed:
        return False
    common = sum(block.size for block in SequenceMatcher(None, one, other).get_matching_blocks())
    return longest - common <= allowed or sorted(one) == sorted(other)


def _is_part(text: str, words: list[str]) -> bool:
    if len(text) < 5:  # So short a text is in many words by chance, as `pin` is in `shipping`.
        return len(text) > 2 and text.rstrip("s") in [word.rstrip("s") for word in words]
    phrases = (
        "".join(words[start : start + length])
        for start in range(len(words))
        for length in range(1, _MAX_PHRASE_WORDS + 1)
    )
    return text in "".join(words) or any(_is_typo(text, phrase) for phrase in phrases)
