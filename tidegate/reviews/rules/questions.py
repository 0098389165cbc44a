"""What an approved review still asks an operator. Rows are mirrored meanwhile."""

from collections.abc import Collection, Iterable, Sequence
from typing import Literal, TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from tidegate.mirror.rules.mapping import Mapping

Reason: TypeAlias = Literal["misfits", "reading", "no_room"]


class Question(Struct, frozen=True):
    """A column has `misfits`, has numbers that need a `reading`, or has `no_room` in the mirror."""

    column: str
    """By the device's name for it."""
    reason: Reason
    is_accepted: bool = False
    """Whether an operator has seen it, and left the column as it is."""


def with_new(known: Sequence[Question], new: Iterable[Question]) -> tuple[Question, ...]:
    """Add the questions that have not been asked before."""
    asked = {(each.column, each.reason) for each in known}
    return (*known, *(each for each in new if (each.column, each.reason) not in asked))


def with_misfits(known: Sequence[Question], columns: Collection[str]) -> tuple[Question, ...]:
    """Ask about the columns that have misfits now, and no longer about the others."""
    kept = [q for q in known if q.reason != "misfits" or q.is_accepted or q.column in columns]
    return with_new(kept, (Question(name, "misfits") for name in sorted(columns)))


def still_asked(known: Sequence[Question], old: Mapping, new: Mapping) -> tuple[Question, ...]:
    """Return the questions about the columns whose type and reading a new mapping leaves alone."""
    before, after = ({c.source: (c.type, c.reading) for c in m.columns} for m in (old, new))
    return tuple(each for each in known if before.get(each.column) == after.get(each.column))


def accepted(known: Iterable[Question]) -> tuple[Question, ...]:
    return tuple(replace(each, is_accepted=True) for each in known)
