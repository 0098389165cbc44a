"""Which column a table's retention reads, and which rows have a time before its cutoff."""

from collections.abc import Collection, Iterable, Sequence
from collections.abc import Mapping as Lookup
from datetime import datetime, timedelta
from typing import NamedTuple, cast

from tidegate.mirror.rules.mapping import NUMBER_TYPES, TIME_TYPES, ColumnType, Mapping
from tidegate.schemas.batch import Kind
from tidegate.schemas.readings import UNIX_READINGS, Reading
from tidegate.schemas.rows import ColumnarRows
from tidegate.sources.rules import Retention
from tidegate.wire.times import Span

SAMPLE_TIME = "_ts"
DELETED_AT = "_deleted_at"
_HOLD_TIMES = (*TIME_TYPES, *NUMBER_TYPES, ColumnType.TEXT)


class Expiry(NamedTuple):
    """Rows whose `column`, by the device's name for it, is before `cutoff` are expired."""

    column: str
    cutoff: datetime
    reading: Reading = Reading.ISO_8601

    @property
    def span(self) -> Span:
        return self.reading.before(self.cutoff)

    @property
    def guessed_spans(self) -> list[Span]:
        """What an agent that takes no span leaves out of a verification. Empty if too little."""
        if self.reading not in (Reading.ISO_8601, *UNIX_READINGS.values()):
            return []
        texts = Span(True, float("-inf"), int(self.cutoff.timestamp()))
        return [texts, *(each.before(self.cutoff) for each in UNIX_READINGS.values())]


def time_column(wanted: str, mappings: Iterable[Mapping]) -> str | None:
    """Return the mirror's name for a column that can hold times, given that or a device's name.

    A name that is the mirror's for one column and the device's for another means neither.
    """
    columns = [column for mapping in mappings for column in mapping.columns]
    named = [c for c in columns if c.name == wanted]
    sent = [c for c in columns if c.source == wanted]
    if named and sent and not set(named) & set(sent):
        return None
    return next((column.name for column in named or sent if column.type in _HOLD_TIMES), None)


def column_reading(wanted: str, mappings: Collection[Mapping]) -> Reading | None:
    """Return the reading of the numbers that a retention's column holds as times, if it has one."""
    name = time_column(wanted, mappings)
    found = {c.regular_reading for mapping in mappings for c in mapping.columns if c.name == name}
    found.discard(None)
    return found.pop() if len(found) == 1 else None


def reading_of(retention: Retention, mappings: Collection[Mapping]) -> Reading:
    """Return how a retention reads its column: as the mapping does, unless that has numbers."""
    return retention.reading or column_reading(retention.column, mappings) or Reading.ISO_8601


def device_column(
    wanted: str, kind: Kind, mappings: Lookup[int, Mapping], review_id: int
) -> str | None:
    """Return one schema's name for a retention's column, or None if it does not write that."""
    if kind == "telemetry" and wanted == SAMPLE_TIME:
        return SAMPLE_TIME
    name, columns = time_column(wanted, mappings.values()), mappings[review_id].columns
    return next((column.source for column in columns if column.name == name), None)


def expired_positions(rows: ColumnarRows, expiry: Expiry) -> list[int]:
    """Return the positions of the rows whose time is before the cutoff. A delete has no time."""
    column, span = expiry.column, expiry.span
    if column == SAMPLE_TIME and "ts" in rows.extras:
        return [n for n, ts in enumerate(rows.extras["ts"]) if ts < expiry.cutoff]
    values = rows.column(column)
    # Parsing is slow, and text that sorts after this day is later in any zone.
    later = (expiry.cutoff + timedelta(days=2)).date().isoformat()
    if set(map(type, values)) == {str} and min(cast(Sequence[str], values)) >= later:
        return []
    return [n for n, value in enumerate(values) if span.holds(value)]
