"""Which column a table's retention reads, and which arriving rows it has already expired."""

from collections.abc import Iterable, Sequence
from collections.abc import Mapping as Lookup
from datetime import datetime, timedelta
from typing import NamedTuple, cast

from tidegate.device.protocol.times import is_before
from tidegate.mapping.model import ColumnType, Mapping
from tidegate.schemas.batch import Kind, SampleRow
from tidegate.schemas.uniform import UniformRows
from tidegate.schemas.uplink import Row

SAMPLE_TIME = "_ts"
TIME_TYPES = (ColumnType.TIMESTAMP, ColumnType.TIMESTAMPTZ, ColumnType.DATE)
NUMBER_TYPES = (ColumnType.BIGINT, ColumnType.DOUBLE, ColumnType.NUMERIC)
_HOLD_TIMES = (*TIME_TYPES, *NUMBER_TYPES, ColumnType.TEXT)


class Expiry(NamedTuple):
    """Rows whose `column`, by the device's name for it, is before `cutoff` are expired."""

    column: str
    cutoff: datetime

    def covers(self, value: object) -> bool:
        return is_before(value, int(self.cutoff.timestamp()))


def time_column(wanted: str, mappings: Iterable[Mapping]) -> str | None:
    """Return the mirror's name for a column that can hold times, given that or a device's name."""
    columns = [column for mapping in mappings for column in mapping.columns]
    named = [c for c in columns if c.name == wanted] or [c for c in columns if c.source == wanted]
    return next((column.name for column in named if column.type in _HOLD_TIMES), None)


def expiry_of(
    wanted: str, cutoff: datetime, kind: Kind, mappings: Lookup[int, Mapping], review_id: int
) -> Expiry | None:
    """Return which of one schema's rows are expired, or None if it does not write the column."""
    if kind == "telemetry" and wanted == SAMPLE_TIME:
        return Expiry(SAMPLE_TIME, cutoff)
    name, columns = time_column(wanted, mappings.values()), mappings[review_id].columns
    return next((Expiry(column.source, cutoff) for column in columns if column.name == name), None)


def expired_positions(rows: Sequence[Row], expiry: Expiry) -> list[int]:
    """Return the positions of the rows that are expired. A delete never is."""
    column, cutoff = expiry
    if column == SAMPLE_TIME and rows and isinstance(rows[0], SampleRow):
        return [n for n, row in enumerate(cast(Sequence[SampleRow], rows)) if row.ts < cutoff]
    if isinstance(rows, UniformRows) and column in rows.columns:
        values = rows.columns[column]
    else:
        values = [None if r.row is None else r.row.get(column, r.pk.get(column)) for r in rows]
    # Parsing is slow, and text that sorts after this day is later in any zone.
    later = (cutoff + timedelta(days=2)).date().isoformat()
    if set(map(type, values)) == {str} and min(cast(Sequence[str], values)) >= later:
        return []
    second = int(cutoff.timestamp())
    return [n for n, value in enumerate(values) if is_before(value, second)]
