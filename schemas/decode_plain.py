"""Decodes and checks, in C, a row batch with no unknown field and no boolean or nested value."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeAlias

import msgspec
from msgspec import Raw, Struct

from tidegate.schemas.uniform import UniformRows, row_type
from tidegate.schemas.uplink import MAX_COLUMNS, MAX_ROWS, Row, RowBatch

Sent: TypeAlias = RowBatch[Any, Raw]

UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
# Smaller batches do better merged with others, row by row.
UNIFORM_BYTES, UNIFORM_ROWS = 20_000, 200
# It bounds what the cached decoders hold.
_MOST_NAME_CHARACTERS = 5000


class _PlainBatch(RowBatch[Row, Raw], forbid_unknown_fields=True, kw_only=True):
    def __post_init__(self) -> None:
        bytes(self.schema_columns or b"").decode()  # The one part that is otherwise unchecked.


class _First(Struct, array_like=True):
    change: Row


class _Glance(Struct):
    rows: _First


decode_plain: Callable[[bytes], Sent] = msgspec.json.Decoder(_PlainBatch).decode
"""Raises one of `UNREADABLE`."""

_glance = msgspec.json.Decoder(_Glance).decode


def decode_uniform(payload: bytes) -> tuple[Sent, UniformRows] | None:
    """None unless it has many upserts, in order, and each has just the columns of the first."""
    # A delete would fail the decoder too, but perhaps only in the last row.
    if len(payload) < UNIFORM_BYTES or b'"delete"' in payload:
        return None
    try:
        first = _glance(payload).rows.change
        key, names = tuple(first.pk), tuple(first.row or ())
        if not 0 < len(names) <= MAX_COLUMNS or len("".join(key + names)) > _MOST_NAME_CHARACTERS:
            return None
        sent = _decoder(key, names)(payload)
    except (*UNREADABLE, ValueError):
        return None
    if not UNIFORM_ROWS <= len(sent.rows) <= MAX_ROWS:
        return None
    rows = UniformRows.of(sent.rows, names)
    return (sent, rows) if sorted(rows.seqs) == list(rows.seqs) else None


@lru_cache(maxsize=128)
def _decoder(key: tuple[str, ...], names: tuple[str, ...]) -> Callable[[bytes], Sent]:
    rows: Any = list[row_type(key, names)]  # type: ignore[misc]
    batch = msgspec.defstruct("UniformBatch", [("rows", rows)], bases=(_PlainBatch,), kw_only=True)
    decoder: Any = msgspec.json.Decoder(batch)
    return decoder.decode  # type: ignore[no-any-return]
