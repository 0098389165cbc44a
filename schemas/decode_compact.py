"""Decodes compact batches, straight into columns.

`split_batches` needs only the payload. `decode_batch` also needs the batch's heading, which the
device may have sent in an earlier message. Every array is measured before it is built.
"""

import zlib
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import accumulate
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Raw, Struct

from tidegate.schemas.batch import Batch, CompactSource
from tidegate.schemas.compact import declared_size
from tidegate.schemas.decode_batch import decode_envelope, rows_batch
from tidegate.schemas.envelope import UNREADABLE, is_longer
from tidegate.schemas.rejections import Code, Refused
from tidegate.schemas.rows import ColumnarRows, json_lines, row_keys
from tidegate.schemas.uplink import MAX_COLUMNS, MAX_ROWS, Seq
from tidegate.schemas.values import Value
from tidegate.wire.compact import COLUMN_BYTES, MAX_BATCHES, MAX_FIELDS_BYTES, ROW_BYTES, handle_of
from tidegate.wire.keys import ROWID

# A shorter array cannot take much memory, whatever it holds.
_LONG_ARRAY_BYTES = 200_000
_OPS = {"i": "insert", "u": "update", "d": "delete"}
_IMPLIED = (
    b'"format_version":1,"capture_strategy":"sqlite_row_batch_v1","batch_id":"%s",'
    b'"prev_commit_seq":%d,"first_commit_seq":%d,"last_commit_seq":%d,"bookmark":%s,"rows":[]'
)
_Decode = Callable[[Raw], Any]
_Int64 = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]
_encode = msgspec.json.encode


class PackedBatch(Struct, array_like=True, forbid_unknown_fields=True):
    """One table's batch as it stands in a message, with its rows still unread."""

    heading: Raw
    """The heading itself, or the handle of one that was sent before."""
    prev_commit_seq: Seq
    bookmark: Raw
    ops: str
    steps: Raw
    columns: Raw
    keys: Raw = Raw(b"null")
    fields: Raw = Raw(b"{}")

    @property
    def own_heading(self) -> bytes | None:
        return text if (text := bytes(self.heading)).startswith(b"{") else None

    @property
    def handle(self) -> int:
        if (text := bytes(self.heading)).startswith(b"{"):
            return handle_of(text)
        return int(text)


class _Deltas(Struct, forbid_unknown_fields=True):
    deltas: Raw


class _ReadDeltas(Struct, forbid_unknown_fields=True):
    deltas: list[_Int64]


class SizeBudget:
    """What is left of the expanded size that a message declares."""

    def __init__(self, declared: int) -> None:
        self._declared = self._left = declared

    def spend(self, size: int) -> None:
        if size > self._left:
            detail = f"it expands to more than the {self._declared} bytes that it declares"
            raise Refused(Code.PAYLOAD_TOO_LARGE, detail)
        self._left -= size


_batches, _raws, _steps, _integers, _values, _deltas = (
    msgspec.json.Decoder(kind).decode
    for kind in (list[PackedBatch], list[Raw], list[Seq], list[_Int64], list[Value], _Deltas)
)
_decode_columns = msgspec.json.Decoder(list[list[Value] | _ReadDeltas]).decode


def split_batches(payload: bytes, limit: int) -> tuple[list[PackedBatch], SizeBudget]:
    """Inflate a message that may expand to `limit` bytes, or raise `Refused`."""
    declared, start = declared_size(payload)
    if declared > limit:
        detail = f"it expands to {declared} bytes, more than the source's in_flight_bytes"
        raise Refused(Code.PAYLOAD_TOO_LARGE, detail)
    budget, inflater = SizeBudget(declared), zlib.decompressobj(-zlib.MAX_WBITS)
    try:
        body = inflater.decompress(memoryview(payload)[start:], declared + 1)
    except zlib.error as error:
        raise _invalid(f"its body is not DEFLATE: {error}") from None
    budget.spend(len(body))
    if not inflater.eof or inflater.unused_data:
        raise _invalid("its body is cut short, or has bytes after its end")
    batches: list[PackedBatch] = _read_array(Raw(body), _batches, MAX_BATCHES, "the body")
    if not batches:
        raise _invalid("it has no batch")
    for batch in batches:
        text = bytes(batch.heading)
        if not (batch.own_heading or (text.isdigit() and len(text) <= 15)):
            raise _invalid("a batch begins with neither a heading nor a handle")
    return batches, budget


def envelope_of(packed: PackedBatch, heading: bytes, seqs: Sequence[int] = (0,)) -> bytes:
    """Return the JSON batch that this one stands for, with an empty `rows` at its end."""
    fields = bytes(packed.fields)
    if max(len(heading), len(fields) + len(packed.bookmark)) > MAX_FIELDS_BYTES:
        raise _invalid(f"a heading or a batch's fields are over {MAX_FIELDS_BYTES} bytes long")
    if not fields.startswith(b"{"):
        raise _invalid("a batch's fields are not an object")
    handle, prev = b"%012x" % (packed.handle % 2**48), packed.prev_commit_seq
    batch_id = b"%s-%s-7000-8000-%012x" % (handle[:8], handle[8:], prev % 2**48)
    implied = _IMPLIED % (batch_id, prev, seqs[0], seqs[-1], bytes(packed.bookmark))
    members = (heading[1:-1].strip(), fields[1:-1].strip(), implied)
    return b"{%s}" % b",".join(filter(None, members))


def decode_batch(packed: PackedBatch, heading: bytes, budget: SizeBudget) -> Batch:
    """Decode and check one batch of a message, or raise `Refused`."""
    ops = packed.ops
    budget.spend(len(heading))
    if len(ops) > MAX_ROWS:
        raise Refused(Code.BATCH_TOO_MANY_ROWS, f"it has more than {MAX_ROWS} rows")
    if ops.strip("iud"):
        raise _invalid("`ops` has a letter other than i, u and d")
    steps = _read_exactly(packed.steps, _steps, max(len(ops), 1), "`steps`")
    seqs = list(accumulate(steps, initial=packed.prev_commit_seq))[1:]
    envelope = envelope_of(packed, heading, seqs)
    sent, schema = decode_envelope(envelope)
    if schema is None:
        raise _invalid("its heading has no `schema_columns`")
    names = schema.names
    row_bytes = ROW_BYTES + COLUMN_BYTES * len(names) + len("".join(names).encode())
    budget.spend(len(ops) * row_bytes)

    upserts = len(ops) - ops.count("d")
    columns = _read_columns(packed.columns, names, upserts)
    keys = _read_keys(packed, schema.key, columns)
    pks = _pks(keys)
    deletes: dict[int, Any] = (
        {n: None for n, op in enumerate(ops) if op == "d"} if "d" in ops else {}
    )
    words, held = list(map(_OPS.__getitem__, ops)), columns if upserts else {}
    rows = ColumnarRows(seqs[: len(ops)], words, pks, row_keys(pks), held, deletes, {})
    batch = rows_batch(sent, rows)
    batch.compact = CompactSource(packed.handle, envelope, packed.own_heading)
    return batch


def readable(packed: PackedBatch, heading: bytes) -> bytes:
    """Return a batch that could not be decoded as text, with its heading in place."""
    return _encode(msgspec.structs.replace(packed, heading=Raw(heading)))


def _read_keys(
    packed: PackedBatch, names: Sequence[str], columns: dict[str, Sequence[Value]]
) -> dict[str, Sequence[Value]]:
    if len(packed.keys) == len(b"null") and bytes(packed.keys) == b"null":
        if "d" in packed.ops or (packed.ops and not names):
            raise _invalid("`keys` is missing, though a row is deleted or the table has no key")
        return {name: columns[name] for name in names}
    texts = _read_array(packed.keys, _raws, MAX_COLUMNS, "`keys`")
    if len(texts) not in (len(names) or 1, len(names) + 1):
        raise _invalid(f"`keys` has {len(texts)} columns, and the key has {len(names)}")
    named = zip([*names, ROWID], texts, strict=False)
    return {name: _read_column(text, len(packed.ops), name) for name, text in named}


def _pks(keys: dict[str, Sequence[Value]]) -> list[str]:
    """Return each row's key as JSON. Beside other columns, a null rowid is no part of it."""
    names = sorted(keys)
    values = [json_lines(keys[name]) for name in names]
    pks = list(map(_object_template(*names).__mod__, zip(*values, strict=True)))
    for n, rowid in enumerate(keys.get(ROWID, ()) if len(keys) > 1 else ()):
        if rowid is None:
            pks[n] = _encode({name: keys[name][n] for name in names if name != ROWID}).decode()
    return pks


@lru_cache(maxsize=64)
def _object_template(*names: str) -> str:
    members = (_encode(name).decode().replace("%", "%%") + ":%s" for name in names)
    return f"{{{','.join(members)}}}"


def _read_columns(text: Raw, names: Sequence[str], count: int) -> dict[str, Sequence[Value]]:
    """Read short columns in one go. Long ones are measured first, and faulty ones explained."""
    if len(text) <= _LONG_ARRAY_BYTES:
        try:
            read = _decode_columns(text)
        except UNREADABLE:
            read = []
        lengths = [len(each if isinstance(each, list) else each.deltas) for each in read]
        if read and lengths == [count] * len(names):
            return {
                name: each if isinstance(each, list) else _add_up(each.deltas, name)
                for name, each in zip(names, read, strict=True)
            }
    texts = _read_exactly(text, _raws, len(names), "`columns`")
    return {name: _read_column(each, count, name) for name, each in zip(names, texts, strict=True)}


def _read_column(text: Raw, count: int, name: str) -> Sequence[Value]:
    what = f"the column {name[:100]!r}"
    if memoryview(text)[0] != ord("{"):
        return _read_exactly(text, _values, count, what)
    return _add_up(_read_exactly(_read(text, _deltas, what).deltas, _integers, count, what), name)


def _add_up(deltas: list[int], name: str) -> Sequence[Value]:
    values = list(accumulate(deltas))
    if values and not -(2**63) <= min(values) <= max(values) < 2**63:
        detail = f"the column {name[:100]!r} adds up to over 64 bits"
        raise Refused(Code.INVALID_NUMBER_ENCODING, detail)
    return values


def _read_exactly(text: Raw, decode: _Decode, count: int, what: str) -> list[Any]:
    items = _read_array(text, decode, count, what)
    if len(items) != count:
        raise _invalid(f"{what} has {len(items)} items, and not {count}")
    return items


def _read_array(text: Raw, decode: _Decode, most: int, what: str) -> list[Any]:
    try:
        is_too_long = len(text) > _LONG_ARRAY_BYTES and is_longer(text, most)
    except RecursionError:
        raise _invalid(f"{what} is nested too deeply") from None
    items: list[Any] = [] if is_too_long else _read(text, decode, what)
    if is_too_long or len(items) > most:
        raise _invalid(f"{what} has more than {most} items")
    return items


def _read(text: Raw, decode: _Decode, what: str) -> Any:
    try:
        return decode(text)
    except UNREADABLE as error:
        raise _invalid(f"{what} is malformed: {error}") from None


def _invalid(detail: str) -> Refused:
    return Refused(Code.INVALID_COMPACT, detail)
