"""Decodes and checks, in C, a row batch with no unknown field and no boolean or nested value."""

import gc
from collections.abc import Callable
from functools import cache
from typing import Any, TypeAlias

import msgspec
from msgspec import Raw, Struct

from tidegate.schemas.uniform import UniformRows, row_type
from tidegate.schemas.uplink import MAX_ROWS, Row, RowBatch

Sent: TypeAlias = RowBatch[Any, Raw]

UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
UNIFORM_ROWS = 200
"""Smaller batches do better merged with others, row by row."""
MAX_NAMES = 100
"""Of the key and the row together. A column that comes out of turn is searched for among them."""
MAX_DECODERS = 256
_MAX_NAME_CHARACTERS = 5000


class _PlainBatch(RowBatch[Row, Raw], forbid_unknown_fields=True, kw_only=True):
    def __post_init__(self) -> None:
        bytes(self.schema_columns or b"").decode()  # The one part that is otherwise unchecked.


class _First(Struct, array_like=True):
    """Reads an array's first element, and skips the rest."""

    change: Row


class _Glance(Struct):
    rows: _First


decode_plain: Callable[[bytes], Sent] = msgspec.json.Decoder(_PlainBatch).decode
"""Raises one of `UNREADABLE`."""

_glance = msgspec.json.Decoder(_Glance).decode


def decode_uniform(payload: bytes) -> tuple[Sent, UniformRows] | None:
    """Decode a batch into columns, if it is uniform.

    Returns None unless it has many upserts, in order, each with exactly the columns of the first.
    """
    # Guesses, which spare most other batches a decoding that would be thrown away.
    if payload.count(b'"commit_seq"') < UNIFORM_ROWS or b'"delete"' in payload:
        return None
    try:
        first = _glance(payload).rows.change
        key, names = tuple(first.pk), tuple(first.row or ())
        both = key + names
        if not names or len(both) > MAX_NAMES or len("".join(both)) > _MAX_NAME_CHARACTERS:
            return None
        sent = _decoder(key, names)(payload)
    except (*UNREADABLE, ValueError):
        return None
    if not 0 < len(sent.rows) <= MAX_ROWS:
        return None
    rows = UniformRows.of(sent.rows, names)
    return (sent, rows) if sorted(rows.seqs) == list(rows.seqs) else None


@cache
def _decoder(key: tuple[str, ...], names: tuple[str, ...]) -> Callable[[bytes], Sent]:
    if _decoder.cache_info().currsize >= MAX_DECODERS:
        _decoder.cache_clear()
        gc.collect()  # Types are cycles, which a worker would otherwise keep for long.
    rows: Any = list[row_type(key, names)]  # type: ignore[misc]
    batch = msgspec.defstruct("UniformBatch", [("rows", rows)], bases=(_PlainBatch,), kw_only=True)
    decoder: Any = msgspec.json.Decoder(batch)
    return decoder.decode  # type: ignore[no-any-return]
