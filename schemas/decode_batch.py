"""Decodes JSON batches into columns.

A plain batch, with no unknown field and no boolean or nested value, is decoded and checked in C.
Any other takes the general path, which also works out the reason for a rejection.
"""

import gc
import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import cache, lru_cache
from itertools import accumulate, chain, repeat
from operator import attrgetter
from typing import Annotated, Any, Literal, TypeAlias

import msgspec
from msgspec import Meta, Raw, Struct
from msgspec.structs import astuple, fields

from tidegate.schemas import envelope
from tidegate.schemas.batch import Batch, Columns
from tidegate.schemas.envelope import UNREADABLE, decode_part
from tidegate.schemas.rejections import Code, Refused
from tidegate.schemas.rows import (
    BASE_FIELDS,
    ColumnarRows,
    SampleRow,
    extras_of,
    row_keys,
)
from tidegate.schemas.uplink import (
    MAX_COLUMNS,
    MAX_ROWS,
    BatchId,
    Row,
    RowBatch,
    SchemaColumns,
    Seq,
    TelemetryBatch,
    Text,
)
from tidegate.schemas.values import Tagged, Value
from tidegate.wire.stamps import unpack_stamps

Sent: TypeAlias = RowBatch[Any, Raw]

UNIFORM_ROWS = 200
"""A smaller batch does not repay the search for a decoder of its own columns."""
MAX_NAMES = 100
"""Of the key and the row together. A column that comes out of turn is searched for among them."""
MAX_DECODERS = 256
_MAX_AGE_SECONDS = 50 * 366 * 86_400
_MAX_NAME_CHARACTERS = 5000
_MIN_ROW_BYTES = len('{"commit_seq":1,"op":"insert"}')
# Larger payloads have their rows counted before any is built, and larger values stay unsorted.
_LARGE = 1_000_000
_ONE_TAG = re.compile(rb'\{\s*"\$(blob|text|real)"\s*:\s*"[^"]*"\s*\}')
# Without a key, an escape, a sign or a float, decoding and encoding would change only the spaces.
_MAY_CHANGE = re.compile(rb"[:\\.-]|\d[eE]")


class _PlainBatch(RowBatch[Row, Raw], forbid_unknown_fields=True, kw_only=True):
    def __post_init__(self) -> None:
        bytes(self.schema_columns or b"").decode()  # The one part that is otherwise unchecked.


class _First(Struct, array_like=True):
    """Reads an array's first element, and skips the rest."""

    change: Row


class _Glance(Struct):
    rows: _First


def _row_type(op: Any, pk: Any, row: tuple[Any, ...], **options: Any) -> Any:
    """Make a type like `Row`, with its extras, that reads the other fields in its own way."""
    extras = [(each.name, each.type, each.default) for each in fields(Row)[BASE_FIELDS:]]
    base: list[Any] = [("commit_seq", Seq), ("op", op), ("pk", pk), ("row", *row)]
    return msgspec.defstruct("Row", [*base, *extras], **options)


_AnyRow: Any = _row_type(
    Literal["insert", "update", "delete"],
    Annotated[dict[str, Raw], Meta(min_length=1)],
    (dict[str, Raw] | None, None),
)


class _AnySample(Struct):
    ts: str
    fields: dict[str, Raw]
    row_id: Raw = Raw(b"null")


_commit_seq = attrgetter("commit_seq")
_decode_plain = msgspec.json.Decoder(_PlainBatch).decode
_glance = msgspec.json.Decoder(_Glance).decode
_encode_lines = msgspec.json.Encoder().encode_lines
_STRICT: dict[str, Any] = {"forbid_unknown_fields": True, "gc": False}


def decode_rows(payload: bytes) -> Batch:
    if len(payload) > _LARGE:
        _check_batch_envelope(payload)
    if len(payload) >= UNIFORM_ROWS * _MIN_ROW_BYTES and (uniform := _decode_uniform(payload)):
        return rows_batch(*uniform)
    sent, rows = _decode_row_by_row(payload)
    return rows_batch(sent, ColumnarRows.of(rows))


def decode_envelope(payload: bytes) -> tuple[Sent, Columns | None]:
    """Decode and check a row batch whose `rows` is empty. Returns its fields and its columns."""
    sent, _ = _decode_row_by_row(payload)
    return sent, _columns(bytes(sent.schema_columns or b"null"))


def rows_batch(sent: Sent, rows: ColumnarRows) -> Batch:
    """Make a batch of its fields and its rows, which must be checked and in order."""
    _check_range(sent, rows.seqs)
    batch = Batch(
        kind="rows",
        batch_id=sent.batch_id.lower(),
        source_table=sent.source_table,
        schema_hash=sent.schema_hash,
        first_commit_seq=sent.first_commit_seq,
        last_commit_seq=sent.last_commit_seq,
        rows=rows,
        journal_epoch=sent.journal_epoch.lower(),
        prev_commit_seq=sent.prev_commit_seq,
        columns=_columns(bytes(sent.schema_columns or b"null")),
        declared_types=sent.declared_types,
        indexes=sent.indexes,
        snapshot_complete=bool(sent.snapshot_complete),
        keep_history=bool(sent.keep_history),
        every_change=bool(sent.every_change),
        scanned=bool(sent.scanned),
        unproven=bool(sent.unproven),
        extends=sent.extends,
        bookmark=sent.bookmark,
        follows=sent.follows and {epoch.lower(): said for epoch, said in sent.follows.items()},
        origin=sent.origin,
        references=sent.references,
        needs=sent.needs,
        beside=sent.beside,
    )
    if sent.ticks or sent.ages:
        try:
            batch.stamps, batch.ages = _stamps(sent, rows), _ages(sent.ages or [], rows.seqs)
        except ValueError as error:
            raise Refused(Code.INVALID_PAYLOAD, str(error)) from None
    return batch


def _stamps(sent: Sent, rows: ColumnarRows) -> dict[int, int]:
    if not sent.ticks:
        return {}
    stamps = unpack_stamps(sent.ticks, sent.nonces or b"", [op == "delete" for op in rows.ops])
    return {seq: stamp for seq, stamp in zip(rows.seqs, stamps, strict=True) if stamp}


def _ages(runs: list[int], seqs: Sequence[int]) -> dict[int, int]:
    """Expand pairs of a difference in seconds and a number of rows."""
    ages, counts = list(accumulate(runs[::2])), runs[1::2]
    if runs and (len(ages) != len(counts) or min(counts) < 1 or sum(counts) != len(seqs)):
        raise ValueError(f"the ages do not cover the {len(seqs)} rows")
    if not all(0 <= age <= _MAX_AGE_SECONDS for age in ages):
        raise ValueError("an age is out of range")
    return dict(zip(seqs, chain.from_iterable(map(repeat, ages, counts)), strict=False))


def decode_telemetry(payload: bytes) -> Batch:
    _check_batch_envelope(payload)
    sent = decode_part(payload, TelemetryBatch[_AnySample])
    if sent.row_count != len(sent.rows):
        detail = f"row_count is {sent.row_count}, but there are {len(sent.rows)} rows"
        raise Refused(Code.ROW_COUNT_MISMATCH, detail)
    if not sent.rows:
        raise Refused(Code.INVALID_PAYLOAD, "`$.rows` is empty")
    batch_id = sent.batch_id.lower()
    samples = [_sample(sample, batch_id, sent.batch_seq, n) for n, sample in enumerate(sent.rows)]
    times = [sample.ts for sample in samples]
    for name, extreme in (("cursor_start_ts", min(times)), ("cursor_end_ts", max(times))):
        if _time(getattr(sent, name), f"$.{name}") != extreme:
            detail = f"{name} is {getattr(sent, name)}, but the rows give {extreme.isoformat()}"
            raise Refused(Code.CURSOR_TIMESTAMP_MISMATCH, detail)
    rows: list[Row] = list(samples)
    _check_rows(rows, payload)
    return Batch(
        kind="telemetry",
        batch_id=batch_id,
        source_table=sent.source_table,
        schema_hash=sent.schema_hash,
        first_commit_seq=sent.batch_seq,
        last_commit_seq=sent.batch_seq,
        rows=ColumnarRows.of(rows),
        hinted_columns=_hinted_columns(bytes(sent.schema_columns)),
    )


def _hinted_columns(text: bytes) -> Columns | None:
    try:
        return _columns(text)
    except Refused:
        return None  # The samples are whole without a hint.


def _decode_uniform(payload: bytes) -> tuple[Sent, ColumnarRows] | None:
    """Decode a batch without a dictionary for any row, if it is uniform.

    Returns None unless it has many upserts, in order, each with exactly the columns of the first.
    """
    # Guesses, which spare most other batches a decoding that would be thrown away.
    if len(payload.split(b'"commit_seq"', UNIFORM_ROWS)) <= UNIFORM_ROWS or b'"delete"' in payload:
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
    seqs, ops, keys, values, *more = _by_field(sent.rows)
    if sorted(seqs) != seqs:
        return None
    columns: dict[str, Any] = dict(zip(names, _by_field(values), strict=True))
    pks = _encode_lines(keys).decode()[:-1].split("\n")  # Their type has the names sorted.
    extras = extras_of(sent.rows[0], more)
    return sent, ColumnarRows(seqs, ops, pks, row_keys(pks), columns, {}, extras)


def _by_field(structs: Sequence[Struct]) -> list[list[Any]]:
    """Return a list for each field. `zip` would keep a tuple and an iterator for each struct."""
    flat, width = (
        list(chain.from_iterable(map(astuple, structs))),
        len(structs[0].__struct_fields__),
    )
    return [flat[n::width] for n in range(width)]


@cache
def _decoder(key: tuple[str, ...], names: tuple[str, ...]) -> Callable[[bytes], Sent]:
    """Raises `ValueError` for a name with a quote, a backslash or a control character in it."""
    if _decoder.cache_info().currsize >= MAX_DECODERS:
        _decoder.cache_clear()
        gc.collect()  # Types are cycles, which a worker would otherwise keep for long.
    pk, values = _object(sorted(key), int | str), _object(names, Value)
    row = _row_type(Literal["insert", "update"], pk, (values,), **_STRICT)
    rows: Any = list[row]  # type: ignore[valid-type]
    batch = msgspec.defstruct("UniformBatch", [("rows", rows)], bases=(_PlainBatch,), kw_only=True)
    decoder: Any = msgspec.json.Decoder(batch)
    return decoder.decode  # type: ignore[no-any-return]


def _object(names: Sequence[str], value: Any) -> type[Struct]:
    # Users' names are only ever the names in JSON, never those of attributes.
    in_json = {f"column_{n}": name for n, name in enumerate(names)}
    return msgspec.defstruct(
        "Strict", [(each, value) for each in in_json], rename=in_json, **_STRICT
    )


def _decode_row_by_row(payload: bytes) -> tuple[Sent, list[Row]]:
    try:
        sent: Sent = _decode_plain(payload)
        rows: list[Row] = sent.rows
    except UNREADABLE:
        if len(payload) <= _LARGE:  # A larger one is checked already.
            _check_batch_envelope(payload)
        sent = decode_part(payload, RowBatch[_AnyRow, Raw])
        rows = [_lenient_row(row, f"$.rows[{n}]") for n, row in enumerate(sent.rows)]
    if len(rows) > MAX_ROWS:
        raise _too_many_rows()
    _check_rows(rows, payload)
    if len(rows) > 1:
        rows.sort(key=_commit_seq)
    return sent, rows


def _too_many_rows() -> Refused:
    return Refused(Code.BATCH_TOO_MANY_ROWS, f"`$.rows` has more than {MAX_ROWS} rows")


def _check_batch_envelope(payload: bytes) -> None:
    found = envelope.check_envelope(payload)
    if bytes(found.batch_id).startswith(b'"'):
        try:
            msgspec.json.decode(found.batch_id, type=BatchId)
        except msgspec.DecodeError:
            shown = bytes(found.batch_id)[:60].decode(errors="replace")
            raise Refused(Code.INVALID_BATCH_ID, f"batch_id {shown} is not a UUIDv7") from None
    # Counting the items is slow, and rows are objects, so few braces mean few rows.
    few = bytes(memoryview(found.rows)[:2]) == b"[{" and payload.count(b"{") <= MAX_ROWS
    if len(found.rows) > 2 * MAX_ROWS and not few and envelope.is_longer(found.rows, MAX_ROWS):
        raise _too_many_rows()


def _check_rows(rows: list[Row], payload: bytes) -> None:
    # Most payloads have no escape at all, and one byte is much quicker to search for.
    has_nul = ord("\\") in payload and b"\\u0000" in payload
    for n, row in enumerate(rows):
        if row.op == "delete":
            row.row = None
        elif row.row is None:
            raise Refused(Code.INVALID_PAYLOAD, f"`$.rows[{n}].row` is missing in an {row.op}")
        elif len(row.row) > MAX_COLUMNS:
            raise Refused(Code.INVALID_PAYLOAD, f"`$.rows[{n}]` has over {MAX_COLUMNS} columns")
        elif has_nul and "\0" in "".join(row.row):
            raise Refused(Code.INVALID_PAYLOAD, f"`$.rows[{n}]` has NUL in a column's name")


def _check_range(sent: Sent, seqs: Sequence[int]) -> None:
    first, last, prev = sent.first_commit_seq, sent.last_commit_seq, sent.prev_commit_seq
    actual = (seqs[0], seqs[-1]) if seqs else (first, first)
    if not seqs and not (sent.snapshot_complete or prev):
        problem = (
            "`$.rows` is empty, and the batch neither completes a snapshot nor follows another"
        )
    elif first != actual[0]:
        problem = f"first_commit_seq is {first}, but the rows begin at {actual[0]}"
    elif last != actual[1]:
        problem = f"last_commit_seq is {last}, but the rows end at {actual[1]}"
    elif prev is not None and prev >= first:
        problem = f"prev_commit_seq is {prev}, which is not below first_commit_seq"
    else:
        return
    raise Refused(Code.INVALID_PAYLOAD, problem)


def _columns(text: bytes) -> Columns | None:
    # A fleet sends the same few schemas over and over.
    return (_read_columns if len(text) < 20_000 else _read_columns.__wrapped__)(text)


@lru_cache(maxsize=512)
def _read_columns(text: bytes) -> Columns | None:
    if text == b"null":
        return None
    envelope.check_depth(text, envelope.MAX_DEPTH - 1)
    columns = decode_part(text, SchemaColumns, "$.schema_columns").columns
    if len({column.name for column in columns}) < len(columns):
        raise Refused(Code.INVALID_PAYLOAD, "`$.schema_columns` names a column twice")
    return Columns.of(columns)


def _lenient_row(row: Any, path: str) -> Row:
    values = None if row.row is None else _values(row.row, f"{path}.row")
    pk = _values(row.pk, f"{path}.pk")
    return Row(row.commit_seq, row.op, pk, values, *astuple(row)[BASE_FIELDS:])


def _sample(sample: _AnySample, batch_id: str, batch_seq: int, index: int) -> SampleRow:
    path = f"$.rows[{index}]"
    try:
        row_id = msgspec.json.decode(sample.row_id, type=Text | None)
    except msgspec.DecodeError:
        raise Refused(Code.INVALID_ROW_ID, f"`{path}.row_id` is not a string without NUL") from None
    # Padded, so that keys sort as the samples came.
    key: dict[str, Value] = {"sample": f"{batch_seq:019}/{batch_id}/{index:04}"}
    values = _values(sample.fields, f"{path}.fields")
    ts = _time(sample.ts, f"{path}.ts")
    return SampleRow(batch_seq, "insert", key, values, ts=ts, row_id=row_id)


def _time(text: str, path: str) -> datetime:
    try:
        time: datetime = msgspec.convert(text, Annotated[datetime, Meta(tz=True)])
        return time.astimezone(UTC)
    except (msgspec.ValidationError, OverflowError):
        raise Refused(Code.INVALID_PAYLOAD, f"`{path}` is not an RFC 3339 time") from None


def _values(sent: dict[str, Raw], path: str) -> dict[str, Value]:
    if len(sent) > MAX_COLUMNS:
        raise Refused(Code.INVALID_PAYLOAD, f"`{path}` has over {MAX_COLUMNS} columns")
    return {name: _value(bytes(text), f"{path}.{name}") for name, text in sent.items()}


def _value(text: bytes, path: str) -> Value:
    if _ONE_TAG.fullmatch(text):
        return decode_part(text, Tagged, path)
    nested = text[0] in b"[{"
    if nested and (len(text) > _LARGE or not _MAY_CHANGE.search(text)):
        return msgspec.json.format(text, indent=-1).decode()
    value: Any = decode_part(text, object, path)
    if nested:
        return msgspec.json.encode(value, order="sorted").decode()
    return int(value) if isinstance(value, bool) else value
