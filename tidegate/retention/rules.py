"""Which column a table's retention reads, and which rows have a time before its cutoff."""

from collections.abc import Iterable, Sequence
from collections.abc import Mapping as Lookup
from datetime import datetime, timedelta
from typing import NamedTuple, cast

from tidegate.mirror.rules.mapping import ColumnType, Mapping
from tidegate.schemas.batch import Kind
from tidegate.schemas.readings import UNIX_READINGS, Reading
from tidegate.schemas.rows import ColumnarRows
from tidegate.wire.times import Span

SAMPLE_TIME = "_ts"
DELETED_AT = "_deleted_at"
TIME_TYPES = (ColumnType.TIMESTAMP, ColumnType.TIMESTAMPTZ, ColumnType.DATE)
NUMBER_TYPES = (ColumnType.BIGINT, ColumnType.DOUBLE, ColumnType.NUMERIC)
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
