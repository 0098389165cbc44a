"""Turns queued rows into the compact format's columns, and packs batches into one message."""

from __future__ import annotations

import json
import zlib
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from tidegate.wire.compact import (
    COLUMN_BYTES,
    MAX_FIELDS_BYTES,
    ROW_BYTES,
    Marker,
    handle_of,
    pack_numbers,
)
from tidegate.wire.keys import ROWID
from tidegate.wire.values import dumps

from .messages import Batch

# The fields of a batch that stay the same throughout an epoch.
_HEADING = (
    *("journal_epoch", "source_table", "schema_hash", "schema_columns", "declared_types"),
    *("keep_history", "every_change"),
)
_IMPLIED = ("format_version", "capture_strategy", "batch_id", "first_commit_seq", "last_commit_seq")
_ROW_FIELDS = 4
# A part of this size or more compresses better with a Huffman table of its own.
_OWN_BLOCK_BYTES = 600
# On columns, level 9 takes nearly three times as long, and saves about one byte in a thousand.
_LEVEL = 7


class ColumnBatch(NamedTuple):
    """One table's batch, ready to be packed."""

    table: str
    epoch: str
    heading: bytes
    handle: int
    # The JSON of each item that follows the heading, in pieces of at most one column.
    pieces: list[bytes]
    # The expanded size, if the heading is sent too.
    size: int


def to_columns(queued: Batch) -> ColumnBatch | None:
    """Arrange a batch by column, or return None if only the JSON format can express it."""
    batch = {**queued.fields, **json.loads(queued.heading)}
    rows, previous = json.loads(b"[%s]" % b",".join(queued.rows)), batch.pop("prev_commit_seq")
    described = batch["schema_columns"]["columns"]
    names = [column["name"] for column in described]
    key = [column["name"] for column in described if column["pk_ordinal"]]
    upserts = [row["row"] for row in rows if row["op"] != "delete"]
    if ROWID in names or not _are_regular(rows, upserts, names, key):
        return None
    table, epoch = batch["source_table"], batch["journal_epoch"]
    heading = dumps({name: batch.pop(name) for name in _HEADING if name in batch})
    seqs = [row["commit_seq"] for row in rows] or [batch["last_commit_seq"]]
    ops = "".join([row["op"][0] for row in rows])
    columns = {name: [row[name] for row in upserts] for name in names}
    start = [previous, batch.pop("bookmark", None), ops, _differences(previous, seqs)]
    pieces = [dumps(start)[1:-1], b",", *_array(columns.values())]
    keys = _key_columns(rows, key, columns)
    fields = dumps({name: value for name, value in batch.items() if name not in _IMPLIED})
    if max(len(heading), len(fields) + len(dumps(start[1]))) > MAX_FIELDS_BYTES:
        return None
    if keys or fields != b"{}":
        pieces += [b",", *(_array(keys) if keys else [b"null"]), b",", fields]
    row_bytes = ROW_BYTES + sum(len(name.encode()) + COLUMN_BYTES for name in names)
    size = 2 * len(heading) + sum(map(len, pieces)) + len(b"[[,]]") + len(rows) * row_bytes
    return ColumnBatch(table, epoch, heading, handle_of(heading), pieces, size)


def pack_batches(batches: Sequence[ColumnBatch], known: Iterable[int]) -> bytes:
    """Make one message of the batches. Those with a `known` handle go without their heading."""
    deflater = zlib.compressobj(_LEVEL, zlib.DEFLATED, -zlib.MAX_WBITS)
    known, size, parts = set(known), 0, []
    for number, batch in enumerate(batches):
        first = b"%d" % batch.handle if batch.handle in known else batch.heading
        size += batch.size - len(batch.heading) + len(first)
        for piece in (b",[" if number else b"[[", first, b",", *batch.pieces, b"]"):
            parts.append(deflater.compress(piece))
            if len(piece) >= _OWN_BLOCK_BYTES:
                parts.append(deflater.flush(zlib.Z_BLOCK))
    parts += [deflater.compress(b"]"), deflater.flush()]
    return pack_numbers(Marker.BATCHES, [size]) + b"".join(parts)


def _are_regular(rows: list[Any], upserts: list[Any], names: list[str], key: list[str]) -> bool:
    """Return whether the rows hold nothing but the heading's columns and key."""
    shapes, columns = [{*key, ROWID}, {*key} or {ROWID}], set(names)
    return (
        all({*each} == columns for each in set(map(tuple, upserts)))
        and set(map(len, rows)) <= {_ROW_FIELDS}
        and all({*each} in shapes for each in {tuple(row["pk"]) for row in rows})
    )


def _key_columns(rows: list[Any], key: list[str], columns: dict[str, list[Any]]) -> list[list[Any]]:
    """Return the keys by column, or nothing where the rows' own columns give them exactly."""
    pks = [row["pk"] for row in rows]
    has_rowid = any(ROWID in pk for pk in pks)
    keys = [[pk.get(name) for pk in pks] for name in [*key, ROWID][: len(key) + has_rowid]]
    # As JSON, since 1.0 equals 1 in Python.
    return [] if dumps(keys) == dumps([columns[name] for name in key]) else keys


def _array(columns: Iterable[list[Any]]) -> list[bytes]:
    pieces = [piece for column in columns for piece in (b",", _column(column))]
    return [b"[", *pieces[1:], b"]"]


def _column(values: list[Any]) -> bytes:
    """Encode a column. Integers that only rise, such as ids and times, go as differences."""
    if len(values) > 3 and set(map(type, values)) == {int}:
        deltas = _differences(0, values)
        if min(deltas[1:]) >= 0 and values[0] < values[-1] and max(deltas) < 2**63:
            return dumps({"deltas": deltas})
    return dumps(values)


def _differences(start: int, values: list[int]) -> list[int]:
    return [value - before for before, value in zip([start, *values], values)]
